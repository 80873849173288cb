package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/request"
)

const (
	// A GPU's copies cost by the call, so blocks are read in batches and written a page at a time.
	tierBatchBytes = 4 << 20
	// maxTierBatches bounds the memory of all loads from tiers, and readsPerBatch keeps a disk's queue filled.
	maxTierBatches, readsPerBatch = 8, 4
)

// Tiers is what an engine needs of a kvtier.Tiers, whose methods give the contract.
type Tiers interface {
	Locate(name blockname.Name) (medium blockname.Medium, found bool)
	Cost(medium blockname.Medium) time.Duration
	Read(ctx context.Context, name blockname.Name, dst []byte) error
}

func (e *Engine) inTiers(name blockname.Name) (found bool) {
	if e.cfg.Tiers != nil {
		_, found = e.cfg.Tiers.Locate(name)
	}
	return found
}

// tierStore is the Store of the engine's own tiers.
type tierStore struct{ *Engine }

func (tierStore) Peer() string { return "" }

func (t tierStore) Estimate(names []blockname.Name, first int) (end int, cost time.Duration) {
	var blocks [blockname.Media]int
	end = t.scheduler.Reach(names, first, func(name blockname.Name) bool {
		medium, found := t.cfg.Tiers.Locate(name)
		if found {
			blocks[medium]++
		}
		return found
	})
	for medium := blockname.Host; medium < blockname.Media; medium++ {
		cost += time.Duration(blocks[medium]) * t.cfg.Tiers.Cost(medium)
	}
	return end, cost / readsPerBatch
}

func (t tierStore) Fill(ctx context.Context, segment Segment) (got request.PromptSources, err error) {
	parts := segment.Parts(len(segment.Names))
	onDisk := make([]bool, len(segment.Names))
	for _, part := range parts {
		medium, _ := t.cfg.Tiers.Locate(part.Name())
		onDisk[part.Run] = onDisk[part.Run] || medium == blockname.Disk
	}
	end, err := t.readParts(ctx, segment, parts)
	for _, disk := range onDisk[segment.First:end] {
		if disk {
			got.Disk += t.cfg.Scheduler.BlockSize
		} else {
			got.Host += t.cfg.Scheduler.BlockSize
		}
	}
	return got, err
}

// readParts copies parts of a segment from the tiers to the pool, and returns up to which run the segment is good.
func (e *Engine) readParts(ctx context.Context, segment Segment, parts []scheduler.Part) (end int, err error) {
	slices.SortStableFunc(parts, func(a, b scheduler.Part) int { return a.Run - b.Run })
	for batch := range slices.Chunk(parts, max(1, tierBatchBytes/int(e.cfg.KV.Layout().Whole.BlockBytes()))) {
		if copied, err := e.readBatch(ctx, batch); err != nil {
			return segment.Before(batch[copied].Run), err
		}
	}
	return len(segment.Names), nil
}

// readBatch returns how many leading parts it has copied, which is all unless it fails.
func (e *Engine) readBatch(ctx context.Context, parts []scheduler.Part) (copied int, err error) {
	var memory []byte
	select {
	case memory = <-e.tierBuffers:
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	layout := e.cfg.KV.Layout().Whole
	blockBytes := int(layout.BlockBytes())
	size := len(parts) * (blockBytes + layout.PageBytes)
	memory = slices.Grow(memory[:0], size)[:size]
	defer func() { e.tierBuffers <- memory }()

	var reads errgroup.Group
	reads.SetLimit(readsPerBatch)
	failures := make([]error, len(parts))
	for i, part := range parts {
		reads.Go(func() error {
			failures[i] = e.cfg.Tiers.Read(ctx, part.Name(), memory[i*blockBytes:][:layout.GroupBytes(part.Group)])
			return failures[i]
		})
	}
	copied = len(parts)
	if reads.Wait() != nil {
		copied = slices.IndexFunc(failures, func(err error) bool { return err != nil })
		err = failures[copied]
	}
	if err := e.writePages(parts[:copied], memory, memory[len(parts)*blockBytes:]); err != nil {
		return 0, err
	}
	return copied, err
}

// writePages stores parts, whose blocks lie end to end. scratch has room for a page of each.
func (e *Engine) writePages(parts []scheduler.Part, blocks, scratch []byte) error {
	layout := e.cfg.KV.Layout().Whole
	var ids []device.BlockID
	for page, place := range layout.Pages {
		ids, scratch = ids[:0], scratch[:0]
		for i, part := range parts {
			if part.Group == place.Group {
				ids = append(ids, part.ID)
				scratch = append(scratch, blocks[(i*layout.Depth+place.Index)*layout.PageBytes:][:layout.PageBytes]...)
			}
		}
		if len(ids) == 0 {
			continue
		}
		if err := e.cfg.KV.WriteBlocks(page, ids, scratch); err != nil {
			return err
		}
	}
	return nil
}
