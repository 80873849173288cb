package cpu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
)

var dtypes = []device.DType{device.BFloat16, device.Float16, device.Float32}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func allKernels() []kernelSet { return append(fastKernels(), wideKernels(), plainKernels()) }

func openWith(t *testing.T, set kernelSet, threads int) device.Device {
	t.Helper()
	dev, err := open(set, threads)
	check(t, err)
	t.Cleanup(func() { check(t, dev.Close()) })
	return dev
}

func TestContract(t *testing.T) {
	for _, set := range allKernels() {
		t.Run(set.name, func(t *testing.T) {
			devicetest.Run(t, openWith(t, set, 2), devicetest.Limits{DTypes: dtypes, Tolerance: 2e-6})
		})
	}
}

func TestEveryKernelSetGivesThePlainBits(t *testing.T) {
	for _, set := range append(fastKernels(), wideKernels()) {
		t.Run(set.name, func(t *testing.T) {
			check(t, checkAgainstPlain(set))
			devicetest.SameBits(t, openWith(t, plainKernels(), 1), openWith(t, set, 1), dtypes)
		})
	}
}

func TestThreadsChangeNoBit(t *testing.T) {
	best := allKernels()[0]
	for _, threads := range []int{2, 3, 16} {
		t.Run(fmt.Sprint(threads), func(t *testing.T) {
			devicetest.SameBits(t, openWith(t, best, 1), openWith(t, best, threads), dtypes)
		})
	}
}

func TestQueuesShareADevice(t *testing.T) {
	dev := openWith(t, allKernels()[0], 3)
	var users sync.WaitGroup
	for i := range 3 {
		users.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) { devicetest.SameBits(t, dev, dev, dtypes) })
		})
	}
	users.Wait()
}

func TestIdleThreadsSleep(t *testing.T) {
	processorTime := func() time.Duration {
		var usage unix.Rusage
		check(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	const idle = 300 * time.Millisecond
	openWith(t, plainKernels(), 4)
	before := processorTime()
	time.Sleep(idle)
	if used := processorTime() - before; used > idle/6 {
		t.Errorf("an idle device used %v of processor time in %v", used, idle)
	}
}

func TestFaultyKernelsAreLoggedAndPassedOver(t *testing.T) {
	var logged bytes.Buffer
	log := slog.New(slog.NewTextHandler(&logged, nil))
	candidates := []kernelSet{{name: "faulty"}, {name: "sound"}}
	failFaulty := func(set kernelSet) error {
		if set.name == "faulty" {
			return errors.New("output 3 differs")
		}
		return nil
	}
	if got := chooseKernels(candidates, failFaulty, log); got.name != "sound" {
		t.Errorf("chose %s, want the next best", got.name)
	}
	if got := chooseKernels(candidates[:1], failFaulty, log); got.name != "plain" {
		t.Errorf("chose %s, want plain", got.name)
	}
	if !strings.Contains(logged.String(), `kernels=faulty err="output 3 differs"`) {
		t.Errorf("the log does not name the fault: %s", &logged)
	}
}

func TestOpen(t *testing.T) {
	dev, err := Open(Options{Threads: 2})
	check(t, err)
	want := append(fastKernels(), plainKernels())[0].name + ", 2 threads"
	if info := dev.Info(); info.Name != "cpu" || info.Description != want {
		t.Errorf("got %+v, want cpu with %s", info, want)
	}
	check(t, dev.Close())
	check(t, dev.Close())
	if _, err := Open(Options{Threads: -1}); err == nil {
		t.Error("a negative thread count was accepted")
	}
}

func TestAClosedCacheRefusesCopies(t *testing.T) {
	kv, err := openWith(t, plainKernels(), 1).NewKVCache(device.KVShape{
		Layers: device.FullLayers(1, 1, 8), Blocks: 1, BlockSize: 8, DType: device.Float16,
	})
	check(t, err)
	check(t, kv.Close())
	if err := kv.ReadBlocks(0, []device.BlockID{0}, 8, make([]byte, kv.Layout().PageBytes)); !errors.Is(err, errCacheClosed) {
		t.Errorf("got %v, want %v", err, errCacheClosed)
	}
}

func TestArm64ComputesWithNEON(t *testing.T) {
	if got := allKernels()[0].name; strings.HasPrefix(got, "neon") != (runtime.GOARCH == "arm64") {
		t.Errorf("the best kernels on %s are %s", runtime.GOARCH, got)
	}
}

func TestFloat32WeightsAreKeptOnRequest(t *testing.T) {
	const weight = 1 + 1.0/4096
	dev := openWith(t, allKernels()[0], 1)
	p := &probe{device: dev}
	kv, err := dev.NewKVCache(device.KVShape{Layers: device.FullLayers(1, 1, 2), Blocks: 1, BlockSize: 8, DType: device.BFloat16})
	p.keep(kv, err)
	q, err := dev.NewQueue()
	p.keep(q, err)
	in, out, got := p.buffer(1, 1), p.buffer(1, 1), make([]float32, 1)
	for keep, want := range map[bool]float32{false: 1, true: weight} {
		m, err := dev.NewMatrix(device.MatrixShape{Rows: 1, Columns: 1, DType: device.BFloat16, KeepFloat32: keep})
		p.keep(m, err)
		check(t, p.err)
		check(t, m.WriteRows(0, binary.LittleEndian.AppendUint32(nil, math.Float32bits(weight)), device.Float32))
		q.Begin(kv, []device.Sequence{{Tokens: []int32{0}, Blocks: []device.BlockID{0}}})
		q.Write(in, []float32{1})
		q.Linear(out, in, device.Linear{Weight: m})
		if err := q.Read(got, out); err != nil || got[0] != want {
			t.Errorf("with KeepFloat32 %v, got %v and the error %v", keep, got[0], err)
		}
	}
	check(t, p.close())
}
