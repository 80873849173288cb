package kvpool

import (
	"math/rand/v2"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
)

// Small tables are full of collisions, and of searches that wrap around.
func TestIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 1; size < 40; size++ {
		x, want := newIndex(make([]block, size)), map[blockname.Name]device.BlockID{}
		for range 500 {
			id, content := device.BlockID(random.IntN(size)), blockname.Block{Group: random.IntN(3 * size)}
			b := &x.blocks[id]
			if _, taken := want[content.Name()]; b.named {
				x.remove(id)
				delete(want, b.content.Name())
				b.named = false
			} else if !taken {
				b.named, b.content, want[content.Name()] = true, content, id
				x.add(id)
			}
			for group := range 3 * size {
				name := blockname.Name{}.In(group)
				wantID, wantKnown := want[name]
				if got, known := x.lookup(name); got != wantID || known != wantKnown {
					t.Fatalf("%d blocks, group %d: got %d, %v, want %d, %v", size, group, got, known, wantID, wantKnown)
				}
			}
		}
	}
}
