package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/host/hostlimits"
	"github.com/baton-serving/baton/internal/host/supervise"
	"github.com/baton-serving/baton/internal/worker"
	"github.com/baton-serving/baton/proxy"
)

// routingFlags are the proxy's own that baton up passes on.
type routingFlags struct {
	cfg      proxy.Config
	split    string
	fallback bool
}

func (f *routingFlags) flagSet(defaultDiscoveryPort int) *pflag.FlagSet {
	flags, cfg := pflag.NewFlagSet("proxy", pflag.ContinueOnError), &f.cfg
	flags.StringVar(&cfg.DiscoveryHost, "discovery-host", "", "address that workers register on (default --host)")
	flags.IntVar(&cfg.DiscoveryPort, "discovery-port", defaultDiscoveryPort, "port that workers register on; 0 picks a free one")
	flags.StringSliceVar(&cfg.Workers, "workers", nil, "HOST:PORT of workers' gRPC ports, to use without their registering")
	flags.StringVar(&cfg.Routing, "routing", "prefix", "how workers are picked: prefix (by cached prefix and load), round-robin or random")
	flags.StringVar(&f.split, "split", "always", "when to hand a request off: always, or auto for only when measured costs predict a gain")
	flags.BoolVar(&f.fallback, "fallback", true, "when a worker or a transfer fails, go on with the remaining workers")
	flags.BoolVar(&cfg.Rebalance, "rebalance", false, "switch a worker's role when one side queues while the other idles; not for autoscaled fleets")
	flags.DurationVar(&cfg.RebalanceAfter, "rebalance-after", proxy.DefaultRebalanceAfter, "how long one role must queue while the other idles before --rebalance acts")
	flags.IntVar(&cfg.MaxRequests, "max-requests", proxy.DefaultMaxRequests, "most requests in flight, counting each of n choices; more get 429")
	flags.IntVar(&cfg.MaxResuming, "max-resuming", proxy.DefaultMaxResuming, "most streams being computed again at once after a failure")
	cfg.KVIndexMemory = proxy.DefaultKVIndexMemory
	flags.Var(size[int]{&cfg.KVIndexMemory}, "max-kv-index-memory", "bytes for the record of which workers hold which KV blocks; when it is full, prefixes are matched more coarsely")
	flags.DurationVar(&cfg.ResumeTimeout, "resume-timeout", proxy.DefaultResumeTimeout, "how long a request that has lost its worker waits for another")
	flags.DurationVar(&cfg.StallTimeout, "stall-timeout", proxy.DefaultStallTimeout, "how long a worker may be busy without progress before its requests move")
	return flags
}

func proxyCommand(line *commandLine) *cobra.Command {
	var common commonFlags
	var profile cpuProfile
	var routing routingFlags
	var backend backendFlags
	var discover discoverFlags
	cmd := &cobra.Command{
		Use:     "proxy",
		Short:   "Run the proxy, which serves the API and routes requests to workers",
		Example: "  baton proxy --port 8000 --discovery-port 30001",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := common.startLogging()
			if err != nil {
				return err
			}
			if routing.split != "always" && routing.split != "auto" {
				return fmt.Errorf("--split must be always or auto, got %q", routing.split)
			}
			if err := readEnvironment(&worker.Config{}, log); err != nil { // for its warning
				return err
			}
			cfg := routing.cfg
			if cfg.Trust, err = common.policy(); err != nil {
				return err
			}
			if cfg.APIKeys, err = serverKeys(common.apiKeys); err != nil {
				return err
			}
			if cfg.Backend, err = backend.config(); err != nil {
				return err
			}
			if err := discover.apply(&cfg, log); err != nil {
				return err
			}
			cfg.Host, cfg.Port, cfg.SplitAuto, cfg.NoFallback = common.host, common.port, routing.split == "auto", !routing.fallback
			cfg.Exposure, cfg.RequestMemory = common.exposure, common.requestMemory
			cfg.DrainTimeout, cfg.TracesEndpoint, cfg.Version, cfg.Log = common.drainTimeout, common.tracesEndpoint, version, log
			hostlimits.LimitHeap(0, log)
			defer runtime.KeepAlive(heapFloor())
			report := common.attach()
			return profile.around(func(begin func()) error {
				cfg.OnListening = func(http, discovery string) { begin(); report(supervise.Addresses{HTTP: http, Discovery: discovery}) }
				return proxy.Run(cmd.Context(), cfg)
			})
		},
	}
	common.register(cmd.Flags(), 8000)
	cmd.Flags().AddFlagSet(routing.flagSet(30001))
	profile.register(cmd.Flags())
	backend.register(cmd.Flags())
	discover.register(cmd.Flags())
	line.acceptWordLists(cmd)
	return cmd
}

const heapFloorBytes = 32 << 20

// heapFloor returns memory that is never touched, so it takes no RAM. While it is
// kept the collector counts it as live, and so does not run dozens of times a
// second in a proxy whose heap is small. GOGC would multiply a large heap too.
func heapFloor() []byte { return make([]byte, heapFloorBytes) }
