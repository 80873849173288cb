// Package blockname names KV blocks by the tokens that they stand for, and describes
// the changes to what a worker holds. Workers and proxies compute the same names.
package blockname

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// Name stands for a model, a cache salt and a run of tokens from position 0.
// The hash is cryptographic because clients choose the tokens: a collision
// would hand one client another's KV.
type Name [sha256.Size]byte

// Root names the empty prefix.
func Root(fingerprint [32]byte, salt string) Name {
	return sha256.Sum256(append(append([]byte("root"), fingerprint[:]...), salt...))
}

// Extend names the prefix n followed by tokens.
func (n Name) Extend(tokens []int32) Name {
	var room [256]byte // a usual block needs no allocation
	text := append(append(slices.Grow(room[:0], 4+len(n)+4*len(tokens)), "next"...), n[:]...)
	for _, token := range tokens {
		text = binary.LittleEndian.AppendUint32(text, uint32(token))
	}
	return sha256.Sum256(text)
}

// In names the block that one group of layers has for the prefix n. Nobody can
// find two prefixes whose hashes differ only in these bits, so no hashing is needed.
func (n Name) In(group int) Name {
	binary.LittleEndian.PutUint32(n[:], binary.LittleEndian.Uint32(n[:])^uint32(group))
	return n
}
