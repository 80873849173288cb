package worker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/vllm/kvevents"
	"github.com/baton-serving/baton/internal/vllm/specconfig"
	"github.com/baton-serving/baton/kvconnector"
)

// Auto leaves the choice of a device or a connector to the worker.
const Auto = "auto"

// Config is a worker's settings. docs/reference/commands.md describes the flags behind them.
type Config struct {
	Model    ModelConfig
	Engine   EngineConfig
	Tiers    TierConfig
	Transfer TransferConfig
	Network  NetworkConfig
	Events   kvevents.Config
	Role     discovery.Role
	APIKeys  []string
	Version  string
	// Speculation has no part in the fingerprint, since it changes no answer.
	Speculation specconfig.Config
	// RequestMemory bounds the bytes that requests make the HTTP API keep. 0 is the default.
	RequestMemory int
	// DrainTimeout is how long requests may go on once the worker is told to stop.
	DrainTimeout   time.Duration
	TracesEndpoint string
	Log            *slog.Logger
	// OnReady, if set, is called with the HTTP address once requests are served.
	OnReady func(httpAddress string)
}

// ModelConfig says what to load, and onto what.
type ModelConfig struct {
	// Name is a hub name or a folder.
	Name         string
	Revision     string
	ServedNames  []string
	DType        string
	KVDType      string
	Quantization string
	Dummy        bool
	Seed         int64
	Device       string
	Threads      int
	// Ranks is the tensor-parallel size.
	Ranks          int
	ExpertParallel bool
	// BatchInvariant and EnforceEager matter only on a GPU.
	BatchInvariant, EnforceEager bool
	// ChatTemplate replaces the model's: a file, or the template itself.
	ChatTemplate string
	Chat         modeltext.ChatOptions
	// Overrides are laid over config.json.
	Overrides  JSONObject
	Generation GenerationConfig
	// Progress shows a download.
	Progress io.Writer

	// checkFit is set once the worker knows its GPUs.
	checkFit func(model.Cost) error
}

// EngineConfig sizes the engine.
type EngineConfig struct {
	// MaxModelLen 0 is the model's own limit.
	MaxModelLen    int
	MaxSequences   int
	MaxBatchTokens int
	BlockSize      int
	// MaxQueued and MaxQueuedTokens bound the requests that wait for blocks.
	MaxQueued, MaxQueuedTokens int
	// The first of these that is not 0 sizes the KV pool; the last, only on a GPU.
	Blocks               int
	PoolBytes            int64
	GPUMemoryUtilization float64
	PrefixCaching        bool
	PlainRequestIDs      bool
}

// TransferConfig shapes hand-offs.
type TransferConfig struct {
	Connector string
	SendType  kvconnector.SendType
	// Lease 0 is the connector's default.
	Lease time.Duration
	// BufferBytes and Channels are for NCCL; 0 is the default.
	BufferBytes int64
	Channels    int
	// Recompute lets a request outlive a failed import.
	Recompute bool
	// Peers are the exporters that an HTTP request may name.
	Peers trust.Networks
	// NoFetch keeps the worker from fetching cached KV from other workers, and from lending its own.
	NoFetch bool
}

// NetworkConfig places the worker's sockets. Port 0 picks a free one.
type NetworkConfig struct {
	Host                   string
	Port, GRPCPort, KVPort int
	AdvertiseHost          string
	// Proxies are the discovery addresses to register with.
	Proxies  []string
	Trust    trust.Policy
	Exposure httpserver.Exposure
}

// minLease leaves room for several of an importer's renewals.
const minLease = time.Second

// Validate names the first setting that no model could make right.
func (c Config) Validate() error {
	switch {
	case c.Model.Device != Auto && c.Model.Device != CPU && c.Model.Device != CUDA:
		return fmt.Errorf("--device must be auto, cpu or cuda, got %q", c.Model.Device)
	case !slices.Contains(device.RankCounts, c.Model.Ranks):
		return fmt.Errorf("--tensor-parallel-size must be %s, got %d", model.ListSizes(device.RankCounts), c.Model.Ranks)
	case !(c.Engine.GPUMemoryUtilization > 0 && c.Engine.GPUMemoryUtilization <= 1):
		return fmt.Errorf("--gpu-memory-utilization must be above 0 and at most 1, got %v", c.Engine.GPUMemoryUtilization)
	case slices.ContainsFunc(c.Model.ServedNames, unusable) || (c.Model.Name != "" && unusable(c.Model.Name)):
		return errors.New("a model's name, or --served-model-name, cannot be empty and must be valid UTF-8")
	case connectors[c.Transfer.Connector] == nil:
		return fmt.Errorf("--connector must be auto, zmq, shm or nccl, got %q", c.Transfer.Connector)
	case c.Transfer.Lease != 0 && c.Transfer.Lease < minLease:
		return fmt.Errorf("kv_lease_duration must be at least %v, got %v", minLease, c.Transfer.Lease)
	}
	return cmp.Or(
		within("--threads", c.Model.Threads, 0, 1<<10),
		within("--max-num-seqs", c.Engine.MaxSequences, 1, 1<<16),
		within("--max-num-batched-tokens", c.Engine.MaxBatchTokens, 1, 1<<20),
		device.CheckBlockSize(c.Engine.BlockSize),
		c.Tiers.validate(c.Engine.PrefixCaching),
		c.Model.Chat.Validate(),
		c.Model.Generation.validate(),
		model.CheckDType(c.Model.DType),
		model.CheckKVDType(c.Model.KVDType),
		model.CheckQuantization(c.Model.Quantization),
		c.validateDraftModel(),
		within("--num-gpu-blocks-override", c.Engine.Blocks, 0, maxBlocks),
		within("--max-num-queued-reqs", c.Engine.MaxQueued, 1, 1<<30),
		within("--max-num-queued-tokens", c.Engine.MaxQueuedTokens, 1, 1<<40),
		within("--kv-port", c.Network.KVPort, 0, 65535),
	)
}

func unusable(name string) bool { return name == "" || !utf8.ValidString(name) }

func within(flag string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be from %d to %d, got %d", flag, least, most, value)
	}
	return nil
}
