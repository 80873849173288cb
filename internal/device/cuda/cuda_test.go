package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

var (
	_ device.GPU        = (*gpu)(nil)
	_ device.GPUKVCache = (*kvCache)(nil)
	_ device.AsyncQueue = (*queue)(nil)
)

func TestContract(t *testing.T) {
	for name, opts := range modes {
		t.Run(name, func(t *testing.T) {
			g := openGPU(t, opts)
			for dtype, tolerance := range tolerances {
				devicetest.Run(t, g, devicetest.Limits{DTypes: []device.DType{dtype}, Tolerance: tolerance, VariesWithBatch: !opts.BatchInvariant})
			}
		})
	}
}

func TestInfoTellsModesApart(t *testing.T) {
	fast, invariant := openGPU(t, Options{}), openGPU(t, Options{BatchInvariant: true})
	class := fmt.Sprintf("sm_%d%d", fast.hardware.Major, fast.hardware.Minor)
	if info := fast.Info(); info.Name != "cuda" || !strings.Contains(info.Numerics, class) || info.Numerics == invariant.Info().Numerics {
		t.Errorf("got %+v, and %+v when invariant", info, invariant.Info())
	}
	if !strings.HasPrefix(fast.UUID(), "GPU-") {
		t.Errorf("the UUID is %q", fast.UUID())
	}
}

func TestMemoryCountsAllocations(t *testing.T) {
	g := openGPU(t, Options{})
	_, _, before, err := g.Memory()
	check(t, err)
	buffer := keep[device.Buffer](t)(g.NewBuffer(1000, 1000))
	free, total, after, err := g.Memory()
	check(t, err)
	if after-before != buffer.Bytes() || free+after > total {
		t.Errorf("a buffer of %d bytes took ours from %d to %d, with %d free of %d", buffer.Bytes(), before, after, free, total)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	g := openGPU(t, Options{})
	_, err := g.NewMatrix(device.MatrixShape{Rows: 1, Columns: 1, DType: device.Float32})
	wantError(t, err, "GPUs run bfloat16 and float16, not float32")
	_, err = g.NewMatrix(device.MatrixShape{Rows: 1 << 20, Columns: 1 << 20, DType: device.Float16})
	wantError(t, err, "needs 2048.0 GiB, but GPU 0 has ")
	_, err = g.NewKVCache(device.KVShape{Layers: device.FullLayers(1, 1, 576), Blocks: 1, BlockSize: 16, DType: device.Float16})
	wantError(t, err, "heads of up to 512 elements, not 576")
	_, err = g.NewKVCache(device.KVShape{Layers: []device.KVLayer{{Heads: 1, HeadSize: 640, Latent: 512}}, Blocks: 1, BlockSize: 16, DType: device.Float16})
	wantError(t, err, "latents of up to 512 elements, and 576 with the rotated key, not 512 and 640")
	_, err = Open(Options{Ordinal: 99})
	wantError(t, err, "99")
}

// The driver reads its settings once, so each host is a child process.
func TestUnfitHostsAreRefused(t *testing.T) {
	const wantVariable = "BATON_TEST_WANT_REFUSAL"
	if want := os.Getenv(wantVariable); want != "" {
		_, err := Open(Options{})
		wantError(t, err, want)
		return
	}
	hosts := map[string]string{"BATON_LIBCUDA=" + t.TempDir() + "/libcuda.so.1": "no NVIDIA driver"}
	if standin.Use(t); !standin.Real() {
		hosts["STANDIN_DRIVER_VERSION=11080"] = "too old"
		hosts["STANDIN_COMPUTE_CAPABILITY=75"] = "compute capability 7.5, and Baton needs 8.0"
		hosts["STANDIN_MEMORY_MIB=1"] = "free of 1.0 MiB"
	}
	for setting, want := range hosts {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), setting, wantVariable+"="+want, "GORACE=atexit_sleep_ms=0")
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("with %s: %v\n%s", setting, err, output)
		}
	}
}
