package proxy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/routing"
	"github.com/baton-serving/baton/internal/routing/kvindex"
)

// Defaults for the fields of Config that are left at zero.
const (
	DefaultMaxRequests    = 32768
	DefaultMaxResuming    = 8
	DefaultResumeTimeout  = 15 * time.Second
	DefaultStallTimeout   = 20 * time.Second
	DefaultKVIndexMemory  = 512 << 20
	DefaultRebalanceAfter = 15 * time.Second
)

// Config is a proxy's settings. docs/reference/commands.md describes the flags behind them.
type Config struct {
	// Host and Port place the HTTP API. Port 0, here and below, picks a free one.
	Host string
	Port int
	// DiscoveryHost, or else Host, and DiscoveryPort are where workers register.
	DiscoveryHost string
	DiscoveryPort int
	// Workers are gRPC addresses to use beside those that register.
	Workers []string
	// Discover, if set, runs until ctx ends and gives update each new list of
	// gRPC addresses. A worker that leaves the list keeps only what it has.
	Discover func(ctx context.Context, update func(grpcAddresses []string)) error
	// Backend adds pools of other servers.
	Backend BackendConfig

	// Routing is prefix (the default), round-robin or random.
	Routing string
	// SplitAuto leaves a prompt on decode when a hand-off would not pay.
	SplitAuto bool
	// NoFallback fails a request whose worker or transfer fails.
	NoFallback bool
	// Rebalance switches workers' roles once a fleet has been lopsided for RebalanceAfter.
	Rebalance      bool
	RebalanceAfter time.Duration

	// MaxRequests bounds the choices in flight, and MaxResuming those whose
	// prompts are being computed again after a failure.
	MaxRequests, MaxResuming int
	// RequestMemory bounds the bytes that requests make the proxy keep.
	RequestMemory int
	// KVIndexMemory bounds the bytes of the record of which workers hold which KV blocks.
	KVIndexMemory int
	// ResumeTimeout is how long a request that has lost its worker waits for another.
	ResumeTimeout time.Duration
	// StallTimeout is how long a worker's engine may be busy without progress.
	StallTimeout time.Duration
	// DrainTimeout is how long requests may go on once Run's context has ended. Zero is no time.
	DrainTimeout time.Duration

	// Trust says where cluster sockets may go. Its key, if set, also guards admin calls.
	Trust trust.Policy
	// APIKeys, if there are any, guard the API.
	APIKeys  []string
	Exposure httpserver.Exposure

	Version string
	// TracesEndpoint is an OTLP collector's URL. If it is empty, OpenTelemetry's variables apply.
	TracesEndpoint string
	// Register, if set, may add series to /metrics.
	Register func(prometheus.Registerer)
	// Log is slog's default if nil.
	Log *slog.Logger
	// OnListening, if set, is given the two addresses once they are bound.
	OnListening func(httpAddress, discoveryAddress string)
}

// complete fills in defaults, and names the first setting that is wrong.
func (c *Config) complete() error {
	c.Log, c.DiscoveryHost, c.Routing = cmp.Or(c.Log, slog.Default()), cmp.Or(c.DiscoveryHost, c.Host), cmp.Or(c.Routing, string(routing.ByPrefix))
	if _, err := routing.ParsePolicy(c.Routing); err != nil {
		return fmt.Errorf("--routing %w", err)
	}
	if c.DiscoveryPort < 0 || c.DiscoveryPort > 65535 {
		return fmt.Errorf("--discovery-port must be from 0 to 65535, got %d", c.DiscoveryPort)
	}
	for _, address := range c.Workers {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" || port[0] == '/' {
			return fmt.Errorf("--workers: %q is not HOST:PORT, with a worker's --grpc-port", address)
		}
	}
	c.KVIndexMemory = cmp.Or(c.KVIndexMemory, DefaultKVIndexMemory)
	if c.KVIndexMemory < kvindex.MinBytes {
		return fmt.Errorf("--max-kv-index-memory must be at least 1M, got %d", c.KVIndexMemory)
	}
	return cmp.Or(
		orDefault("--max-requests", &c.MaxRequests, DefaultMaxRequests),
		orDefault("--max-request-memory", &c.RequestMemory, membudget.Default),
		orDefault("--max-resuming", &c.MaxResuming, DefaultMaxResuming),
		orDefault("--resume-timeout", &c.ResumeTimeout, DefaultResumeTimeout),
		orDefault("--stall-timeout", &c.StallTimeout, DefaultStallTimeout),
		orDefault("--rebalance-after", &c.RebalanceAfter, DefaultRebalanceAfter),
	)
}

func orDefault[T int | time.Duration](flag string, value *T, usual T) error {
	if *value = cmp.Or(*value, usual); *value < 0 {
		return fmt.Errorf("%s cannot be negative, got %v", flag, *value)
	}
	return nil
}
