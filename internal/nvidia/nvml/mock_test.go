package nvml

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/gpus"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"
)

var quiet = slog.New(slog.DiscardHandler)

var nvmlHeader = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml").Output()
	if err != nil {
		return "", err
	}
	header, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "nvml.h"))
	return string(header), err
})

// host is go-nvml's mock server with healthy GPUs that have no NVLink.
type host struct {
	*server.Server
	gpus   []*server.Device
	events chan nvml.EventData
	set    *mock.EventSet
}

func newHost(t *testing.T, count int) *host {
	t.Helper()
	header, err := nvmlHeader()
	if err != nil {
		t.Fatal(err)
	}
	h := &host{
		Server: server.NewServerWithGPUs("580.65.06", "13.580.65.06", 13000, gpus.Multiple(count, gpus.A100_SXM4_40GB)...),
		events: make(chan nvml.EventData, 16),
	}
	// On hardware, a misspelt guard would turn its call off without a word.
	h.LookupSymbolFunc = func(symbol string) error {
		if !strings.Contains(header, "DECLDIR "+symbol+"(") {
			t.Errorf("nvml.h does not declare %s", symbol)
		}
		return nil
	}
	h.set = &mock.EventSet{
		FreeFunc: func() nvml.Return { return nvml.SUCCESS },
		WaitFunc: func(uint32) (nvml.EventData, nvml.Return) {
			select {
			case event := <-h.events:
				return event, nvml.SUCCESS
			case <-time.After(time.Millisecond):
				return nvml.EventData{}, nvml.ERROR_TIMEOUT
			}
		},
	}
	h.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) { return h.set, nvml.SUCCESS }
	for _, device := range h.Devices {
		h.gpus = append(h.gpus, makeHealthy(device.(*server.Device)))
	}
	return h
}

func makeHealthy(d *server.Device) *server.Device {
	d.MemoryInfo = nvml.Memory{Total: 4000, Used: 1000, Free: 3000}
	d.GetUtilizationRatesFunc = returns(nvml.Utilization{Gpu: 75, Memory: 10}, nvml.SUCCESS)
	d.GetPowerUsageFunc = returns[uint32](312_500, nvml.SUCCESS)
	d.GetTemperatureFunc = func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 61, nvml.SUCCESS }
	d.GetSupportedEventTypesFunc = returns[uint64](nvml.EventTypeAll, nvml.SUCCESS)
	d.RegisterEventsFunc = func(uint64, nvml.EventSet) nvml.Return { return nvml.SUCCESS }
	d.GetTotalEccErrorsFunc = eccCounts(0)
	d.GetFieldValuesFunc = recoveryAction(nvml.GPU_RECOVERY_ACTION_NONE, nvml.SUCCESS)
	d.GetComputeModeFunc = returns(nvml.COMPUTEMODE_DEFAULT, nvml.SUCCESS)
	d.GetPciInfoFunc = returns(nvml.PciInfo{Bus: uint32(d.Index + 1)}, nvml.SUCCESS)
	d.GetNvLinkStateFunc = func(int) (nvml.EnableState, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
	d.GetTopologyCommonAncestorFunc = func(nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) { return nvml.TOPOLOGY_SYSTEM, nvml.SUCCESS }
	d.GetP2PStatusFunc = func(nvml.Device, nvml.GpuP2PCapsIndex) (nvml.GpuP2PStatus, nvml.Return) {
		return nvml.P2P_STATUS_CHIPSET_NOT_SUPPORTED, nvml.SUCCESS
	}
	return d
}

func returns[T any](value T, status nvml.Return) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return value, status }
}

// eccCounts gives each count in turn, and then the last for good.
func eccCounts(counts ...uint64) func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) {
	return func(kind nvml.MemoryErrorType, counter nvml.EccCounterType) (uint64, nvml.Return) {
		if kind != nvml.MEMORY_ERROR_TYPE_UNCORRECTED || counter != nvml.VOLATILE_ECC {
			return 0, nvml.ERROR_INVALID_ARGUMENT
		}
		count := counts[0]
		if len(counts) > 1 {
			counts = counts[1:]
		}
		return count, nvml.SUCCESS
	}
}

func recoveryAction(action nvml.DeviceGpuRecoveryAction, status nvml.Return) func([]nvml.FieldValue) nvml.Return {
	return func(fields []nvml.FieldValue) nvml.Return {
		fields[0].NvmlReturn, fields[0].Value[0] = uint32(status), byte(action)
		return nvml.SUCCESS
	}
}

func (h *host) open(t *testing.T) *Library {
	t.Helper()
	library, err := open(h.Server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(library.Close)
	return library
}

// watch watches the first GPU, and polls it often.
func (h *host) watch(t *testing.T, log *slog.Logger) *GPU {
	t.Helper()
	gpu, err := h.open(t).Watch(h.gpus[0].UUID, log)
	if err != nil {
		t.Fatal(err)
	}
	gpu.pollEvery = 5 * time.Millisecond
	return gpu
}
