package driver_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/nvidia/driver/gputest"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

var oneThread = driver.LaunchConfig{Grid: driver.Dim{X: 1}, Block: driver.Dim{X: 1}}

func TestAKernelRunsOverItsGrid(t *testing.T) {
	gpu := gputest.Open(t, 0)
	values := gpu.Upload(make([]byte, 4*7))
	config := driver.LaunchConfig{Grid: driver.Dim{X: 2}, Block: driver.Dim{X: 3}}
	gputest.OK(t, gpu.Stream.Launch(gpu.AddKernel(), config, driver.ArgOf(&values), driver.ArgOf(new(float32(-2)))))
	gpu.Expect(values, append(bytes.Repeat([]byte{0, 0, 0, 0xc0}, 6), 0, 0, 0, 0))
}

func TestArgumentsMustMatchThePTX(t *testing.T) {
	gpu := gputest.Open(t, 0)
	add, values := gpu.AddKernel(), driver.ArgOf(new(gpu.Alloc(4)))
	for want, args := range map[string][]driver.Arg{
		"takes 2 arguments, not 1":        {values},
		"takes 2 arguments, not 3":        {values, driver.ArgOf(new(int32(1))), driver.ArgOf(new(int32(1)))},
		"argument 1 takes 4 bytes, not 8": {values, driver.ArgOf(new(int64(1)))},
	} {
		if err := gpu.Stream.Launch(add, oneThread, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALaunchDoesNotAllocate(t *testing.T) {
	gpu := gputest.Open(t, 0)
	add, values := gpu.AddKernel(), gpu.Alloc(4)
	var err error
	allocations := testing.AllocsPerRun(100, func() {
		addend := uint32(1)
		err = gpu.Stream.Launch(add, oneThread, driver.ArgOf(&values), driver.ArgOf(&addend))
	})
	if gputest.OK(t, err); allocations > 0 {
		t.Errorf("%v allocations in a launch", allocations)
	}
}

func TestLaunchesBeyondTheLimitsAreRefused(t *testing.T) {
	gpu := gputest.Open(t, 0)
	add, values, one := gpu.AddKernel(), gpu.Alloc(4096), driver.Dim{X: 1}
	for name, config := range map[string]driver.LaunchConfig{
		"no blocks":         {Block: one},
		"negative grid":     {Grid: driver.Dim{X: -1}, Block: one},
		"tall grid":         {Grid: driver.Dim{X: 1, Y: 65536}, Block: one},
		"wide block":        {Grid: one, Block: driver.Dim{X: 1025}},
		"over launch bound": {Grid: one, Block: driver.Dim{X: 32, Y: 17}},
		"over 48 KiB":       {Grid: one, Block: one, SharedBytes: 48<<10 + 1},
	} {
		if gpu.Stream.Launch(add, config, driver.ArgOf(&values), driver.ArgOf(new(uint32(1)))) == nil {
			t.Errorf("%s: launched", name)
		}
	}
}

func TestAKernelOptsInToMoreSharedMemory(t *testing.T) {
	gpu := gputest.Open(t, 0)
	add, limit := gpu.AddKernel(), gpu.Context.Device().SharedPerBlockOptIn
	gputest.Fails(t, add.AllowSharedBytes(limit+1), driver.ErrInvalidValue)
	config := oneThread
	config.SharedBytes = limit
	gputest.OK(t, add.AllowSharedBytes(limit), gpu.Stream.Launch(add, config, driver.ArgOf(new(gpu.Alloc(4))), driver.ArgOf(new(uint32(1)))))
	if attributes, err := add.Attributes(); attributes.MaxThreadsPerBlock != 512 || attributes.StaticSharedBytes != 0 {
		t.Errorf("attributes %+v: %v", attributes, err)
	}
}

func TestModuleErrorsCarryTheirCause(t *testing.T) {
	gpu := gputest.Open(t, 0)
	_, err := gpu.Context.LoadModule(strings.Replace(standin.AddPTX, ".version 7.0", ".version 19.0", 1))
	gputest.Fails(t, err, driver.ErrDriverTooOld)

	_, err = gpu.Context.LoadModule(strings.Replace(standin.AddPTX, ".target sm_80", "", 1))
	if err == nil || !strings.Contains(err.Error(), "ptxas") || strings.Contains(err.Error(), "\n") {
		t.Errorf("want the compiler's log on one line, got %q", err)
	}

	renamed := gputest.Keep(gpu.Context.LoadModule(strings.ReplaceAll(standin.AddPTX, "standin_add", "other")))(t)
	_, err = renamed.Function("standin_add")
	gputest.Fails(t, err, driver.ErrNotFound)
}
