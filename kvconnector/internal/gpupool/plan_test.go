package gpupool

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// twoRanks has two layers of four blocks, and each rank holds one of two heads.
func twoRanks() kvconnector.Config {
	return kvconnector.Config{
		Format: kvconnector.Format{Layers: 2, BlockSize: 16, BlockBytes: 512},
		GPUShards: &kvconnector.GPUShards{
			Pools: slices.Repeat([]kvconnector.GPUPool{{Blocks: 4, LayerStride: 1024}}, 2), BlockBytes: 256,
			Heads: []kvconnector.Heads{{Sets: 1, Count: 2, Bytes: 256}},
		},
	}
}

func TestShardsThatCannotBeAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*kvconnector.GPUShards){
		"in 3 GPU pools":            func(s *kvconnector.GPUShards) { s.Pools = append(s.Pools, s.Pools[0]) },
		"differ in shape":           func(s *kvconnector.GPUShards) { s.Pools[1].Blocks++ },
		"the heads of 2 groups":     func(s *kvconnector.GPUShards) { s.Heads = append(s.Heads, s.Heads[0]) },
		"cannot have the heads":     func(s *kvconnector.GPUShards) { s.Heads[0].Sets = 2 },
		"do not fit its blocks":     func(s *kvconnector.GPUShards) { s.BlockBytes = 128 },
		"cannot address KV by head": func(s *kvconnector.GPUShards) { s.Heads = nil },
		"cannot share 3 KV heads":   func(s *kvconnector.GPUShards) { s.Heads[0] = kvconnector.Heads{Sets: 1, Count: 3, Bytes: 64} },
	} {
		cfg := twoRanks()
		spoil(cfg.GPUShards)
		if _, err := describe(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPeerCannotMakeARankReadOutsideItsPool(t *testing.T) {
	pools, err := describe(twoRanks())
	if err != nil {
		t.Fatal(err)
	}
	for _, ranks := range []int{-1, 3, 16} {
		if _, err := pools.Plan(ranks); err == nil {
			t.Errorf("a peer of %d ranks was accepted", ranks)
		}
	}
	plan, err := pools.Plan(1)
	if err != nil {
		t.Fatal(err)
	}
	const mapped = 4096
	for shape, fits := range map[Shape]bool{
		{Blocks: 4, BlockBytes: 512, LayerStride: 2048}:  true,
		{Blocks: 5, BlockBytes: 512, LayerStride: 2048}:  false,
		{Blocks: 4, BlockBytes: 512, LayerStride: 2064}:  false,
		{Blocks: 4, BlockBytes: 512, LayerStride: -2048}: false,
		{Blocks: 8, BlockBytes: 256, LayerStride: 2048}:  false,
	} {
		if err := plan.CheckPeerPool(shape, mapped); (err == nil) != fits {
			t.Errorf("%+v in %d bytes gave %v", shape, mapped, err)
		}
	}
}

// The routes' bytes are what CUDA IPC reads from the peer, and what NCCL is given to send.
func TestEachByteCrossesTheLinkOnce(t *testing.T) {
	const latentBytes = 16 * 576 * 2
	for _, heads := range []kvconnector.Heads{{Sets: 1, Count: 1, Bytes: latentBytes}, {Sets: 1, Count: 2, Bytes: 48 * 16}, {Sets: 1, Count: 8, Bytes: 64}} {
		for _, ranks := range device.RankCounts {
			blockBytes := heads.Count * heads.Bytes
			pools, err := describe(kvconnector.Config{
				Format:    kvconnector.Format{Layers: 1, BlockSize: 16, BlockBytes: blockBytes},
				GPUShards: &kvconnector.GPUShards{Pools: make([]kvconnector.GPUPool, ranks), BlockBytes: blockBytes, Heads: []kvconnector.Heads{heads}},
			})
			if err != nil {
				t.Fatal(err)
			}
			for _, peerRanks := range device.RankCounts {
				plan, err := pools.Plan(peerRanks)
				if err != nil {
					t.Fatal(err)
				}
				next := 0
				for _, route := range plan.Routes {
					if first := route.peer.held(heads).First + route.peer.offsets[0]; first != next {
						t.Errorf("%+v, %d and %d ranks: a route starts at byte %d, want %d", heads, ranks, peerRanks, first, next)
					}
					next += plan.Bytes(route, handoff.Chunk{Layers: 1, Count: 1})
				}
				if next != blockBytes {
					t.Errorf("%+v, %d and %d ranks: the routes carry %d bytes of a block of %d", heads, ranks, peerRanks, next, blockBytes)
				}
			}
		}
	}
}
