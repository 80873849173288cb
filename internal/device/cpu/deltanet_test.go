package cpu

import (
	"testing"

	"github.com/baton-serving/baton/internal/device/devicetest"
)

// The dtype decides only the size of a state's pieces, so one is enough.
func TestRecurrentContract(t *testing.T) {
	for _, set := range allKernels() {
		t.Run(set.name, func(t *testing.T) {
			// The comparison with the plain kernels shows batch invariance too.
			devicetest.RunRecurrent(t, openWith(t, set, 2), devicetest.Limits{DTypes: dtypes[:1], Tolerance: 2e-6, VariesWithBatch: true})
			devicetest.SameRecurrentBits(t, openWith(t, plainKernels(), 1), openWith(t, set, 3), dtypes)
		})
	}
}
