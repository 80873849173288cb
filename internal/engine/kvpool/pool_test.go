package kvpool

import (
	"math/rand/v2"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// conversation names so many blocks, of which the first shared are those of every conversation.
func conversation(id, shared, blocks int) []blockname.Name {
	names := make([]blockname.Name, blocks)
	var name blockname.Name
	for i := range names {
		name = name.Extend([]int32{int32(id * min(1, max(0, i+1-shared)))})
		names[i] = name
	}
	return names
}

func serve(p *Pool, names []blockname.Name) (hits int) {
	var ids []device.BlockID
	for _, name := range names {
		id, known := p.Lookup(name)
		if !known {
			break
		}
		ids = append(ids, id)
	}
	hits = len(ids)
	p.Share(ids)
	for _, name := range names[hits:] {
		ids = append(ids, p.Take())
		p.Publish(ids[len(ids)-1], blockname.Block{Prefix: name}, blockname.Origin{})
	}
	p.Release(ids...)
	return hits
}

// round serves each conversation once, and returns the share of hits.
func round(p *Pool, first, conversations, blocks int) float64 {
	hits := 0
	for id := range conversations {
		hits += serve(p, conversation(first+id, 0, blocks))
	}
	return float64(hits) / float64(conversations*blocks)
}

func TestConversationsThatTakeTurnsKeepTheirShareOfHits(t *testing.T) {
	for _, c := range []struct{ pool, conversations, blocks int }{{100, 13, 10}, {100, 30, 10}, {60, 4, 20}, {60, 9, 20}, {2000, 26, 100}, {2000, 60, 100}} {
		p := New(c.pool, nil, nil)
		// The conversation that is being computed needs room too.
		possible := float64(c.pool-c.blocks) / float64(c.conversations*c.blocks)
		for turn := range 8 {
			hits := round(p, 0, c.conversations, c.blocks)
			assert.Assert(t, turn < 2 || hits >= 0.9*possible, "%+v: turn %d has %.2f of %.2f", c, turn, hits, possible)
		}
	}
}

func TestThePoolFollowsAChangeOfConversations(t *testing.T) {
	p := New(200, nil, nil)
	for range 10 {
		round(p, 0, 60, 10)
	}
	for range 6 {
		round(p, 100, 18, 10)
	}
	assert.Equal(t, round(p, 100, 18, 10), 1.0)
}

func TestNoBlockOutlivesTheStartOfItsPrefix(t *testing.T) {
	p, random := New(150, nil, nil), rand.New(rand.NewPCG(1, 2))
	for step := range 600 {
		serve(p, conversation(1+step%30, 3, 4+random.IntN(20)))
		for id := range 30 {
			broken := false
			for i, name := range conversation(1+id, 3, 24) {
				_, known := p.Lookup(name)
				assert.Assert(t, !known || !broken, "step %d: conversation %d has block %d without its start", step, id, i)
				broken = broken || !known
			}
		}
	}
	assert.NilError(t, p.Audit(nil))
}
