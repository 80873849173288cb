package kvindex

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
)

func keysOf(l *Layout, salt string, tokens []int32) (keys []blockname.Key) {
	name := blockname.Root(l.Fingerprint, salt)
	for ; len(tokens) >= l.BlockSize; tokens = tokens[l.BlockSize:] {
		name = name.Extend(tokens[:l.BlockSize])
		keys = append(keys, name.Key())
	}
	return keys
}

func draw(random *rand.Rand, count int) []int32 {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = random.Int32()
	}
	return tokens
}

// plainHolder keeps what a holder was told in a map.
type plainHolder struct {
	*Holder
	media map[blockname.Key]blockname.Medium
}

func (p *plainHolder) place(keys []blockname.Key, window int, medium blockname.Medium) {
	var placements []blockname.Placement
	for _, key := range keys {
		placements = append(placements, blockname.Placement{Key: key.Within(window), Medium: medium})
		p.media[key.Within(window)] = medium
	}
	p.Update(placements)
}

func (p *plainHolder) has(key blockname.Key) bool {
	medium, known := p.media[key]
	return known && medium != blockname.Nowhere
}

func (p *plainHolder) match(keys []blockname.Key) (m Match) {
	size, end := p.layout.BlockSize, len(keys)
	lacks := func(window int) bool {
		first := 0
		if window > 0 {
			first = max(0, end*size+1-window) / size
		}
		return slices.ContainsFunc(keys[first:end], func(key blockname.Key) bool { return !p.has(key.Within(window)) })
	}
	for end > 0 && slices.ContainsFunc(p.layout.Windows, lacks) {
		end--
	}
	m.Tokens = int32(end * size)
	var in [blockname.Media]int32
	for ; end > 0 && p.has(keys[end-1].Within(p.layout.Windows[0])); end-- {
		in[p.media[keys[end-1].Within(p.layout.Windows[0])]] += int32(size)
	}
	m.Host, m.Disk = in[blockname.Host], in[blockname.Disk]
	return m
}

func TestLookupAgreesWithPlainMaps(t *testing.T) {
	layouts := []Layout{
		{[32]byte{1}, 2, []int{0}}, {[32]byte{1}, 4, []int{0}}, {[32]byte{2}, 2, []int{0, 9}}, {[32]byte{3}, 2, []int{6}},
	}
	random, index := rand.New(rand.NewPCG(1, 1)), New(64<<20)
	prompts := [][]int32{draw(random, 200)}
	for range 3 {
		prompts = append(prompts, slices.Concat(prompts[0][:random.IntN(100)], draw(random, 101)))
	}
	open := func(i int) *plainHolder {
		return &plainHolder{index.Open(layouts[i%len(layouts)]), map[blockname.Key]blockname.Medium{}}
	}
	holders, hits := make([]*plainHolder, 8), 0
	for i := range holders {
		holders[i] = open(i)
	}
	for step := range 1500 {
		i, prompt, salt := random.IntN(len(holders)), prompts[random.IntN(len(prompts))], []string{"", "a"}[random.IntN(2)]
		if step%100 == 99 {
			holders[i].Close()
			holders[i] = open(i)
		}
		layout := holders[i].layout
		keys := keysOf(layout, salt, prompt)
		end := random.IntN(len(keys)) + 1
		holders[i].place(keys[random.IntN(end)*random.IntN(2):end], layout.Windows[random.IntN(len(layout.Windows))], blockname.Medium(random.IntN(4)))
		matches := index.Lookup(layout.Fingerprint, salt, prompt)
		for _, h := range holders {
			want := Match{}
			if h.layout.Fingerprint == layout.Fingerprint {
				want = h.match(keysOf(h.layout, salt, prompt))
			}
			if got := matches.Of(h.Holder); got != want {
				t.Fatalf("step %d, windows %v: got %+v, want %+v", step, h.layout.Windows, got, want)
			}
			hits += min(1, int(want.Tokens))
		}
	}
	for _, h := range holders {
		h.Close()
	}
	if got, empty := index.Stats(), New(MinBytes).Stats(); got != empty || hits < 1000 {
		t.Errorf("%d hits; with no holders the index is %+v, want %+v", hits, got, empty)
	}
}

func TestAFullIndexStillFindsEveryPrefix(t *testing.T) {
	const runs = 512
	random, index, layout := rand.New(rand.NewPCG(2, 2)), New(MinBytes), Layout{BlockSize: 1, Windows: []int{0}}
	h, other := &plainHolder{index.Open(layout), map[blockname.Key]blockname.Medium{}}, index.Open(layout)
	prompts := make([][]int32, 300)
	for i := range prompts {
		prompts[i] = draw(random, 2*runs)
		h.place(keysOf(&layout, "", prompts[i][:runs]), 0, blockname.Pool)
	}
	if stats := index.Stats(); stats.Bytes > MinBytes || stats.Dropped == 0 || stats.Blocks+int(stats.Dropped) != runs*len(prompts) {
		t.Errorf("%+v after %d blocks", stats, runs*len(prompts))
	}
	for _, prompt := range prompts {
		matches := index.Lookup(layout.Fingerprint, "", prompt)
		if got := matches.Of(h.Holder).Tokens; got > runs || got < runs-100 || matches.Of(other).Tokens > 0 {
			t.Fatalf("matched %d of %d tokens, and %+v where there are none", got, runs, matches.Of(other))
		}
	}
	for _, prompt := range prompts {
		h.place(keysOf(&layout, "", prompt[:runs]), 0, blockname.Nowhere)
	}
	if left := index.Stats().Blocks; left != 0 {
		t.Errorf("%d blocks are left after all were removed", left)
	}
}

func TestALargeTableGrowsAndShrinks(t *testing.T) {
	index, layout := New(1<<30), Layout{BlockSize: 1, Windows: []int{0}}
	// These keys have the same upper half, and so the same table.
	placements := make([]blockname.Placement, 8*mappedSlots)
	for i := range placements {
		placements[i].Key = blockname.Key(i)
	}
	stays, leaves := index.Open(layout), index.Open(layout)
	stays.Update(placements[:mappedSlots])
	leaves.Update(placements)
	before := index.Stats()
	leaves.Close()
	after := index.Stats()
	if before.Blocks != len(placements) || after.Blocks != mappedSlots || before.Bytes-after.Bytes < 6*mappedSlots*slotBytes {
		t.Errorf("%+v became %+v", before, after)
	}
	if slices.ContainsFunc(placements[:mappedSlots], func(p blockname.Placement) bool { return index.tableOf(p.Key).get(p.Key) == noHolders }) {
		t.Error("a block of the holder that stays is lost")
	}
	stays.Close()
}

func TestSetsOfHoldersAreBoundedToo(t *testing.T) {
	random, index := rand.New(rand.NewPCG(3, 3)), New(MinBytes)
	for range 24 {
		var placements []blockname.Placement
		for key := range blockname.Key(4000) {
			placements = append(placements, blockname.Placement{Key: key << 32, Medium: blockname.Medium(random.IntN(4))})
		}
		index.Open(Layout{BlockSize: 1, Windows: []int{0}}).Update(placements)
	}
	if stats := index.Stats(); index.sets.bytes > MinBytes/setShare || stats.Dropped == 0 {
		t.Errorf("the sets take %d bytes; %+v", index.sets.bytes, stats)
	}
}

func TestARecurrentModelMatchesOnlyUpToASnapshot(t *testing.T) {
	index, layout := New(MinBytes), Layout{BlockSize: 2, Windows: []int{0, blockname.StateWindow}}
	h, prompt := &plainHolder{index.Open(layout), map[blockname.Key]blockname.Medium{}}, draw(rand.New(rand.NewPCG(3, 3)), 40)
	keys := keysOf(&layout, "", prompt)
	h.place(keys[:15], 0, blockname.Pool)
	for _, test := range []struct {
		snapshot int
		want     int32
	}{{17, 0}, {4, 8}, {11, 22}} {
		h.place(keys[test.snapshot-1:test.snapshot], blockname.StateWindow, blockname.Pool)
		if got := index.Lookup(layout.Fingerprint, "", prompt).Of(h.Holder); got != (Match{Tokens: test.want, Stateless: 30}) {
			t.Errorf("with a snapshot after %d runs, got %+v", test.snapshot, got)
		}
	}
}
