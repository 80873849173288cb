package parallel_test

import (
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

func TestRanksExchangeNothingInLatentAttention(t *testing.T) {
	const heads, latent = 2, 12
	f := newFixture(t)
	kv := must[device.KVCache](t)(f.device.NewKVCache(device.KVShape{
		Layers: []device.KVLayer{{Heads: 1, HeadSize: width / heads, Latent: latent}}, Blocks: 1, BlockSize: 16, DType: device.BFloat16,
	}))
	matrix := func(shape device.MatrixShape) device.Matrix {
		shape.DType = device.BFloat16
		return must[device.Matrix](t)(f.device.NewMatrix(shape))
	}
	toQueries := matrix(device.MatrixShape{Rows: width, Columns: width, Split: device.Split{Kind: device.ByHeads, HeadSize: width / heads}})
	toKey := matrix(device.MatrixShape{Rows: width / heads, Columns: width, Split: device.Split{Kind: device.Replicated}})
	ofHeads := matrix(device.MatrixShape{Experts: heads, Rows: latent, Columns: latent, Split: device.Split{Kind: device.ByExperts}})
	buffer := func(width int) device.Buffer { return must[device.Buffer](t)(f.device.NewBuffer(1, width)) }
	key, sums, attention := buffer(width/heads), buffer(heads*latent), device.Attention{Scale: 1}

	f.Begin(kv, []device.Sequence{{Tokens: []int32{0}, Blocks: []device.BlockID{0}}})
	f.Linear(key, f.a, device.Linear{Weight: toKey})
	f.Linear(f.b, f.a, device.Linear{Weight: toQueries})
	f.group.events = nil
	f.LinearHeads(f.c, f.b, device.HeadLinear{Weight: ofHeads, Kept: width/heads - latent})
	f.StoreLatent(f.c, key, attention)
	f.Attend(sums, f.c, attention)
	f.LinearHeads(buffer(heads*latent), sums, device.HeadLinear{Weight: ofHeads})
	if events := f.group.events; len(events) > 0 {
		t.Errorf("the ranks did this: %v", events)
	}
	if err := f.Sync(); err != nil {
		t.Error(err)
	}
}
