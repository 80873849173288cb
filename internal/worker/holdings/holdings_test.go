package holdings

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/baton-serving/baton/internal/blockname"
)

func block(n, group int) blockname.Block {
	return blockname.Block{Prefix: blockname.Name{}.Extend([]int32{int32(n)}), Group: group}
}

// mirror is a proxy's copy. It takes a report only while open is closed.
type mirror struct {
	media                map[blockname.Key]blockname.Medium
	snapshots, completed int
	open                 chan struct{}
}

func follow(ctx context.Context, r *Record) *mirror {
	m := &mirror{open: make(chan struct{})}
	go func() {
		_ = r.Follow(ctx, func(report Report) error {
			<-m.open
			if report.Begins {
				m.media = map[blockname.Key]blockname.Medium{}
				m.snapshots++
			}
			if report.Completes {
				m.completed++
			}
			for _, p := range report.Placements {
				m.media[p.Key] = p.Medium
				if p.Medium == blockname.Nowhere {
					delete(m.media, p.Key)
				}
			}
			return nil
		})
	}()
	synctest.Wait()
	return m
}

func TestAFollowerLearnsTheQuickestMedium(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, key := New([]int{128, 0, 128}, 0), block(1, 0).Prefix.Key()
		r.Observe(blockname.Change{Block: block(1, 1)})
		m := follow(t.Context(), r)
		close(m.open)
		type media = map[blockname.Key]blockname.Medium
		for i, step := range []struct {
			change blockname.Change
			want   media
		}{
			{blockname.Change{Block: block(1, 1), Medium: blockname.Disk}, media{key: blockname.Pool}},
			{blockname.Change{Block: block(1, 1), Removed: true}, media{key: blockname.Disk}},
			{blockname.Change{Block: block(1, 2)}, media{key: blockname.Disk}},
			{blockname.Change{Block: block(1, 0), Medium: blockname.Host}, media{key: blockname.Disk, key.Within(128): blockname.Host}},
			{blockname.Change{Block: block(1, 1), Medium: blockname.Disk, Removed: true}, media{key.Within(128): blockname.Host}},
		} {
			r.Observe(step.change)
			synctest.Wait()
			if !maps.Equal(m.media, step.want) {
				t.Errorf("step %d: %v, want %v", i, m.media, step.want)
			}
		}
		if got := r.Blocks(); got != [...]int{1, 1, 0} {
			t.Errorf("counted %v blocks", got)
		}
	})
}

func TestASnapshotIsReportedOnceItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, part := New([]int{0}, 3), block(1, 1)
		m := follow(t.Context(), r)
		close(m.open)
		synctest.Wait()
		for ; part.Index < 3; part.Index++ {
			if len(m.media) > 0 {
				t.Errorf("%d blocks of 3 were reported as %v", part.Index, m.media)
			}
			r.Observe(blockname.Change{Block: part, Medium: blockname.Host})
			synctest.Wait()
		}
		if want := (map[blockname.Key]blockname.Medium{part.Prefix.Key().Within(blockname.StateWindow): blockname.Host}); !maps.Equal(m.media, want) {
			t.Errorf("got %v, want %v", m.media, want)
		}
	})
}

func TestASlowFollowerHoldsUpNothingAndCatchesUp(t *testing.T) {
	const kept = 3 * reportBlocks
	for changes, snapshots := range map[int]int{kept: 1, maxBacklog/2 + 1: 2} {
		synctest.Test(t, func(t *testing.T) {
			r := New([]int{0}, 0)
			for n := range kept {
				r.Observe(blockname.Change{Block: block(n, 0)})
			}
			m := follow(t.Context(), r) // stuck in the middle of its snapshot
			for n := range changes {
				r.Observe(blockname.Change{Block: block(n, 0), Removed: true})
				r.Observe(blockname.Change{Block: block(n+kept, 0)})
			}
			close(m.open)
			synctest.Wait()
			want := map[blockname.Key]blockname.Medium{}
			for n := range kept {
				want[block(changes+n, 0).Prefix.Key()] = blockname.Pool
			}
			if !maps.Equal(m.media, want) || m.snapshots != snapshots || m.completed != snapshots {
				t.Errorf("%d blocks after %d snapshots, want the last %d after %d", len(m.media), m.snapshots, kept, snapshots)
			}
		})
	}
}
