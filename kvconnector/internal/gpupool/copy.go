package gpupool

import (
	"errors"
	"sync"

	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// Pack describes each route's part of a chunk, where the parts of a rank lie end to end from its start.
func (p *Plan) Pack(chunk handoff.Chunk, start func(rank int) driver.Pointer) (parts []cuda.Region) {
	group, used := p.layers[chunk.Layer].Group, make([]int64, len(p.Ranks))
	for _, r := range p.Routes {
		blockBytes := p.heads[group].Sets * r.bytes[group]
		parts = append(parts, cuda.Region{
			Base:        uint64(start(r.Rank()).Add(used[r.Rank()])),
			LayerStride: int64(chunk.Count * blockBytes), BlockStride: blockBytes, RunStride: r.bytes[group],
		})
		used[r.Rank()] += int64(p.Bytes(r, chunk))
	}
	return parts
}

// InPeerPool describes a route's part of a chunk's layers in the pool of the route's peer.
func (p *Plan) InPeerPool(r Route, chunk handoff.Chunk, base driver.Pointer, shape Shape) cuda.Region {
	return p.inPool(r.peer, chunk, base, shape)
}

func (p *Plan) inPool(e end, chunk handoff.Chunk, base driver.Pointer, shape Shape) cuda.Region {
	layer := p.layers[chunk.Layer]
	return cuda.Region{
		Base:        uint64(base.Add(int64(layer.Index)*shape.LayerStride + int64(e.offsets[layer.Group]))),
		LayerStride: shape.LayerStride, BlockStride: shape.BlockBytes, RunStride: e.held(p.heads[layer.Group]).Count,
	}
}

// move starts a route's move at one end in this worker. It numbers the bytes by where they would lie
// in a chunk with all heads. Each end derives that from the part of its own pool that it
// reads or writes. So the two checksums differ if bytes land in another head.
func (p *Plan) move(r Route, e end, chunk handoff.Chunk) cuda.Move {
	group := p.layers[chunk.Layer].Group
	heads := p.heads[group]
	return cuda.Move{Runs: heads.Sets, RunBytes: r.bytes[group], Places: cuda.Region{
		Base:        uint64(e.held(heads).First + e.offsets[group]),
		LayerStride: int64(chunk.Count * p.format.BlockBytes), BlockStride: p.format.BlockBytes, RunStride: heads.Count * heads.Bytes,
	}}
}

func (p *Plan) inOwnPool(e end, chunk handoff.Chunk) cuda.Region {
	return p.inPool(e, chunk, p.Ranks[e.rank].Base, p.Shape)
}

// Read copies a chunk from the blocks ids to a region for each route, and returns its
// checksum. With no regions it only sums.
func (p *Plan) Read(chunk handoff.Chunk, ids []int32, to []cuda.Region) (uint64, error) {
	moves := make([][]cuda.Move, len(p.Ranks))
	for i, r := range p.Routes {
		move := p.move(r, r.own, chunk)
		move.From = p.inOwnPool(r.own, chunk)
		if to != nil {
			move.To = to[i]
		}
		moves[r.Rank()] = append(moves[r.Rank()], move)
	}
	return p.copy(chunk, cuda.Blocks{From: ids}, moves)
}

// Write copies a chunk from a region for each route to the blocks ids, and returns its
// checksum. If the regions are in the peer's pools, peerIDs are the chunk's blocks there.
func (p *Plan) Write(chunk handoff.Chunk, ids []int32, from []cuda.Region, peerIDs []int32) (uint64, error) {
	replicas := len(p.Ranks) / p.heads[p.layers[chunk.Layer].Group].Count
	if replicas < 2 {
		return p.store(chunk, cuda.Blocks{To: ids, From: peerIDs, FromPeer: peerIDs != nil}, from, 1)
	}
	// Each rank takes its own slices off the link, and then every replica of their head copies them.
	parts := p.Pack(chunk, func(rank int) driver.Pointer { return p.Ranks[rank].shared.Pointer() })
	moves := make([][]cuda.Move, len(p.Ranks))
	for i, r := range p.Routes {
		move := p.move(r, r.own, chunk)
		move.To, move.From = parts[i], from[i]
		moves[r.Rank()] = append(moves[r.Rank()], move)
	}
	sum, err := p.copy(chunk, cuda.Blocks{From: peerIDs, FromPeer: peerIDs != nil}, moves)
	if err != nil {
		return 0, err
	}
	stored, err := p.store(chunk, cuda.Blocks{To: ids, FromPeer: true}, parts, replicas)
	if err == nil && stored != uint64(replicas)*sum {
		err = errors.New("checksum differs: the KV was damaged between this worker's ranks")
	}
	return sum, err
}

// store copies from a region for each route to the pools of the ranks that hold its head, which are so many.
func (p *Plan) store(chunk handoff.Chunk, blocks cuda.Blocks, from []cuda.Region, replicas int) (uint64, error) {
	moves := make([][]cuda.Move, len(p.Ranks))
	for i, r := range p.Routes {
		for step := range replicas {
			holder := r.own
			holder.rank ^= step // replicas are consecutive, and a power of two
			move := p.move(r, holder, chunk)
			move.To, move.From = p.inOwnPool(holder, chunk), from[i]
			moves[holder.rank] = append(moves[holder.rank], move)
		}
	}
	return p.copy(chunk, blocks, moves)
}

// copy has all ranks make their moves at once.
func (p *Plan) copy(chunk handoff.Chunk, blocks cuda.Blocks, moves [][]cuda.Move) (total uint64, err error) {
	blocks.Layers, blocks.Count = chunk.Layers, chunk.Count
	sums, failures := make([]uint64, len(moves)), make([]error, len(moves))
	copyOn := func(rank int) { sums[rank], failures[rank] = p.Ranks[rank].copier.Copy(blocks, moves[rank]...) }
	var others sync.WaitGroup
	for rank := 1; rank < len(moves); rank++ {
		others.Go(func() { copyOn(rank) })
	}
	copyOn(0)
	others.Wait()
	for _, sum := range sums {
		total += sum
	}
	return total, errors.Join(failures...)
}
