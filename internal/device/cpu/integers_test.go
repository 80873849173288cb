package cpu

import (
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/devicetest"
)

var madeAtLoad = map[string]device.Quantization{"int8": device.Int8, "int4": device.BlockInt4}

func TestIntegerContract(t *testing.T) {
	for name, format := range madeAtLoad {
		for _, set := range allKernels() {
			t.Run(name+"/"+set.name, func(t *testing.T) { devicetest.RunMadeAtLoad(t, openWith(t, set, 2), format) })
		}
	}
}

func TestIntegersGiveThePlainBitsWithAnyKernelsAndThreads(t *testing.T) {
	for name, format := range madeAtLoad {
		plain := devicetest.Quantizing(openWith(t, plainKernels(), 1), format)
		for _, set := range append(fastKernels(), wideKernels()) {
			t.Run(name+"/"+set.name, func(t *testing.T) {
				devicetest.SameBits(t, plain, devicetest.Quantizing(openWith(t, set, 3), format), dtypes)
			})
		}
	}
}
