// Package holdings owns a worker's record of the blocks in its pool and tiers, and
// passes it on to each proxy as a snapshot and then changes. It is safe for concurrent
// use. Whoever reports a change never waits for a proxy.
package holdings

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/baton-serving/baton/internal/blockname"
)

const (
	// maxBacklog is how many changes may wait for one follower. Beyond that it starts again.
	maxBacklog = 1 << 17
	// reportBlocks bounds a report, and so the time for which a snapshot holds up a change.
	reportBlocks = 2048
)

// Record is what a worker holds. Groups of layers with the same window gain and lose
// their blocks together, so the first of them stands for the rest. The last block of
// a snapshot stands for the others, since it is the last to be stored and the first to be evicted.
type Record struct {
	// windows is by group, and ends with that of the recurrent state if stateBlocks is not 0.
	windows     []int
	stateBlocks int

	mu sync.Mutex
	// media has a bit for each medium that has the block.
	media     map[blockname.Key]uint8
	blocks    [blockname.Media]int
	followers []*follower
}

type follower struct {
	wake chan struct{}
	// The record guards these.
	backlog    []blockname.Placement
	overflowed bool
}

// New returns an empty record for groups of layers with these windows, and a recurrent state of so many blocks.
func New(windows []int, stateBlocks int) *Record {
	if stateBlocks > 0 {
		windows = append(slices.Clone(windows), blockname.StateWindow)
	}
	return &Record{windows: windows, stateBlocks: stateBlocks, media: map[blockname.Key]uint8{}}
}

// Windows returns the distinct windows in rising order.
func (r *Record) Windows() []int { return slices.Compact(slices.Sorted(slices.Values(r.windows))) }

// Blocks counts the blocks of all groups in each medium.
func (r *Record) Blocks() [blockname.Media]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.blocks
}

func quickest(media uint8) blockname.Medium {
	return min(blockname.Medium(bits.TrailingZeros8(media)), blockname.Nowhere)
}

// Observe is a [blockname.Observer].
func (r *Record) Observe(change blockname.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change.Removed {
		r.blocks[change.Medium]--
	} else {
		r.blocks[change.Medium]++
	}
	if !r.reports(change.Block) {
		return
	}
	key := change.Prefix.Key().Within(r.windows[change.Group])
	before := r.media[key]
	after := before | 1<<change.Medium
	if change.Removed {
		after = before &^ (1 << change.Medium)
	}
	if after == 0 {
		delete(r.media, key)
	} else {
		r.media[key] = after
	}
	if quickest(after) != quickest(before) {
		for _, f := range r.followers {
			f.add(blockname.Placement{Key: key, Medium: quickest(after)})
		}
	}
}

// reports says whether a block stands for those that come and go with it.
func (r *Record) reports(block blockname.Block) bool {
	first := slices.Index(r.windows, r.windows[block.Group]) == block.Group
	isState := r.stateBlocks > 0 && block.Group == len(r.windows)-1
	return first && (!isState || block.Index == r.stateBlocks-1)
}

func (f *follower) add(p blockname.Placement) {
	if len(f.backlog) == maxBacklog {
		f.overflowed = true
		return
	}
	f.backlog = append(f.backlog, p)
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// Report is one message to a follower. A later placement of a key replaces an earlier one.
type Report struct {
	// Begins says that all earlier reports are void, and Completes that the snapshot is now whole.
	Begins, Completes bool
	// Placements is valid only during the call that is given it.
	Placements []blockname.Placement
}

// Follow gives send a snapshot and then each change, until send fails or ctx ends.
// If send falls too far behind, it gets a new snapshot.
func (r *Record) Follow(ctx context.Context, send func(Report) error) error {
	f := &follower{wake: make(chan struct{}, 1), overflowed: true}
	r.mu.Lock()
	r.followers = append(r.followers, f)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.followers = slices.DeleteFunc(r.followers, func(other *follower) bool { return other == f })
	}()
	for {
		if err := r.catchUp(f, send); err != nil {
			return err
		}
		select {
		case <-f.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Record) catchUp(f *follower, send func(Report) error) error {
	r.mu.Lock()
	backlog, overflowed := f.backlog, f.overflowed
	f.backlog, f.overflowed = nil, false
	r.mu.Unlock()
	if overflowed {
		return r.snapshot(send)
	}
	for placements := range slices.Chunk(backlog, reportBlocks) {
		if err := send(Report{Placements: placements}); err != nil {
			return err
		}
	}
	return nil
}

// snapshot lets go of the lock while it sends. Whatever changes meanwhile is in the backlog, which follows.
func (r *Record) snapshot(send func(Report) error) error {
	report := Report{Begins: true}
	r.mu.Lock()
	for key, media := range r.media {
		report.Placements = append(report.Placements, blockname.Placement{Key: key, Medium: quickest(media)})
		if len(report.Placements) < reportBlocks {
			continue
		}
		r.mu.Unlock()
		if err := send(report); err != nil {
			return err
		}
		report = Report{Placements: report.Placements[:0]}
		r.mu.Lock()
	}
	r.mu.Unlock()
	report.Completes = true
	return send(report)
}
