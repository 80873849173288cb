package tokenizer

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
)

// fingerprint hashes the parsed tokenizer. Every part is counted or
// self-delimiting, so two tokenizers cannot give the same bytes.
func fingerprint(t *Tokenizer, s *spec, added []addedToken) ([32]byte, error) {
	added = slices.SortedFunc(slices.Values(added), func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
	data, err := json.Marshal([]any{
		added, t.eos, t.frame.before, t.frame.after,
		s.Normalizer.steps(), s.PreTokenizer.steps(), s.Decoder.steps(),
		s.Model.UnkToken, s.Model.FuseUnk, s.Model.ByteFallback, s.Model.IgnoreMerges,
		len(s.Model.Vocab), len(t.tokens), len(s.Model.Merges),
	})
	if err != nil {
		return [32]byte{}, err
	}
	add := func(text string) { data = append(binary.AppendUvarint(data, uint64(len(text))), text...) }
	for _, token := range t.tokens {
		add(token)
	}
	for _, pair := range s.Model.Merges {
		add(pair[0])
		add(pair[1])
	}
	return sha256.Sum256(data), nil
}
