// Package cpu runs models on the host's processor. It owns a pool of threads,
// memory outside Go's heap, and the kernels, which are C.
//
// Go checks and queues operations (queue.go, ops.go) and hands C a list of them
// at a time (ops.h). The kernels are written once (kernels.h) over a thin vector
// header, and are compiled for AVX-512, AVX2, NEON and any processor. They all
// give the same bits.
package cpu

/*
// -O3 is here because a CGO_CFLAGS in the environment replaces Go's -O2.
// -std=c11 keeps GCC from fusing a*b+c where the kernels do not ask for it.
#cgo CFLAGS: -O3 -std=c11 -Wno-psabi
#cgo LDFLAGS: -lm -pthread
#include "ops.h"
#include "pool.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/host/hostlimits"
)

// Options configures the device.
type Options struct {
	// Threads is the number of threads that compute. 0 means the cores that
	// this process may use, by its affinity and its container's limit.
	Threads int
	// Log is told if fast kernels fail their check. Nil means slog's default.
	Log *slog.Logger
}

const maxThreads = 1024

// Open starts the threads, with the fastest kernels that this processor has and
// that agree with the plain ones on a small test.
func Open(opts Options) (device.Device, error) {
	if opts.Threads < 0 || opts.Threads > maxThreads {
		return nil, fmt.Errorf("threads must be between 1 and %d, or 0 for all cores, not %d", maxThreads, opts.Threads)
	}
	threads := cmp.Or(opts.Threads, hostlimits.Cores())
	kernels := chooseKernels(fastKernels(), checkAgainstPlain, cmp.Or(opts.Log, slog.Default()))
	return open(kernels, threads)
}

func open(kernels kernelSet, threads int) (device.Device, error) {
	pool, err := C.baton_pool_new(C.int(threads))
	if pool == nil {
		return nil, fmt.Errorf("starting %d threads: %w", threads, err)
	}
	return &processor{kernels: kernels, threads: threads, pool: pool}, nil
}

// processor implements device.Device.
type processor struct {
	kernels kernelSet
	threads int
	weights arena

	mu   sync.Mutex     // queues take turns at the pool
	pool *C.struct_pool // nil once closed
}

func (p *processor) Info() device.Info {
	threads := fmt.Sprintf("%d threads", p.threads)
	if p.threads == 1 {
		threads = "1 thread"
	}
	return device.Info{
		Name:        "cpu",
		Description: p.kernels.name + ", " + threads,
		// Kernel sets agree on every processor, but Go's sine and cosine do not.
		Numerics: fmt.Sprintf("cpu-%s-v%d", runtime.GOARCH, kernelVersion),
	}
}

func (p *processor) run(ops []C.struct_op, step *C.struct_step) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool == nil {
		return errors.New("the device is closed")
	}
	C.baton_run(p.pool, p.kernels.table, &ops[0], C.int(len(ops)), step)
	return nil
}

func (p *processor) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool != nil {
		C.baton_pool_free(p.pool)
		p.pool = nil
	}
	return nil
}
