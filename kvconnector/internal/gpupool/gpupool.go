// Package gpupool gives the GPU carriers their hold on a worker's KV pools, one for
// each rank: their contexts, the routes between them and a peer's, and copies of
// chunks along those routes that never touch the host.
package gpupool

import (
	"errors"
	"fmt"
	"slices"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// Pools is used by one goroutine.
type Pools struct {
	Shape
	Layout string
	Ranks  []Rank
	format kvconnector.Format
	// layers gives each layer's group, and its index in a pool.
	layers []handoff.Layer
	heads  []kvconnector.Heads
}

// Shape is what the pools of one worker have in common.
type Shape struct {
	Blocks, BlockBytes int
	LayerStride        int64
}

// Rank is one pool.
type Rank struct {
	Context *driver.Context
	Base    driver.Pointer
	copier  *cuda.Copier
	// shared is where the rank puts its slices of a head that other ranks hold too. It is nil if there is none.
	shared *driver.Memory
}

// maxSharedBytes makes a chunk large enough for its launches to cost little beside its copies.
const maxSharedBytes = 16 << 20

// Open attaches to cfg.Shards().
func Open(cfg kvconnector.Config) (*Pools, error) {
	p, err := describe(cfg)
	if err != nil {
		return nil, err
	}
	for i, pool := range cfg.Shards().Pools {
		if err := p.Ranks[i].attach(pool.Ordinal, p.sharedBytes()); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

// describe is the part of Open that needs no GPU.
func describe(cfg kvconnector.Config) (*Pools, error) {
	shards := cfg.Shards()
	layers, err := handoff.LayersOf(cfg.Format)
	if err != nil {
		return nil, err
	}
	if len(layers) == 0 || !slices.Contains(device.RankCounts, len(shards.Pools)) {
		return nil, fmt.Errorf("KV cannot have %d layers in %d GPU pools", len(layers), len(shards.Pools))
	}
	first := shards.Pools[0]
	p := &Pools{
		Shape:  Shape{Blocks: first.Blocks, BlockBytes: shards.BlockBytes, LayerStride: first.LayerStride},
		Layout: first.Layout, format: cfg.Format, layers: layers, heads: shards.Heads,
	}
	for i, pool := range shards.Pools {
		if pool.Blocks != first.Blocks || pool.LayerStride != first.LayerStride || pool.Layout != first.Layout {
			return nil, fmt.Errorf("the GPU pools of rank 0 and rank %d differ in shape", i)
		}
		p.Ranks = append(p.Ranks, Rank{Base: driver.Pointer(pool.Base)})
	}
	if p.heads != nil && len(p.heads) != p.groups() {
		return nil, fmt.Errorf("the heads of %d groups are described, and the format has %d", len(p.heads), p.groups())
	}
	for _, heads := range p.heads {
		if min(heads.Sets, heads.Count, heads.Bytes) < 1 || heads.Bytes%cuda.CopyUnit != 0 || heads.Bytes > cfg.Format.BlockBytes/heads.Sets/heads.Count {
			return nil, fmt.Errorf("a block of %d bytes cannot have the heads %+v", cfg.Format.BlockBytes, heads)
		}
	}
	own, err := p.Plan(1)
	if err == nil && own.blockBytesOf(len(p.Ranks)) > p.BlockBytes {
		err = fmt.Errorf("a rank's heads do not fit its blocks of %d bytes", p.BlockBytes)
	}
	return p, err
}

// sharedBytes is the size of [Rank.shared].
func (p *Pools) sharedBytes() int64 {
	if !slices.ContainsFunc(p.heads, func(heads kvconnector.Heads) bool { return heads.Count < len(p.Ranks) }) {
		return 0
	}
	return max(int64(p.BlockBytes), min(maxSharedBytes, p.LayerStride))
}

func (r *Rank) attach(ordinal int, sharedBytes int64) error {
	libcuda, err := driver.Load()
	if err != nil {
		return err
	}
	gpu, err := libcuda.Device(ordinal)
	if err != nil {
		return err
	}
	if r.Context, err = gpu.Retain(); err != nil {
		return err
	}
	if sharedBytes > 0 {
		if r.shared, err = r.Context.Alloc(sharedBytes); err != nil {
			return fmt.Errorf("cannot take the memory in which ranks share KV: %w", err)
		}
	}
	r.copier, err = cuda.NewCopier(ordinal)
	return err
}

func (p *Pools) groups() int { return p.layers[len(p.layers)-1].Group + 1 }

// depth is the number of layers that a block has room for.
func (p *Pools) depth() (depth int) {
	for _, layer := range p.layers {
		depth = max(depth, layer.Index+1)
	}
	return depth
}

// BlockIDs finds a chunk of a source's or sink's prompt in the pools.
func (p *Pools) BlockIDs(prompt any, chunk handoff.Chunk) ([]int32, error) {
	grouped, isGrouped := prompt.(kvconnector.Grouped)
	paged, isPaged := prompt.(kvconnector.Paged)
	var ids []int32
	switch {
	case isGrouped:
		ids = grouped.GroupBlockIDs(p.layers[chunk.Layer].Group)
	case isPaged && p.groups() == 1:
		ids = paged.BlockIDs()
	default:
		return nil, fmt.Errorf("a %T does not say where in the GPU pool its blocks are", prompt)
	}
	return ids[chunk.First : chunk.First+chunk.Count], nil
}

// CheckLayout refuses a peer whose heads cannot be copied as they lie.
func (p *Pools) CheckLayout(theirs string) error {
	if theirs != p.Layout {
		return fmt.Errorf("the GPU pools' layouts differ: %q and %q", theirs, p.Layout)
	}
	return nil
}

// Close lets go of the contexts. The pools' memory is not this package's to free.
func (p *Pools) Close() (err error) {
	for _, rank := range p.Ranks {
		if rank.copier != nil {
			err = errors.Join(err, rank.copier.Close())
		}
		if rank.shared != nil {
			err = errors.Join(err, rank.shared.Close())
		}
		if rank.Context != nil {
			err = errors.Join(err, rank.Context.Close())
		}
	}
	return err
}
