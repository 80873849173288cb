package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/host/logqueue"
	"github.com/baton-serving/baton/internal/host/supervise"
	"github.com/baton-serving/baton/internal/model/hub"
	"github.com/baton-serving/baton/internal/model/tinymodel"
	"github.com/baton-serving/baton/internal/plan/layout"
	"github.com/baton-serving/baton/internal/vllm/kvconfig"
	"github.com/baton-serving/baton/internal/worker"
)

const (
	defaultModel   = "HuggingFaceTB/SmolLM2-135M-Instruct"
	maxRoleWorkers = 256
	modelHelp      = "MODEL is a Hugging Face name, a folder, or " + tinymodel.Name + ", a built-in test model."
)

type upFlags struct {
	commonFlags
	worker                workerFlags
	routing               routingFlags
	forWorkers, forProxy  *pflag.FlagSet
	layout                layout.Layout
	workerPort            int
	sample, exitAfterward bool
	// beyondHost says that the user has let the cluster reach past this host.
	beyondHost bool
	// terminal keeps children's log lines out of the sample's answer.
	terminal sync.Mutex
}

func upCommand(line *commandLine) *cobra.Command {
	f := &upFlags{}
	cmd := &cobra.Command{
		Use:   "up [MODEL]",
		Short: "Run a proxy and its workers on this host",
		Long: "Run a proxy and its workers as child processes, each worker on its own GPUs or cores.\n" +
			"A worker that dies is started again, and no child outlives this process, even after kill -9.\n" +
			"The flags of baton proxy and baton serve are passed on, except those for roles and addresses.\n" +
			"Unless it is given a cluster key or --insecure-cluster, it makes a new key and keeps its workers on loopback.\n" +
			modelHelp + "\nThe default is " + defaultModel + ", or " + tinymodel.Name + " with a warning if the hub cannot be reached.",
		Example: "  baton up --sample\n  baton up distilbert/distilgpt2 --prefill 1 --decode 3 --port 8080\n" +
			"  baton up ./Llama-3.1-70B --prefill-tp 4 --decode 2 --decode-tp 2",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args) },
	}
	flags := cmd.Flags()
	f.register(flags, 8000)
	flags.IntVar(&f.layout.Prefill, "prefill", 1, "number of prefill workers")
	flags.IntVar(&f.layout.Decode, "decode", 1, "number of decode workers")
	registerSizeFlags(flags, &f.layout.PrefillTP, &f.layout.DecodeTP)
	flags.IntVar(&f.workerPort, "worker-port", 0, "HTTP port of the first prefill worker, which the other workers' ports follow (default: free ones)")
	flags.BoolVar(&f.sample, "sample", false, "send one request and print how it was served")
	flags.BoolVar(&f.exitAfterward, "exit", false, "stop once the cluster is up and the sample is answered")
	f.forWorkers, f.forProxy = f.worker.flagSet(), f.routing.flagSet(0)
	flags.AddFlagSet(f.forWorkers)
	flags.AddFlagSet(f.forProxy)
	line.acceptVLLMFlags(cmd, &f.commonFlags)
	return cmd
}

func (f *upFlags) run(ctx context.Context, args []string) error {
	log, err := f.startLogging()
	if err != nil {
		return err
	}
	if min(f.layout.Prefill, f.layout.Decode) < 1 || max(f.layout.Prefill, f.layout.Decode) > maxRoleWorkers {
		return fmt.Errorf("--prefill and --decode must each be from 1 to %d", maxRoleWorkers)
	}
	if f.modelFollowsKeys && !namesModel(args[0]) {
		return errors.New("the last word of --api-key may be a key or the model; put MODEL first, or give each key its own --api-key")
	}
	if err := f.checkWorkerPorts(); err != nil {
		return err
	}
	given, err := kvconfig.Parse(f.worker.transferConfig)
	if err == nil && (given.Role != "" || given.Proxy != "" || given.KVHost != "" || given.KVPort != 0 || given.HTTPPort != 0) {
		return errors.New("--kv-transfer-config: baton up chooses each worker's role and addresses, so leave out kv_role, kv_ip, kv_port, http_port, proxy_ip and proxy_port")
	}
	// A mistake in the workers' flags should show once, and before a download.
	f.worker.cfg.Role = discovery.Both
	cfg, err := f.worker.config(slog.New(slog.DiscardHandler))
	if err == nil {
		err = cfg.Validate()
	}
	if err != nil {
		return err
	}
	if cfg.Events.NeedsOwnPort() {
		return errors.New("--kv-events-config: the workers of baton up cannot all listen on one port, so give port 0 or the address of a subscriber")
	}
	f.layout.PrefillTP, f.layout.DecodeTP = cmp.Or(f.layout.PrefillTP, cfg.Model.Ranks), cmp.Or(f.layout.DecodeTP, cfg.Model.Ranks)
	if err := (supervise.Cluster{Device: cfg.Model.Device, Workers: f.layout.Members()}).CheckHardware(); err != nil {
		return err
	}
	policy, err := f.policy()
	if err != nil {
		return err
	}
	if f.apiKeys, err = serverKeys(f.apiKeys); err != nil {
		return err
	}
	f.beyondHost = !policy.LoopbackOnly()
	if policy.Key.IsZero() && !policy.Insecure {
		policy.Key = trust.NewKey()
		// Files that were sealed with this key could not be read after a restart.
		if err := f.forWorkers.Set(ignoreKeyFlag, "true"); err != nil {
			return err
		}
	}
	report := f.attach()
	model, err := fetchModel(ctx, cfg.Model, f.layout, args, log)
	if err != nil {
		return err
	}
	cfg.Model.Progress = progressOutput()
	if err := worker.LocateDraftModel(ctx, cfg); err != nil {
		return err
	}
	cluster, err := f.cluster(model, cfg, policy, log)
	if err != nil {
		return err
	}
	return cluster.Run(ctx, func(ctx context.Context, proxy clusterapi.Client) error {
		if err := f.announceReady(ctx, proxy, model); err != nil || f.exitAfterward {
			return err
		}
		if remove, err := storeAdminToken(proxy.URL, policy.Key); err != nil {
			log.Warn("admin commands will not find this cluster's key; give it one with --cluster-key-file", "cause", err)
		} else {
			defer remove()
		}
		_, address, _ := strings.Cut(proxy.URL, "://")
		report(supervise.Addresses{HTTP: address})
		<-ctx.Done()
		return nil
	})
}

var hubName = regexp.MustCompile(`^[\w.-]+/[\w.-]+$`)

// namesModel keeps a key from being logged, and sent to the hub, as a model's name.
func namesModel(word string) bool {
	_, err := os.Stat(word)
	return err == nil || word == tinymodel.Name || hubName.MatchString(word)
}

func (f *upFlags) checkWorkerPorts() error {
	count := f.layout.Workers()
	if highest := math.MaxUint16 + 1 - count; f.workerPort < 0 || f.workerPort > highest {
		return fmt.Errorf("--worker-port must be from 0 to %d for %d workers", highest, count)
	}
	if f.workerPort > 0 && f.workerPort <= f.port && f.port < f.workerPort+count {
		return fmt.Errorf("--worker-port gives the workers ports %d to %d, and --port is among them", f.workerPort, f.workerPort+count-1)
	}
	return nil
}

// fetchModel downloads once for all workers, and returns the name to give them.
func fetchModel(ctx context.Context, cfg worker.ModelConfig, l layout.Layout, args []string, log *slog.Logger) (string, error) {
	cfg.Name, cfg.Progress = defaultModel, progressOutput()
	if len(args) > 0 {
		cfg.Name = args[0]
	}
	err := checkSizes(ctx, cfg, l)
	if err == nil {
		err = worker.UseFolder(ctx, cfg, func(string) error { return nil })
	}
	if len(args) == 0 && errors.Is(err, hub.ErrUnreachable) {
		log.Warn("the model hub cannot be reached, so the built-in test model is served; it knows very little",
			"model", tinymodel.Name, "cause", err)
		cfg.Name = tinymodel.Name
		err = checkSizes(ctx, cfg, l)
	}
	return cfg.Name, err
}

// checkSizes refuses a tensor-parallel size that the model does not allow, from its JSON files alone.
func checkSizes(ctx context.Context, cfg worker.ModelConfig, l layout.Layout) error {
	if l.Devices() == l.Workers() {
		return nil
	}
	cfg.Ranks = 1
	described, err := worker.Describe(ctx, cfg)
	if err != nil {
		return err
	}
	prefill, decode := l.Sizes()
	return cmp.Or(described.CheckRanks(prefill), described.CheckRanks(decode))
}

func (f *upFlags) cluster(model string, cfg worker.Config, policy trust.Policy, log *slog.Logger) (supervise.Cluster, error) {
	program, err := os.Executable()
	common := []string{
		"--log-level", f.logLevel, "--log-format", f.logFormat, "--insecure-cluster=" + strconv.FormatBool(f.insecureCluster),
		"--drain-timeout", f.drainTimeout.String(), "--otlp-traces-endpoint", f.tracesEndpoint, "--max-request-memory", strconv.Itoa(f.requestMemory),
		"--root-path", f.exposure.RootPath,
	}
	// Clients come in through the proxy. Workers are exposed only to a wider cluster.
	workerHost := "127.0.0.1"
	if f.beyondHost {
		workerHost = f.host
	}
	proxy := []string{"proxy", "--host", f.host, "--port", strconv.Itoa(f.port), "--discovery-host", workerHost, "--discovery-port", "0"}
	for _, origin := range f.exposure.AllowedOrigins {
		proxy = append(proxy, "--allowed-origins", origin)
	}
	var certificate []byte
	if files := f.exposure; files.CertFile != "" || files.KeyFile != "" {
		common = append(common, "--ssl-certfile", files.CertFile, "--ssl-keyfile", files.KeyFile)
		// If they cannot be read, the proxy says why.
		if pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile); err == nil {
			certificate = pair.Certificate[0]
		}
	}
	// Each worker is given the size of its own role.
	forWorkers := slices.DeleteFunc(changedArgs(f.forWorkers), func(arg string) bool { return strings.HasPrefix(arg, "--tensor-parallel-size=") })
	return supervise.Cluster{
		Program:    program,
		ProxyArgs:  slices.Concat(proxy, common, changedArgs(f.forProxy)),
		WorkerArgs: slices.Concat([]string{"serve", model, "--host", workerHost}, common, forWorkers),
		Env:        []string{apiKeysVariable + "=" + strings.Join(f.apiKeys, "\n"), trust.KeyVariable + "=" + policy.Key.Secret()},
		Workers:    f.layout.Members(), FirstPort: f.workerPort,
		Device: cfg.Model.Device, GPUMemoryUtilization: cfg.Engine.GPUMemoryUtilization, Connector: cfg.Transfer.Connector,
		APIKey: cmp.Or(f.apiKeys...), Certificate: certificate, DrainTimeout: f.drainTimeout, Log: log,
		ChildLog: func(child, line string) {
			f.terminal.Lock()
			defer f.terminal.Unlock()
			if fields, isJSON := strings.CutPrefix(line, `{"`); isJSON {
				fmt.Fprintf(logqueue.Stderr, "{\"process\":%q,\"%s\n", child, fields)
			} else {
				fmt.Fprintf(logqueue.Stderr, "[%s] %s\n", child, line)
			}
		},
	}, err
}

// changedArgs returns the flags that the user set, as arguments for a child.
func changedArgs(flags *pflag.FlagSet) (args []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}

func (f *upFlags) announceReady(ctx context.Context, proxy clusterapi.Client, model string) error {
	f.terminal.Lock()
	defer f.terminal.Unlock()
	out := os.Stdout
	if f.supervised {
		out = os.Stderr // standard output is for the report
	}
	if f.sample {
		logqueue.Stderr.Flush()
		if err := runSample(ctx, out, proxy); err != nil {
			return err
		}
	}
	if f.exitAfterward {
		return nil
	}
	// Like the log, this line is not worth stopping for.
	banner := logqueue.New(out)
	fmt.Fprintf(banner, "Serving %s at %s (%d prefill, %d decode). Ctrl-C stops it.\n", model, proxy.URL, f.layout.Prefill, f.layout.Decode)
	banner.Flush()
	return nil
}
