// Package gpushards describes a KV cache to a connector: its groups, and its pools on one GPU or several.
package gpushards

import (
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/parallel"
	"github.com/baton-serving/baton/kvconnector"
)

// Of returns nil for a cache in host memory.
func Of(cache device.KVCache) *kvconnector.GPUShards {
	shards := &kvconnector.GPUShards{Heads: HeadsOf(cache.Layout())}
	for _, own := range parallel.RankCaches(cache) {
		onGPU, ok := own.(device.GPUKVCache)
		if !ok {
			return nil
		}
		shards.Pools, shards.BlockBytes = append(shards.Pools, kvconnector.GPUPool(onGPU.Pool())), own.Layout().PageBytes
	}
	return shards
}

// HeadsOf describes the fullest page of each group of a whole layout.
func HeadsOf(whole *device.KVLayout) []kvconnector.Heads {
	heads := make([]kvconnector.Heads, len(whole.Groups))
	for i, page := range whole.Pages {
		if whole.HoldsState(i) {
			return append(heads, kvconnector.Heads{Sets: 1, Count: whole.State.Heads, Bytes: whole.State.PieceBytes})
		}
		layer := whole.Groups[page.Group].KVLayer
		heads[page.Group] = kvconnector.Heads{
			Sets: max(heads[page.Group].Sets, page.Heads/layer.Heads), Count: layer.Heads, Bytes: whole.LayerBytes(layer) / layer.Heads,
		}
	}
	return heads
}

// GroupsOf describes the groups of a whole layout, with its recurrent state last.
func GroupsOf(whole *device.KVLayout) []kvconnector.Group {
	var groups []kvconnector.Group
	for _, group := range whole.Groups {
		groups = append(groups, kvconnector.Group{Layers: group.Pages, Window: group.Window})
	}
	if whole.State.Blocks > 0 {
		groups = append(groups, kvconnector.Group{Layers: whole.State.Pages, Blocks: whole.State.Blocks})
	}
	return groups
}
