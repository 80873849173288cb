package speculate

import (
	"math/bits"
	"sort"
)

const (
	// maxCompared is as far back as a match is measured when it is found.
	maxCompared = 32
	// maxIndexed bounds an index to the latest tokens, and so to 2 MiB.
	maxIndexed    = 1 << 17
	slotsPerToken = 4
)

// A guess is classed by the length of its match. These are each class's least length,
// and its chance until there is a record.
var (
	matchLengths = [classes]int{1, 2, 3, 4, 6, 10, 16, 32}
	matchPriors  = [classes]float64{0.15, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.95}
)

func matchClass(length int) int { return sort.SearchInts(matchLengths[:], length+1) - 1 }

// ngramDrafter guesses that a stream goes on as it did where its latest tokens came before.
// Every guess is scored against the real output, so it costs no row to learn whether drafts would pay.
type ngramDrafter struct {
	minMatch   int
	acceptance acceptance
}

func (d *ngramDrafter) draft(b *batch) error {
	for _, s := range b.streams {
		d.follow(s)
		match := s.index.match
		for i := 0; i < s.Limit && match.length > 0; i++ {
			// A match may overlap the end, as in a repeated phrase, and then goes on in the drafts.
			var token int32
			if beyond := match.next + i - len(s.Tokens); beyond < 0 {
				token = s.Tokens[match.next+i]
			} else {
				token = s.Drafts[beyond]
			}
			class := matchClass(match.length + i)
			if !s.add(token, d.acceptance.chance(s, class, matchPriors[class])) {
				break
			}
		}
	}
	return nil
}

func (d *ngramDrafter) promising(b *batch) bool {
	_ = d.draft(b) // it runs nothing that could fail
	count, _ := b.best(b.chances(), 0)
	return count > 0
}

func (*ngramDrafter) forget(*Stream) {}

// follow takes in the tokens that the stream has gained.
func (d *ngramDrafter) follow(s *Stream) {
	x := &s.index
	if x.length == 0 {
		x.minMatch, x.length = d.minMatch, len(s.Tokens)-1
	}
	if len(x.slots) < slotsPerToken*min(len(s.Tokens), maxIndexed) {
		x.rebuild(s.Tokens)
	}
	for x.length < len(s.Tokens) {
		if x.match.length > 0 {
			hit := s.Tokens[x.match.next] == s.Tokens[x.length]
			d.acceptance.score(s, matchClass(x.match.length), hit)
			x.match = match{x.match.next + 1, x.match.length + 1}
			if !hit {
				x.match = match{}
			}
		}
		x.length++
		x.insert(s.Tokens[:x.length], true)
	}
}

// match says that the length tokens before position next are also the latest ones.
type match struct{ next, length int }

// ngramIndex finds where the latest tokens came before. It is a hash table of the last
// position of each n-gram, in three sizes. A collision only loses a match, as each is compared.
type ngramIndex struct {
	minMatch int
	slots    []int32
	// match is the longest that is known for the first length tokens.
	length int
	match  match
}

func (x *ngramIndex) rebuild(tokens []int32) {
	x.slots = make([]int32, 1<<bits.Len(uint(slotsPerToken*min(len(tokens), maxIndexed)-1)))
	for end := max(1, x.length-maxIndexed); end <= x.length; end++ {
		x.insert(tokens[:end], false)
	}
}

// insert records the n-grams that tokens end with. With search, it first looks among their last places for a longer match.
func (x *ngramIndex) insert(tokens []int32, search bool) {
	const multiplier = 0x9e3779b97f4a7c15
	var hash uint64
	for size := 1; size <= min(x.minMatch+3, len(tokens)); size++ {
		hash = (bits.RotateLeft64(hash, 29) + uint64(tokens[len(tokens)-size]) + 1) * multiplier
		if size < x.minMatch || size == x.minMatch+2 {
			continue
		}
		slot := &x.slots[hash>>32&uint64(len(x.slots)-1)]
		if next := int(*slot); search && next < len(tokens) {
			if length := matchLength(tokens, next); length > x.match.length && length >= x.minMatch {
				x.match = match{next, length}
			}
		}
		*slot = int32(len(tokens))
	}
}

func matchLength(tokens []int32, next int) (length int) {
	for length < min(next, maxCompared) && tokens[next-1-length] == tokens[len(tokens)-1-length] {
		length++
	}
	return length
}
