package nvml

import (
	"context"
	"errors"
	"maps"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func TestOpenOnThisHost(t *testing.T) {
	library, err := Open()
	if err != nil {
		if !errors.Is(err, ErrNotInstalled) && !strings.HasPrefix(err.Error(), "nvmlInit: ") {
			t.Errorf("Open = %v, want a missing library or a failed nvmlInit", err)
		}
		return
	}
	defer library.Close()
	if inventory, err := library.Inventory(); err != nil || inventory.DriverVersion == "" {
		t.Errorf("Inventory = %+v, %v", inventory, err)
	}
}

func TestOpenSaysWhyItFailed(t *testing.T) {
	if _, err := open(nvml.New(nvml.WithLibraryPath(filepath.Join(t.TempDir(), "absent.so")))); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("with no library: %v", err)
	}
	h := newHost(t, 1)
	h.InitFunc = func() nvml.Return { return nvml.ERROR_LIB_RM_VERSION_MISMATCH }
	if _, err := open(h.Server); !hasStatus(err, nvml.ERROR_LIB_RM_VERSION_MISMATCH) {
		t.Errorf("with a mismatched driver: %v", err)
	}
}

// The real dynamic linker ends this test's process if a call is not guarded.
func TestMissingSymbolsAreErrors(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("NVML exists only on Linux")
	}
	if installed, err := Open(); !errors.Is(err, ErrNotInstalled) {
		if err == nil {
			installed.Close()
		}
		t.Skip("the host's own NVML would supply the symbols")
	}
	path := filepath.Join(t.TempDir(), "sparse.so")
	if out, err := exec.Command("cc", "-shared", "-fPIC", "-o", path, "testdata/sparse_nvml.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	library, err := open(nvml.New(nvml.WithLibraryPath(path)))
	if err != nil {
		t.Fatal(err)
	}
	defer library.Close()
	if _, err := library.Inventory(); err == nil || err.Error() != "nvmlSystemGetDriverVersion: Function Not Found" {
		t.Errorf("Inventory = %v", err)
	}
	gpu, err := library.Watch("GPU-1", quiet)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]float64{"baton_gpu_memory_used_bytes": 400, "baton_gpu_memory_total_bytes": 1000}
	if got := scrape(t, gpu); !maps.Equal(got, want) {
		t.Errorf("metrics = %v, want %v", got, want)
	}
	if board := library.describe(0, gpu.board); board != (Board{MemoryBytes: 1000, UsedBytes: 400}) {
		t.Errorf("board = %+v", board)
	}
	end := library.linkEnd(0, gpu.board)
	if links := library.links([]linkEnd{end, end}); links[0] != (Link{}) {
		t.Errorf("links = %+v", links)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if fault := gpu.findFault(ctx); fault != nil {
		t.Errorf("fault = %v", fault)
	}
}

func TestNothingIsCalledAfterClose(t *testing.T) {
	h := newHost(t, 1)
	gpu := h.watch(t, quiet)
	gpu.library.Close()
	gpu.library.Close()
	h.LookupSymbolFunc = nil // the mock panics if it is called
	if got := scrape(t, gpu); len(got) != 0 {
		t.Errorf("metrics = %v", got)
	}
	if fault := awaitBriefly(t, gpu); fault != nil {
		t.Errorf("fault = %v", fault)
	}
	if _, err := gpu.library.Inventory(); !errors.Is(err, errClosed) {
		t.Errorf("Inventory = %v", err)
	}
	if calls := len(h.ShutdownCalls()); calls != 1 {
		t.Errorf("%d shutdowns", calls)
	}
}

func TestAHangInNVMLHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	h, release := newHost(t, 1), make(chan struct{})
	defer close(release)
	h.gpus[0].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { <-release; return nvml.Memory{}, nvml.ERROR_UNKNOWN }
	gpu := h.watch(t, quiet)
	if fault := awaitBriefly(t, gpu); fault != nil {
		t.Errorf("fault = %v", fault)
	}
	if got := scrape(t, gpu); len(got) != 0 {
		t.Errorf("metrics = %v", got)
	}
	gpu.library.Close()
	if len(h.ShutdownCalls()) != 0 {
		t.Error("NVML was unloaded under a call")
	}
}
