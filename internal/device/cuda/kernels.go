package cuda

// #include "arguments.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"sync"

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

// kernels are those that every model needs. The others are loaded with the
// matrix or the cache that needs them, which also happens at start-up.
type kernels struct {
	keepRows, sample, exportBlocks, importBlocks, route, sortChoices, gather kernel

	of map[device.DType]*typedKernels
}

// typedKernels are those that exist once for each 16-bit format.
type typedKernels struct {
	pack, packCodes, embed, addPositions, scale, gate, normHeads kernel
	norm, finishNorm, storeKV, finishStoreKV                     kernel

	finishLinear, finishLibrary, mixExperts, mergeAttention kernel
}

func (g *gpu) loadKernels() (*kernels, error) {
	k := &kernels{of: map[device.DType]*typedKernels{}}
	rotationBytes := slices.Max(paddedHeadSizes) * floatBytes
	return k, g.load(func(find kernelFinder) {
		k.keepRows = find("rows", "keep_rows", 0)
		k.gather = find("gather", "gather_columns", 0)
		k.sample = find("sample", "sample", C.SAMPLE_SHARED_BYTES)
		k.exportBlocks, k.importBlocks = find("layouts", "export_blocks", 0), find("layouts", "import_blocks", 0)
		k.route, k.sortChoices = find("experts", "route", 0), find("experts", "sort_choices", 4*device.MaxExperts)
		for dtype, suffix := range formatSuffixes {
			k.of[dtype] = &typedKernels{
				pack:           find("layouts", "pack"+suffix, 0),
				packCodes:      find("layouts", "pack_codes"+suffix, 4*warp),
				embed:          find("rows", "embed"+suffix, 0),
				addPositions:   find("rows", "add_positions"+suffix, 0),
				scale:          find("rows", "scale"+suffix, 0),
				gate:           find("rows", "gate"+suffix, 0),
				norm:           find("rows", "norm"+suffix, 4*warp),
				finishNorm:     find("rows", "finish_norm"+suffix, 4*warp),
				normHeads:      find("rows", "norm_heads"+suffix, 0),
				storeKV:        find("store_kv", "store_kv"+suffix, rotationBytes),
				finishStoreKV:  find("store_kv", "finish_store_kv"+suffix, rotationBytes),
				finishLibrary:  find("linear", "finish_library"+suffix, 0),
				finishLinear:   find("linear", "finish_linear"+suffix, 0),
				mixExperts:     find("experts", "mix_experts"+suffix, 0),
				mergeAttention: find("merge_attention", "merge_attention"+suffix, 0),
			}
		}
	})
}

// A kernelFinder returns the kernel of that name in kernels/FILE.cu.
type kernelFinder func(file, name string, sharedBytes int) kernel

// loaded is what the gpu has loaded so far. It stays loaded for as long as the gpu is open.
type loaded struct {
	mu      sync.Mutex
	modules map[string]module
	kernels map[string]kernel
	owned   closers
}

// A module is one compiled file. Either all of its kernels overlap, or none does.
type module struct {
	*driver.Module
	overlaps bool
}

func (l *loaded) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owned.Close()
}

// load lends a finder to use, and returns the first error that it met. The driver
// may wait for the whole device when it loads a kernel, so no step may call this.
func (g *gpu) load(use func(kernelFinder)) (err error) {
	g.loaded.mu.Lock()
	defer g.loaded.mu.Unlock()
	use(func(file, name string, sharedBytes int) (k kernel) {
		if err == nil {
			k, err = g.findKernel(file, name, sharedBytes)
		}
		return k
	})
	return err
}

func (g *gpu) findKernel(file, name string, sharedBytes int) (kernel, error) {
	if k, known := g.loaded.kernels[name]; known {
		return k, nil
	}
	m, err := g.findModule(file)
	if err != nil {
		return kernel{}, fmt.Errorf("loading %s.ptx: %w", file, err)
	}
	function, err := m.Function(name)
	if err == nil && sharedBytes > defaultSharedBytes {
		err = function.AllowSharedBytes(sharedBytes)
	}
	if err != nil {
		return kernel{}, err
	}
	g.loaded.kernels[name] = kernel{function, sharedBytes, m.overlaps}
	return g.loaded.kernels[name], nil
}

func (g *gpu) findModule(file string) (module, error) {
	m, known := g.loaded.modules[file]
	if known {
		return m, nil
	}
	ptx, err := g.readPTX(file)
	if err != nil {
		return m, err
	}
	if g.hardware.OverlapsKernels {
		ptx, m.overlaps = enableOverlap(ptx)
	}
	m.Module, err = g.context.LoadModule(ptx)
	if err != nil {
		return m, err
	}
	g.loaded.owned.add(m.Module)
	g.loaded.modules[file] = m
	return m, nil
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

func (l kernelLaunch[Arguments]) withoutOverlap() work {
	l.kernel.overlaps = false
	return l
}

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
