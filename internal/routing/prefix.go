package routing

import (
	"encoding/binary"
	"sort"

	"github.com/zeebo/xxh3"
)

// PieceTokens is the grain at which prompts are compared.
const PieceTokens = 32

// Prefix has, for each whole piece of a prompt, a hash of the prompt up to its
// end. A collision costs only a poor route: workers name blocks for themselves.
type Prefix []uint64

// NewPrefix hashes tokens. Prompts with different salts share nothing.
func NewPrefix(salt string, tokens []int32) Prefix {
	prefix, hash := make(Prefix, len(tokens)/PieceTokens), xxh3.HashString(salt)
	var piece [8 + 4*PieceTokens]byte
	for i := range prefix {
		text := binary.LittleEndian.AppendUint64(piece[:0], hash)
		for _, token := range tokens[i*PieceTokens:][:PieceTokens] {
			text = binary.LittleEndian.AppendUint32(text, uint32(token))
		}
		hash = xxh3.Hash(text)
		prefix[i] = hash
	}
	return prefix
}

// Sent guesses at a worker's prefix cache from what it was sent, where its reports
// say nothing. It keeps two generations. The zero value is empty.
type Sent struct {
	// Each generation has every start of each prefix that it has, but for those that had been reported.
	recent, older map[uint64]struct{}
}

// Add notes a prompt of which the worker has reported the first tokens. A generation holds about capacity tokens.
func (s *Sent) Add(prefix Prefix, reported, capacity int) {
	rest := prefix.after(reported)
	if len(rest) == 0 {
		return
	}
	if s.recent == nil || len(s.recent)*PieceTokens >= capacity {
		s.recent, s.older = make(map[uint64]struct{}, len(rest)), s.recent
	}
	for _, hash := range rest[longest(s.recent, rest):] {
		s.recent[hash] = struct{}{}
	}
}

// Match returns how many tokens from the start of a prompt the worker may hold, given that it has reported so many.
func (s *Sent) Match(prefix Prefix, reported int) int {
	rest := prefix.after(reported)
	return max(reported, PieceTokens*(len(prefix)-len(rest)+max(longest(s.recent, rest), longest(s.older, rest))))
}

func (p Prefix) after(tokens int) Prefix { return p[min(len(p), tokens/PieceTokens):] }

func longest(pieces map[uint64]struct{}, prefix Prefix) int {
	lacks := func(i int) bool { _, has := pieces[prefix[i]]; return !has }
	if len(prefix) == 0 || lacks(0) {
		return 0
	}
	return sort.Search(len(prefix), lacks)
}
