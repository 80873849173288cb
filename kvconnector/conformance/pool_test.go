package conformance_test

import (
	"cmp"
	"context"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/kvconnector"
)

// openPool makes a pool that lasts as long as the process.
func openPool(s Settings) (device.KVCache, *kvconnector.GPUPool, error) {
	dev, err := openDevice(s)
	if err != nil {
		return nil, nil, err
	}
	kv, err := dev.NewKVCache(s.Shape)
	if onGPU, ok := kv.(device.GPUKVCache); ok && err == nil {
		pool := kvconnector.GPUPool(onGPU.Pool())
		return kv, &pool, nil
	}
	return kv, nil, err
}

func openDevice(s Settings) (device.Device, error) {
	if !s.GPU {
		return cpu.Open(cpu.Options{Threads: 1})
	}
	libcuda, err := driver.Load()
	if err != nil {
		return nil, err
	}
	return cuda.Open(cuda.Options{Ordinal: s.Ordinal % libcuda.DeviceCount})
}

// timeCopy returns the best of several copies within the memory that kv is in.
func timeCopy(kv device.KVCache, bytes int) (time.Duration, error) {
	onGPU, ok := kv.(device.GPUKVCache)
	if !ok {
		src, dst := make([]byte, bytes), make([]byte, bytes)
		copy(src, dst) // untouched pages would all be the one page of zeros
		return bestOf(func() error { copy(dst, src); return nil })
	}
	libcuda, _ := driver.Load() // the pool is proof that it loads
	gpu, err := libcuda.Device(onGPU.Pool().Ordinal)
	if err != nil {
		return 0, err
	}
	ctx, err := gpu.Retain()
	if err != nil {
		return 0, err
	}
	stream, streamErr := ctx.NewStream(driver.NormalPriority)
	memory, err := ctx.Alloc(2 * int64(bytes))
	if err := cmp.Or(streamErr, err); err != nil {
		return 0, err
	}
	defer memory.Close()
	return bestOf(func() error {
		return cmp.Or(stream.Copy(memory.Pointer(), memory.Pointer().Add(int64(bytes)), int64(bytes)), stream.Wait(context.Background()))
	})
}

func bestOf(run func() error) (best time.Duration, err error) {
	for range 5 {
		began := time.Now()
		if err := run(); err != nil {
			return 0, err
		}
		took := time.Since(began)
		best = min(cmp.Or(best, took), took)
	}
	return best, nil
}
