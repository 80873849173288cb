package handoff

import "time"

// An id that has been forgotten is still safe: a claim of it finds no export,
// and expires. Tombstones only make that answer immediate.
const (
	tombstoneLife = 10 * time.Minute
	maxTombstones = 1 << 16
)

type tombstone struct {
	ending
	// exported is false if the claim ended before the export was opened.
	exported bool
	buried   time.Time
}

// tombstones remembers ended ids, bounded in count and in age.
type tombstones struct {
	byID  map[string]*tombstone
	order []string
}

func (t *tombstones) add(id string, end ending, exported bool, now time.Time) {
	if t.byID == nil {
		t.byID = map[string]*tombstone{}
	}
	if _, known := t.byID[id]; !known {
		t.order = append(t.order, id)
	}
	t.byID[id] = &tombstone{ending: end, exported: exported, buried: now}
	t.expire(now)
}

func (t *tombstones) expire(now time.Time) {
	for len(t.order) > 0 && (len(t.order) > maxTombstones || now.Sub(t.byID[t.order[0]].buried) > tombstoneLife) {
		delete(t.byID, t.order[0])
		t.order = t.order[1:]
	}
}
