package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/host/supervise"
)

// commonFlags are those of every server.
type commonFlags struct {
	securityFlags
	host                string
	port                int
	apiKeys             []string
	logLevel, logFormat string
	tracesEndpoint      string
	drainTimeout        time.Duration
	requestMemory       int
	supervised          bool
	// ignoredFlags are those of vLLM's that were given and have no effect, each with the reason.
	ignoredFlags []string
	// modelFollowsKeys says that MODEL was taken from the end of the words of --api-key.
	modelFollowsKeys bool
}

func (f *commonFlags) register(flags *pflag.FlagSet, defaultPort int) {
	flags.StringVar(&f.host, "host", "127.0.0.1", "address to listen on")
	flags.IntVar(&f.port, "port", defaultPort, "HTTP port; 0 picks a free one")
	flags.StringArrayVar(&f.apiKeys, "api-key", nil, "keys of which clients must send one; each of several has its own prefix cache and recent requests "+
		"(or $"+apiKeysVariable+" with one on each line, or $"+apiKeyVariable+", or $VLLM_API_KEY)")
	f.securityFlags.register(flags)
	flags.StringVar(&f.exposure.RootPath, "root-path", "", "path prefix, such as /llm, under which every route answers too, for a gateway that routes by path")
	flags.StringVar(&f.logLevel, "log-level", "info", "lowest level that is logged: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "format of the log: text or json")
	flags.StringVar(&f.tracesEndpoint, "otlp-traces-endpoint", "", "URL of an OTLP collector to send traces to (or $OTEL_EXPORTER_OTLP_ENDPOINT)")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 30*time.Second, "how long requests may go on after SIGTERM")
	f.requestMemory = membudget.Default
	flags.Var(requestMemory{size[int]{&f.requestMemory}}, "max-request-memory", "bytes that all HTTP requests may take for bodies, choices and replies; further requests get 429")
	flags.BoolVar(&f.supervised, supervise.Flag, false, "report addresses on standard output, and exit when standard input closes")
	flags.Lookup(supervise.Flag).Hidden = true
}

// attach returns the function that tells a supervising parent, if there is one,
// that this process is ready.
func (f *commonFlags) attach() func(supervise.Addresses) {
	if f.supervised {
		return supervise.Attach()
	}
	return func(supervise.Addresses) {}
}
