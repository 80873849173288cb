package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/host/hostlimits"
	"github.com/baton-serving/baton/internal/host/supervise"
	"github.com/baton-serving/baton/internal/worker"
)

func serveCommand(line *commandLine) *cobra.Command {
	var common commonFlags
	var shared workerFlags
	var profile cpuProfile
	var role string
	network := &shared.cfg.Network
	cmd := &cobra.Command{
		Use:   "serve MODEL",
		Short: "Run one worker, alone or as part of a cluster",
		Long:  "Run one worker. With no --role it does both prefill and decode for its own clients.\n" + modelHelp,
		Example: "  baton serve HuggingFaceTB/SmolLM2-135M-Instruct\n" +
			"  baton serve HuggingFaceTB/SmolLM2-135M-Instruct --role prefill --proxy localhost:30001",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("serve takes one MODEL, a Hugging Face name or a folder; got %q", args)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			log, err := common.startLogging()
			if err != nil {
				return err
			}
			shared.cfg.Role = discovery.Role(role)
			if role != "" && !shared.cfg.Role.Exports() && !shared.cfg.Role.Imports() {
				return fmt.Errorf("--role must be prefill, decode or both, got %q", role)
			}
			network.Host, network.Port, network.Exposure = common.host, common.port, common.exposure
			if network.Trust, err = common.policy(); err != nil {
				return err
			}
			cfg, err := shared.config(log)
			if err != nil {
				return err
			}
			if cfg.APIKeys, err = serverKeys(common.apiKeys); err != nil {
				return err
			}
			// With no proxy to advertise a free port to, clients expect vLLM's.
			if !cmd.Flags().Changed("port") && cfg.Network.Port == 0 && len(cfg.Network.Proxies) == 0 {
				cfg.Network.Port = 8000
			}
			if shared.transfer.Mooncake && shared.transfer.Role.Exports() {
				if err := openMooncakeBootstrap(cmd.Context(), cfg.Network, log); err != nil {
					return err
				}
			}
			report := common.attach()
			cfg.Model.Name, cfg.Model.Progress = args[0], progressOutput()
			cfg.Version, cfg.Log = version, log
			cfg.RequestMemory = common.requestMemory
			cfg.DrainTimeout, cfg.TracesEndpoint = common.drainTimeout, common.tracesEndpoint
			cfg.Model.Threads = cmp.Or(cfg.Model.Threads, hostlimits.Cores())
			// The engine and the connector spend their time in C. On a single core
			// each would hold the only P, and the network would wait until Go's runtime retook it.
			if runtime.GOMAXPROCS(0) < 3 {
				runtime.GOMAXPROCS(3)
			}
			return profile.around(func(begin func()) error {
				cfg.OnReady = func(http string) { begin(); report(supervise.Addresses{HTTP: http}) }
				return worker.Run(cmd.Context(), cfg)
			})
		},
	}
	flags := cmd.Flags()
	common.register(flags, 0)
	profile.register(flags)
	flags.Lookup("port").Usage = "HTTP port (default 8000, or a free one with --proxy)"
	flags.StringVar(&role, "role", "", "the worker's part in a cluster: prefill, decode or both")
	flags.StringSliceVar(&network.Proxies, "proxy", nil, "HOST:PORT of a proxy's discovery port, to register with; may be repeated")
	flags.IntVar(&network.KVPort, "kv-port", 0, "port for KV transfers (default a free one)")
	flags.IntVar(&network.GRPCPort, "grpc-port", 0, "port for the proxy's calls (default a free one)")
	flags.StringVar(&network.AdvertiseHost, "advertise-host", "", "host that peers should dial (default the address that reaches the proxy)")
	flags.AddFlagSet(shared.flagSet())
	line.acceptVLLMFlags(cmd, &common)
	return cmd
}
