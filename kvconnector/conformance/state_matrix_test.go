//go:build state

package conformance_test

import (
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/kvconnector"
)

func TestStateBetweenEveryPairOfSizes(t *testing.T) {
	latentAndState.test(t, everyCarrier, testedSizes(), testedSizes())
}

// The state has the heads of Qwen3.5-27B, and with 60 layers 196 MB, which is many times what a link has in flight.
func TestStateOfARealSizeTravelsWithAPromptOfOneToken(t *testing.T) {
	t.Parallel()
	large := device.KVShape{
		Layers: slices.Concat(device.FullLayers(20, 4, 256), slices.Repeat([]device.KVLayer{{Heads: 16, State: 51072}}, 60)),
		Blocks: 256, BlockSize: 16, DType: device.BFloat16,
	}
	p := variants["zmq/cpu+key"].pair(t, func(from, to *Settings) { from.Shape, to.Shape, from.SendType = large, large, kvconnector.Get })
	c := p.call(1)
	c.First = 1
	p.from.do("Export Fill Offer Computed", c)
	p.to.do("Import Want", c)
	if moved := p.expectDelivered(c).Bytes; moved < large.StateBytes() || moved > large.StateBytes()*101/100 {
		t.Errorf("%d bytes moved for a state of %d", moved, large.StateBytes())
	}
}
