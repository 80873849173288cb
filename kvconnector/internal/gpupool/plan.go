package gpupool

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// Plan says which rank gives which bytes to which, over one link. Both ends work
// out the same routes, in the same order, from the two sizes.
//
// There is a route for each rank of the larger worker, and each has an equal share of
// every block, so no byte crosses the link twice. With more routes than heads, a route has a
// slice of one head. Importing ranks that hold replicas of it then exchange their slices.
type Plan struct {
	*Pools
	Routes    []Route
	PeerRanks int
	// heads has an entry for each group.
	heads []kvconnector.Heads
}

// Route joins a rank of this worker and one of the peer.
type Route struct {
	own, peer end
	// bytes is, for each group, how much of each set of heads goes this way.
	bytes []int
}

// end is one end of a route.
type end struct {
	rank, ranks int
	// offsets says, for each group, where the route's bytes begin in the rank's part of a set.
	offsets []int
}

// Rank is the route's rank in this worker.
func (r Route) Rank() int { return r.own.rank }

// PeerRank is the route's rank in the peer.
func (r Route) PeerRank() int { return r.peer.rank }

// Plan plans for either direction of a link to a peer, whose hello gave peerRanks.
func (p *Pools) Plan(peerRanks int) (*Plan, error) {
	plan := &Plan{Pools: p, PeerRanks: max(peerRanks, 1), heads: p.heads}
	routes := max(len(p.Ranks), plan.PeerRanks)
	switch {
	case peerRanks != 0 && !slices.Contains(device.RankCounts, peerRanks):
		return nil, fmt.Errorf("the peer claims to have %d ranks", peerRanks)
	case routes == 1:
		// Either end may not know its heads, so each block goes as one.
		plan.heads = slices.Repeat([]kvconnector.Heads{{Sets: 1, Count: 1, Bytes: p.format.BlockBytes}}, p.groups())
	case peerRanks == 0 || p.heads == nil:
		return nil, errors.New("one worker has several ranks, and the other cannot address KV by head, as releases before tensor parallelism cannot")
	}
	for _, heads := range plan.heads {
		if routes > 1 && (max(heads.Count, routes)%min(heads.Count, routes) != 0 || heads.Count*heads.Bytes < routes*cuda.CopyUnit) {
			return nil, fmt.Errorf("%d ranks cannot share %d KV heads of %d bytes", routes, heads.Count, heads.Bytes)
		}
	}
	for index := range routes {
		plan.Routes = append(plan.Routes, plan.route(index, routes))
	}
	return plan, nil
}

func (p *Plan) route(index, routes int) Route {
	endOf := func(ranks int) end { return end{rank: index * ranks / routes, ranks: ranks} }
	r := Route{own: endOf(len(p.Ranks)), peer: endOf(p.PeerRanks)}
	for _, heads := range p.heads {
		wanted, shares := endOf(routes).held(heads), max(routes/heads.Count, 1)
		cut := func(share int) int { return wanted.First + wanted.Count/cuda.CopyUnit*share/shares*cuda.CopyUnit }
		first := cut(index % shares)
		r.bytes = append(r.bytes, cut(index%shares+1)-first)
		r.own.offsets = append(r.own.offsets, first-r.own.held(heads).First)
		r.peer.offsets = append(r.peer.offsets, first-r.peer.held(heads).First)
	}
	return r
}

// held returns the bytes of a whole set that the end's rank holds.
func (e end) held(heads kvconnector.Heads) device.Run {
	own := device.HeadsOf(heads.Count, e.rank, e.ranks)
	return device.Run{First: own.First * heads.Bytes, Count: own.Count * heads.Bytes}
}

// blockBytesOf is the least that a block takes in the pools of a worker with so many ranks.
func (p *Plan) blockBytesOf(ranks int) (bytes int) {
	for _, heads := range p.heads {
		bytes = max(bytes, heads.Sets*end{ranks: ranks}.held(heads).Count)
	}
	return bytes
}

// CheckPeerPool refuses a peer's pool unless all that a route can read of it lies within its size.
func (p *Plan) CheckPeerPool(s Shape, size int64) error {
	if s.BlockBytes < p.blockBytesOf(p.PeerRanks) || s.BlockBytes%cuda.CopyUnit != 0 || s.LayerStride < 1 || s.LayerStride%cuda.CopyUnit != 0 ||
		s.LayerStride > size/int64(p.depth()) || int64(s.Blocks) > s.LayerStride/int64(s.BlockBytes) {
		return errors.New("prefill's pool is not of the shape that it claims")
	}
	return nil
}

// Bytes is the size of a route's part of a chunk.
func (p *Plan) Bytes(r Route, chunk handoff.Chunk) int {
	group := p.layers[chunk.Layer].Group
	return chunk.Bytes(p.heads[group].Sets * r.bytes[group])
}

// MaxChunkBytes is the size of the largest chunk of which each rank's parts fit in room.
func (p *Plan) MaxChunkBytes(room int) int {
	if shared := int(p.sharedBytes()); shared > 0 {
		room = min(room, shared)
	}
	return room / p.maxBytesOfBlock() * p.format.BlockBytes
}

// maxBytesOfBlock is the most that the routes of one rank carry of one block of one layer.
func (p *Plan) maxBytesOfBlock() (most int) {
	for group, heads := range p.heads {
		byRank := make([]int, len(p.Ranks))
		for _, r := range p.Routes {
			byRank[r.Rank()] += heads.Sets * r.bytes[group]
		}
		most = max(most, slices.Max(byRank))
	}
	return most
}
