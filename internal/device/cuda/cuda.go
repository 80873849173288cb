// Package cuda runs models on NVIDIA GPUs of compute capability 8.0 and later.
// It owns the kernels (kernels/), their PTX (ptx/, which is generated and
// embedded), and the device memory, streams and graphs that they work with.
//
// Only the driver is required. Activations are bfloat16 or float16, and so are
// weights and KV unless they are quantized; sums and logits are float32. Results are
// batch-invariant only with [Options.BatchInvariant], and otherwise agree within rounding.
//
// A queue checks each operation and notes its launches (ops.go, linear.go, experts.go,
// attention.go, deltanet.go). They are submitted when the step ends (submitter.go), as a graph if it
// has short sequences (graph.go). The ranks of a group (group.go, groupqueue.go) have a queue
// each, and share one submitter. Only the Close methods free memory, and no step waits
// for the whole device, because another library's kernel may be blocked on a peer.
package cuda

// #include "arguments.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda/cublaslt"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// ErrGPUTooOld is wrapped by the error for a GPU that the kernels cannot run on.
var ErrGPUTooOld = errors.New("the GPU is too old")

// Options configures the device.
type Options struct {
	// Ordinal picks among the GPUs that the process sees.
	Ordinal int
	// BatchInvariant keeps package device's bit-for-bit promise, at a cost in speed.
	BatchInvariant bool
	// EnforceEager launches every kernel by itself, without CUDA graphs.
	EnforceEager bool
	// TransferSMs is the number of multiprocessors that a KV transfer may hold.
	// cuBLASLt is told to do without them. It would start a block for every one,
	// and the product would then take twice as long beside a transfer.
	TransferSMs int
	// Log is told when a faster way is given up. Nil means slog's default.
	Log *slog.Logger
}

// gpu implements device.GPU.
type gpu struct {
	Options
	hardware *driver.Device
	context  *driver.Context
	override ptxOverride
	loaded   loaded
	kernels  *kernels
	library  *cublaslt.Library // nil if absent or unwanted
	staging  *stagingPool      // for weights, and whatever else is not urgent

	allocated atomic.Int64
	fallbacks struct{ graphCapture, cuBLASLt atomic.Int64 }
	owned     closers
}

// Open loads the kernels onto a GPU. The device is a [device.GPU], its caches are
// [device.GPUKVCache] and its queues [device.AsyncQueue].
func Open(opts Options) (device.Device, error) {
	g, err := open(opts)
	if err != nil {
		return nil, err
	}
	return g, nil
}

func open(opts Options) (*gpu, error) {
	g, err := retain(opts)
	if err != nil {
		return nil, err
	}
	if err := g.start(); err != nil {
		_ = g.Close()
		return nil, g.describe(err)
	}
	return g, nil
}

// retain returns a gpu that has a context and nothing else.
func retain(opts Options) (*gpu, error) {
	libcuda, err := driver.Load()
	if err != nil {
		return nil, err
	}
	opts.Log = cmp.Or(opts.Log, slog.Default())
	g := &gpu{Options: opts, loaded: loaded{modules: map[string]module{}, kernels: map[string]kernel{}}}
	if g.override, err = readPTXOverride(); err != nil {
		return nil, err
	}
	if g.hardware, err = libcuda.Device(opts.Ordinal); err != nil {
		return nil, err
	}
	if h := g.hardware; h.Major < driver.MinimumCapability {
		return nil, fmt.Errorf("%w: GPU %d (%s) has compute capability %d.%d, and Baton needs %d.0 or later",
			ErrGPUTooOld, h.Ordinal, h.Name, h.Major, h.Minor, driver.MinimumCapability)
	}
	if g.context, err = g.hardware.Retain(); err != nil {
		return nil, g.describe(err)
	}
	g.owned.add(g.context, &g.loaded)
	return g, nil
}

func (g *gpu) start() (err error) {
	const stagingCount, stagingBytes = 4, 1 << 20
	if names := g.override.names(); len(names) > 0 {
		g.Log.Warn(ptxDirVariable+" replaces some of Baton's kernels", "folder", g.override.dir, "files", names, "numerics", g.Info().Numerics)
	}
	if g.kernels, err = g.loadKernels(); err != nil {
		return err
	}
	if g.staging, err = g.newStagingPool(stagingCount, stagingBytes, driver.NormalPriority); err != nil {
		return err
	}
	g.owned.add(g.staging)
	if g.BatchInvariant {
		return nil
	}
	if g.library, err = cublaslt.Open(g.context); err != nil {
		g.fallbacks.cuBLASLt.Add(1)
		g.Log.Info("without cuBLASLt, long prompts use Baton's own, slower, matrix kernel", "cause", err)
		return nil
	}
	g.owned.add(g.library)
	return nil
}

func (g *gpu) describe(err error) error {
	return fmt.Errorf("GPU %d (%s, %s): %w", g.Ordinal, g.hardware.Name, byteSize(g.hardware.TotalMemory), err)
}

func (g *gpu) Info() device.Info {
	class := fmt.Sprintf("sm_%d%d", g.hardware.Major, g.hardware.Minor)
	mode := "fast"
	if g.BatchInvariant {
		mode = "invariant"
	}
	return device.Info{
		Name:        "cuda",
		Description: fmt.Sprintf("%s, %s, %s, %s kernels", g.hardware.Name, class, byteSize(g.hardware.TotalMemory), mode),
		Numerics:    fmt.Sprintf("cuda-%s-%s-v%d%s", class, mode, kernelVersion, g.override.numericsSuffix()),
		Ranks:       1,
	}
}

func (g *gpu) UUID() string { return g.hardware.UUID }

func (g *gpu) Memory() (free, total, ours int64, err error) {
	free, total, err = g.context.MemoryInfo()
	return free, total, g.allocated.Load(), err
}

func (g *gpu) Fallbacks() device.GPUFallbacks {
	return device.GPUFallbacks{GraphCapture: g.fallbacks.graphCapture.Load(), CuBLASLt: g.fallbacks.cuBLASLt.Load()}
}

func (g *gpu) Close() error { return g.owned.Close() }

// patience is far beyond any step, even one under a debugging tool.
const patience = 2 * time.Minute

var errStuck = fmt.Errorf("the GPU did not finish its work within %v", patience)

// gaveUp is set once any wait has run out. The work is still queued, and may yet
// write to memory that has gone to another request, so nothing computed by this
// process can be trusted from then on.
var gaveUp atomic.Bool

// A condition can be waited for, as an event can.
type condition func() (bool, error)

func (c condition) Wait(ctx context.Context) error { return driver.Poll(ctx, c) }

// await waits for an event, a stream or a condition.
func await(work interface{ Wait(context.Context) error }) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errStuck)
	defer cancel()
	err := work.Wait(ctx)
	if errors.Is(err, errStuck) {
		gaveUp.Store(true)
	}
	if gaveUp.Load() {
		return errStuck
	}
	return err
}

func divideUp(n, divisor int) int { return (n + divisor - 1) / divisor }

func roundUp(n, multiple int) int { return divideUp(n, multiple) * multiple }

// factor reads a field of the contract in which 0 stands for 1.
func factor(field float32) C.float { return C.float(cmp.Or(field, 1)) }

func cBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}
