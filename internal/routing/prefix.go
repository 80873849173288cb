package routing

import (
	"encoding/binary"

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
	recent, older pieceSet
}

// Add notes a prompt of which the worker has reported the first tokens. A generation holds about capacity tokens.
func (s *Sent) Add(prefix Prefix, reported, capacity int) {
	rest := prefix.after(reported)
	if len(rest) == 0 {
		return
	}
	if s.recent.count*PieceTokens >= capacity {
		s.recent, s.older = pieceSet{}, s.recent
	}
	s.recent.add(rest[s.recent.longest(rest):])
}

// Match returns how many tokens from the start of a prompt the worker may hold, given that it has reported so many.
func (s *Sent) Match(prefix Prefix, reported int) int {
	rest := prefix.after(reported)
	return max(reported, PieceTokens*(len(prefix)-len(rest)+max(s.recent.longest(rest), s.older.longest(rest))))
}

// goesOn reports whether a prompt that was sent has the piece of prefix that follows its first tokens.
func (s *Sent) goesOn(prefix Prefix, tokens int) bool {
	rest := prefix.after(tokens)
	return len(rest) > 0 && (s.recent.has(rest[0]) || s.older.has(rest[0]))
}

func (p Prefix) after(tokens int) Prefix { return p[min(len(p), tokens/PieceTokens):] }
