package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"os"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// kernelVersion must rise with any change to the bits that invariant mode computes.
const kernelVersion = 2

const (
	warp = 32
	// maxRowThreads keeps a block that takes a row small enough to share an SM with a copy.
	maxRowThreads = 512
	// defaultSharedBytes is what a kernel may use without asking.
	defaultSharedBytes = 48 << 10
)

// blockingLaunches follows the driver's own switch for debugging. Each kernel is
// then waited for, and none is in a graph, so that a fault names its kernel.
var blockingLaunches = os.Getenv("CUDA_LAUNCH_BLOCKING") == "1"

// formatSuffixes end the names of the kernels that exist for each format.
var formatSuffixes = map[device.DType]string{device.BFloat16: "_bf16", device.Float16: "_f16"}

// A kernel is a loaded function, with the shared memory that it needs.
type kernel struct {
	function    *driver.Function
	sharedBytes int
	// overlaps is set if it may start before the kernel before it has ended.
	overlaps bool
}

type kernels struct {
	embed, keepRows, sample, exportBlocks, importBlocks kernel

	of map[device.DType]*typedKernels
}

// typedKernels are those that exist once for each 16-bit format.
type typedKernels struct {
	pack, addPositions, normHeads            kernel
	norm, finishNorm, storeKV, finishStoreKV kernel

	direct, finishLinear, finishLibrary kernel
	tiled                               map[*tiling]kernel

	mergeAttention  kernel
	decode, prefill map[int]kernel // by padded head size
}

// loadKernels looks every kernel up now, since the driver may wait for the whole
// device when it loads one.
func (g *gpu) loadKernels() (*kernels, error) {
	l := &kernelLoader{gpu: g}
	rows, layouts, linear, attention := l.module("rows"), l.module("layouts"), l.module("linear"), l.module("attention")
	storeKV, rotationBytes := l.module("store_kv"), slices.Max(paddedHeadSizes)*floatBytes
	k := &kernels{
		embed:        l.kernel(rows, "embed", 0),
		keepRows:     l.kernel(rows, "keep_rows", 0),
		sample:       l.kernel(l.module("sample"), "sample", C.SAMPLE_SHARED_BYTES),
		exportBlocks: l.kernel(layouts, "export_blocks", 0),
		importBlocks: l.kernel(layouts, "import_blocks", 0),
		of:           map[device.DType]*typedKernels{},
	}
	for dtype, suffix := range formatSuffixes {
		typed := &typedKernels{
			pack:           l.kernel(layouts, "pack"+suffix, 0),
			addPositions:   l.kernel(rows, "add_positions"+suffix, 0),
			norm:           l.kernel(rows, "norm"+suffix, 4*warp),
			normHeads:      l.kernel(rows, "norm_heads"+suffix, 0),
			storeKV:        l.kernel(storeKV, "store_kv"+suffix, rotationBytes),
			finishStoreKV:  l.kernel(storeKV, "finish_store_kv"+suffix, rotationBytes),
			finishNorm:     l.kernel(rows, "finish_norm"+suffix, 4*warp),
			finishLibrary:  l.kernel(linear, "finish_library"+suffix, 0),
			direct:         l.kernel(linear, "linear_direct"+suffix, 4*C.DIRECT_WARPS*C.DIRECT_ROWS*C.DIRECT_WEIGHTS),
			finishLinear:   l.kernel(linear, "finish_linear"+suffix, 0),
			mergeAttention: l.kernel(attention, "merge_attention"+suffix, 0),
			tiled:          map[*tiling]kernel{},
			decode:         map[int]kernel{},
			prefill:        map[int]kernel{},
		}
		for _, t := range tilings {
			typed.tiled[t] = l.kernel(linear, t.name+suffix, t.sharedBytes())
		}
		prefill := g.prefillShape()
		for _, size := range paddedHeadSizes {
			sized := fmt.Sprintf("_%d%s", size, suffix)
			typed.decode[size] = l.kernel(attention, decodeShape.name+sized, decodeShape.sharedBytes(size))
			typed.prefill[size] = l.kernel(attention, prefill.name+sized, prefill.sharedBytes(size))
		}
		k.of[dtype] = typed
	}
	return k, l.err
}

// A kernelLoader does nothing after its first error.
type kernelLoader struct {
	gpu *gpu
	err error
}

// A module is one compiled file. Either all of its kernels overlap, or none does.
type module struct {
	*driver.Module
	overlaps bool
}

// module loads the PTX of kernels/NAME.cu, for as long as the gpu is open.
func (l *kernelLoader) module(name string) (m module) {
	if l.err != nil {
		return m
	}
	ptx, err := l.gpu.readPTX(name)
	if err == nil {
		if l.gpu.hardware.OverlapsKernels {
			ptx, m.overlaps = enableOverlap(ptx)
		}
		m.Module, err = l.gpu.context.LoadModule(ptx)
	}
	if err != nil {
		l.err = fmt.Errorf("loading %s.ptx: %w", name, err)
		return m
	}
	l.gpu.owned.add(m.Module)
	return m
}

func (l *kernelLoader) kernel(from module, name string, sharedBytes int) kernel {
	k := kernel{sharedBytes: sharedBytes, overlaps: from.overlaps}
	if l.err == nil {
		k.function, l.err = from.Function(name)
	}
	if l.err == nil && sharedBytes > defaultSharedBytes {
		l.err = k.function.AllowSharedBytes(sharedBytes)
	}
	return k
}

// work is something to put on a stream. Equal values do the same work, which is
// how a graph is found again.
type work interface {
	enqueue(stream *driver.Stream) error
}

type grid = driver.Dim

type kernelLaunch[Arguments comparable] struct {
	kernel    kernel
	grid      grid
	threads   int
	arguments Arguments
}

func launch[Arguments comparable](k kernel, blocks grid, threads int, arguments Arguments) work {
	return kernelLaunch[Arguments]{k, blocks, threads, arguments}
}

func (l kernelLaunch[Arguments]) kernelName() string { return l.kernel.function.Name() }

func (l kernelLaunch[Arguments]) enqueue(stream *driver.Stream) error {
	config := driver.LaunchConfig{
		Grid: l.grid, Block: driver.Dim{X: l.threads}, SharedBytes: l.kernel.sharedBytes,
		Overlaps: l.kernel.overlaps,
	}
	if err := stream.Launch(l.kernel.function, config, driver.ArgOf(&l.arguments)); err != nil || !blockingLaunches {
		return err
	}
	if err := await(stream); err != nil {
		return fmt.Errorf("kernel %s with %+v: %w", l.kernelName(), config, err)
	}
	return nil
}

// threadsFor returns the size of a block that has a thread for each item, up to a limit.
func threadsFor(items, limit int) int { return min(roundUp(items, warp), limit) }

// acrossRows launches a thread for each item of each row. The row is blockIdx.x.
func acrossRows[Arguments comparable](k kernel, rows, items int, arguments Arguments) work {
	threads := threadsFor(items, 256)
	return launch(k, grid{X: rows, Y: divideUp(items, threads)}, threads, arguments)
}
