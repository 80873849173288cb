package worker

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

const mib = 1 << 20

func TestGPUPoolIsWhatTheWorkersShareLeaves(t *testing.T) {
	for name, test := range map[string]struct {
		free, buffer int64
		connector    string
		want         int64
	}{
		"half of 80 GiB, less the model and the driver": {63 * gib, 0, "zmq", 23 * gib},
		"the same once a neighbour has taken its half":  {24 * gib, 0, "zmq", 23 * gib},
		"less room for NCCL":                            {63 * gib, 5e9, Auto, 23*gib - 768*mib},
		"which kv_buffer_size bounds":                   {63 * gib, 16 * mib, "nccl", 23*gib - 528*mib},
		"and never more than is free":                   {10 * gib, 0, "zmq", 10*gib - 512*mib},
	} {
		cfg := Config{
			Role: discovery.Decode, Engine: EngineConfig{GPUMemoryUtilization: 0.5},
			Transfer: TransferConfig{Connector: test.connector, BufferBytes: test.buffer},
		}
		share, room := gpuMemory{free: test.free, total: 80 * gib, ours: 16 * gib}.budget(cfg)
		if got := min(share, room); got != test.want {
			t.Errorf("%s: %d MiB, want %d", name, got/mib, test.want/mib)
		}
	}
}

// hauntedGPU has a dead worker's pool on it until a given time.
type hauntedGPU struct {
	device.GPU
	until time.Time
}

func (g hauntedGPU) Memory() (free, total, ours int64, err error) {
	if time.Now().Before(g.until) {
		return 7 * gib, 80 * gib, 16 * gib, nil
	}
	return 63 * gib, 80 * gib, 16 * gib, nil
}

func TestARestartedWorkerWaitsForItsOldPoolButNotForEver(t *testing.T) {
	cfg := Config{Engine: EngineConfig{GPUMemoryUtilization: 0.9}, Log: slog.New(slog.DiscardHandler)}
	for held, want := range map[time.Duration]int64{11 * time.Second: 63 * gib, time.Hour: 7 * gib} {
		synctest.Test(t, func(t *testing.T) {
			if m, err := awaitRoom(t.Context(), hauntedGPU{until: time.Now().Add(held)}, cfg, 0); err != nil || m.free != want {
				t.Errorf("with memory held for %v, the pool was sized from %d GiB (%v)", held, m.free/gib, err)
			}
		})
	}
}

func TestTheDefaultHostPoolFitsTheRAMThatIsLeft(t *testing.T) {
	for room, want := range map[int64]int64{64 << 30: hostPoolBytes, 1280 << 20: 512 << 20, 960 << 20: 240 << 20} {
		if got := hostPoolWithin(hostPoolBytes, room); got != want {
			t.Errorf("%d bytes of room give a pool of %d, want %d", room, got, want)
		}
	}
}

func TestLongRopeServesItsOriginalLengthUnlessAskedForMore(t *testing.T) {
	config, err := model.ReadConfig("../model/testdata/phi3-long")
	if err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[int]int{0: 32, 20: 20, 100: 100, 500: 160} {
		if got := chooseModelLen(config, asked, slog.New(slog.DiscardHandler)); got != want {
			t.Errorf("--max-model-len %d gave %d, want %d", asked, got, want)
		}
	}
}

type emptyGPU struct {
	device.GPU
	uuid  string
	bytes int64
}

func (g emptyGPU) UUID() string { return g.uuid }

func (g emptyGPU) Memory() (free, total, ours int64, err error) { return g.bytes, g.bytes, 0, nil }

func TestEveryRanksPoolIsWhatTheSmallestShareAllows(t *testing.T) {
	cfg := Config{Engine: EngineConfig{GPUMemoryUtilization: 0.5}, Transfer: TransferConfig{Connector: "zmq"}}
	large, small := emptyGPU{uuid: "a", bytes: 80 * gib}, emptyGPU{uuid: "b", bytes: 48 * gib}
	for want, gpus := range map[int64][]device.GPU{39 * gib: {large}, 23 * gib: {large, small}, 19 * gib: {large, large}} {
		if got, err := (&loaded{gpus: gpus}).gpuPoolBytes(t.Context(), cfg, 0, mib); err != nil || got != want {
			t.Errorf("%v: pools of %d MiB (%v), want %d", gpus, got/mib, err, want/mib)
		}
	}
}
