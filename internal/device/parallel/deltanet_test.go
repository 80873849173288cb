package parallel_test

import (
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/devicetest"
	"github.com/baton-serving/baton/internal/device/parallel"
)

func TestRanksShareRecurrentLayers(t *testing.T) {
	group, err := cpu.OpenGroup(cpu.Options{Threads: 2}, 2)
	if err != nil {
		t.Fatal(err)
	}
	dev, dtypes := must[device.Device](t)(parallel.New(group), nil), []device.DType{device.BFloat16}
	devicetest.RunRecurrent(t, dev, devicetest.Limits{DTypes: dtypes, Tolerance: 2e-6, VariesWithBatch: true})
	devicetest.SameRecurrentBits(t, must[device.Device](t)(cpu.Open(cpu.Options{Threads: 1})), dev, dtypes)
}
