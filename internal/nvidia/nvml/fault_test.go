package nvml

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func xid(number uint64, instance uint32) nvml.EventData {
	return nvml.EventData{EventType: nvml.EventTypeXidCriticalError, EventData: number, GpuInstanceId: instance}
}

func awaitBriefly(t *testing.T, gpu *GPU) error {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	return gpu.AwaitFault(ctx)
}

func wantFault(t *testing.T, gpu *GPU, cause string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if got := fmt.Sprint(gpu.AwaitFault(ctx)); !strings.Contains(got, cause) || !strings.HasPrefix(got, gpu.uuid) || strings.Contains(got, "\n") {
		t.Errorf("fault = %q, want one line with the GPU and %q", got, cause)
	}
}

func TestFaultsTakeTheGPUOutOfService(t *testing.T) {
	for name, test := range map[string]struct {
		harm  func(*host)
		cause string
	}{
		"a critical Xid": {func(h *host) { h.events <- xid(79, anyInstance) }, "Xid 79 (the GPU has fallen off the bus)"},
		"an ECC event":   {func(h *host) { h.events <- nvml.EventData{EventType: nvml.EventTypeDoubleBitEccError} }, "uncorrectable ECC"},
		"an ECC count that rises, where there are no events": {func(h *host) {
			h.gpus[0].RegisterEventsFunc = func(uint64, nvml.EventSet) nvml.Return { return nvml.ERROR_NOT_SUPPORTED }
			h.gpus[0].GetTotalEccErrorsFunc = eccCounts(2, 2, 3)
		}, "uncorrectable ECC"},
		"an ECC error after the count was cleared": {func(h *host) { h.gpus[0].GetTotalEccErrorsFunc = eccCounts(5, 0, 1) }, "uncorrectable ECC"},
		"a GPU lost while waiting": {func(h *host) {
			h.set.WaitFunc = func(uint32) (nvml.EventData, nvml.Return) { return nvml.EventData{}, nvml.ERROR_GPU_IS_LOST }
		}, "fallen off the bus"},
		"a GPU lost in silence": {func(h *host) {
			h.gpus[0].GetMemoryInfoFunc = returns(nvml.Memory{}, nvml.ERROR_GPU_IS_LOST)
		}, "fallen off the bus"},
		"a reset that is due": {func(h *host) {
			h.gpus[0].GetFieldValuesFunc = recoveryAction(nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.SUCCESS)
		}, "asks for a reset"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, 1)
			test.harm(h)
			wantFault(t, h.watch(t, quiet), test.cause)
		})
	}
}

func TestAHealthyGPUStaysInService(t *testing.T) {
	for name, trouble := range map[string]func(*host){
		"ECC errors from before": func(h *host) { h.gpus[0].GetTotalEccErrorsFunc = eccCounts(7) },
		"a driver with no recovery action": func(h *host) {
			h.gpus[0].GetFieldValuesFunc = recoveryAction(nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.ERROR_NOT_SUPPORTED)
		},
		"a wait that fails": func(h *host) {
			h.set.WaitFunc = func(uint32) (nvml.EventData, nvml.Return) { return nvml.EventData{}, nvml.ERROR_UNKNOWN }
		},
		"a trouble on another GPU": func(h *host) { h.gpus[1].GetMemoryInfoFunc = returns(nvml.Memory{}, nvml.ERROR_GPU_IS_LOST) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, 2)
			trouble(h)
			began := time.Now()
			if fault := awaitBriefly(t, h.watch(t, quiet)); fault != nil {
				t.Error(fault)
			}
			if waits, took := len(h.set.WaitCalls()), time.Since(began); waits > 4*int(took.Milliseconds()) {
				t.Errorf("%d waits in %v: the loop spins", waits, took)
			}
		})
	}
}

func TestAnApplicationsXidsAreOnlyLogged(t *testing.T) {
	h, harmless := newHost(t, 1), []uint64{13, 31, 43, 45, 63, 68, 92, 94, 109}
	for _, number := range append(harmless, 48) {
		h.events <- xid(number, anyInstance)
	}
	var logged bytes.Buffer
	wantFault(t, h.watch(t, slog.New(slog.NewTextHandler(&logged, nil))), "Xid 48")
	for _, number := range harmless {
		if !strings.Contains(logged.String(), fmt.Sprintf("xid=%d\n", number)) {
			t.Errorf("Xid %d is not in the log:\n%s", number, &logged)
		}
	}
}

func TestOnlySupportedEventsAreAskedFor(t *testing.T) {
	h := newHost(t, 1)
	h.gpus[0].GetSupportedEventTypesFunc = returns[uint64](nvml.EventTypeXidCriticalError|nvml.EventTypeClock, nvml.SUCCESS)
	h.watch(t, quiet)
	if calls := h.gpus[0].RegisterEventsCalls(); len(calls) != 1 || calls[0].V != nvml.EventTypeXidCriticalError {
		t.Errorf("registered %+v", calls)
	}
}

func TestAMIGInstanceHasItsOwnMemoryAndFaults(t *testing.T) {
	h := newHost(t, 2)
	instance, board := h.gpus[0], h.gpus[1]
	instance.UUID, instance.MemoryInfo.Total = "MIG-1234", 500
	instance.GetPowerUsageFunc = returns[uint32](0, nvml.ERROR_INVALID_ARGUMENT)
	instance.GetGpuInstanceIdFunc = returns(3, nvml.SUCCESS)
	instance.GetDeviceHandleFromMigDeviceHandleFunc = returns[nvml.Device](board, nvml.SUCCESS)
	gpu, err := h.open(t).Watch("GPU-1234", quiet)
	if err != nil {
		t.Fatal(err)
	}
	if got := scrape(t, gpu); got["baton_gpu_memory_total_bytes"] != 500 || got["baton_gpu_power_watts"] != 312.5 {
		t.Errorf("metrics = %v", got)
	}
	if len(board.RegisterEventsCalls()) != 1 {
		t.Error("events were not asked of the whole GPU")
	}
	h.events <- xid(95, 4)
	h.events <- xid(48, 3)
	wantFault(t, gpu, "Xid 48")
}
