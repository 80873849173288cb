package nvml

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sync/singleflight"

	"github.com/baton-serving/baton/internal/metrics"
)

// anyInstance is NVML's id for "no MIG instance in particular".
const anyInstance = 0xFFFFFFFF

// GPU is one GPU, or one MIG instance, under watch. It is a prometheus.Collector.
type GPU struct {
	library *Library
	uuid    string
	log     *slog.Logger
	// device holds the worker's memory. board is the same unless device is a MIG
	// instance: sensors and events belong to the whole GPU.
	device, board nvml.Device
	instance      uint32

	gauges  metrics.GPUGauges
	scrapes singleflight.Group

	// events is nil if this platform delivers none.
	events nvml.EventSet
	// oldECCErrors were counted before the watch began, and hurt somebody else.
	// It is nil if the GPU does not count them.
	oldECCErrors *uint64
	pollEvery    time.Duration
}

// Watch finds a GPU by its UUID, as in "GPU-8932f937-…", and starts to record
// its faults. A nil log is slog's default.
func (l *Library) Watch(uuid string, log *slog.Logger) (*GPU, error) {
	if log == nil {
		log = slog.Default()
	}
	g := &GPU{library: l, uuid: uuid, log: log, instance: anyInstance, gauges: metrics.NewGPUGauges(uuid), pollEvery: pollEvery}
	if err := g.find(); err != nil {
		return nil, fmt.Errorf("NVML cannot watch %s: %w", uuid, err)
	}
	if count, err := l.uncorrectedECCErrors(g.board); err == nil {
		g.oldECCErrors = &count
	}
	if err := g.subscribe(); err != nil {
		log.Warn("NVML gives no Xid events here, so GPU faults are found by polling alone", "gpu", uuid, "cause", err)
	}
	return g, nil
}

func (g *GPU) find() (err error) {
	l := g.library
	byUUID := func(uuid string) (nvml.Device, error) {
		return get(l, "nvmlDeviceGetHandleByUUID", func() (nvml.Device, nvml.Return) { return l.api.DeviceGetHandleByUUID(uuid) })
	}
	// CUDA gives a UUID as bare bytes, which do not say what kind of device they name.
	bare := strings.TrimPrefix(strings.TrimPrefix(g.uuid, "GPU-"), "MIG-")
	if g.device, err = byUUID("GPU-" + bare); err == nil {
		g.board = g.device
		return nil
	}
	var migErr error
	if g.device, migErr = byUUID("MIG-" + bare); migErr != nil {
		return err
	}
	if instance, err := get(l, "nvmlDeviceGetGpuInstanceId", g.device.GetGpuInstanceId); err == nil {
		g.instance = uint32(instance)
	}
	g.board, err = get(l, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", g.device.GetDeviceHandleFromMigDeviceHandle)
	return err
}
