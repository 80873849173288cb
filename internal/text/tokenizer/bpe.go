package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// bpe turns one word into tokens by merging neighbors in a learned order.
type bpe struct {
	vocab  map[string]int32
	ranks  map[pair]int32 // the lowest rank merges first
	merged []int32        // by rank, the token that a merge gives

	wholeWords bool       // a word in the vocabulary is not merged
	byteTokens [256]int32 // <0x00> to <0xFF>, or noToken
	unknown    int32      // or noToken, which drops unknown characters
	fuseUnk    bool

	cache *wordCache
}

type pair struct{ left, right int32 }

func newBPE(m *modelSpec) (*bpe, error) {
	switch {
	case len(m.Vocab) == 0:
		return nil, errors.New("the vocabulary is empty")
	case m.Dropout != 0:
		return nil, unsupported("BPE setting", "dropout")
	case m.ContinuingSubwordPrefix != "":
		return nil, unsupported("BPE setting", "continuing_subword_prefix")
	case m.EndOfWordSuffix != "":
		return nil, unsupported("BPE setting", "end_of_word_suffix")
	}
	b := &bpe{
		vocab:      m.Vocab,
		ranks:      make(map[pair]int32, len(m.Merges)),
		merged:     make([]int32, 0, len(m.Merges)),
		wholeWords: m.IgnoreMerges,
		fuseUnk:    m.FuseUnk,
		cache:      newWordCache(),
	}
	b.unknown = b.id(m.UnkToken)
	if b.unknown == noToken && m.UnkToken != "" {
		return nil, fmt.Errorf("unk_token %q is not in the vocabulary", m.UnkToken)
	}
	for value := range b.byteTokens {
		b.byteTokens[value] = noToken
		if m.ByteFallback {
			b.byteTokens[value] = b.id(fmt.Sprintf("<0x%02X>", value))
		}
	}
	for _, merge := range m.Merges {
		left, right, both := b.id(merge[0]), b.id(merge[1]), b.id(merge[0]+merge[1])
		if left == noToken || right == noToken || both == noToken {
			return nil, fmt.Errorf("the merge of %q and %q needs a token that is not in the vocabulary", merge[0], merge[1])
		}
		if !m.tiedMerges || len(b.merged) == 0 || b.merged[len(b.merged)-1] != both {
			b.merged = append(b.merged, both)
		}
		b.ranks[pair{left, right}] = int32(len(b.merged) - 1)
	}
	return b, nil
}

func (b *bpe) id(token string) int32 {
	if id, ok := b.vocab[token]; ok {
		return id
	}
	return noToken
}

// mergeScratch is memory that one Encode call reuses from word to word.
type mergeScratch struct {
	links []link
	queue mergeQueue
}

// link names the positions of a token's neighbors, or -1 at an end of the word,
// and the rank of its merge with the next one, or -1.
type link struct{ prev, next, rank int32 }

func (b *bpe) appendWord(ids []int32, word string, scratch *mergeScratch) []int32 {
	if b.wholeWords {
		if id, ok := b.vocab[word]; ok {
			return append(ids, id)
		}
	}
	if cached, ok := b.cache.get(word); ok {
		return append(ids, cached...)
	}
	start := len(ids)
	ids = b.appendCharacters(ids, word)
	ids = ids[:start+b.merge(ids[start:], scratch)]
	b.cache.put(word, ids[start:])
	return ids
}

// appendCharacters appends the tokens of word before any merge. Like Hugging
// Face's library, it writes an unknown token only at the next known character.
func (b *bpe) appendCharacters(ids []int32, word string) []int32 {
	pendingUnknown := false
	for i, r := range word {
		char := word[i : i+utf8.RuneLen(r)]
		id, known := b.vocab[char]
		if !known && b.hasByteTokens(char) {
			for _, value := range []byte(char) {
				ids = append(ids, b.byteTokens[value])
			}
			continue
		}
		if pendingUnknown && (known || !b.fuseUnk) {
			ids = append(ids, b.unknown)
		}
		if known {
			ids = append(ids, id)
		}
		pendingUnknown = !known && b.unknown != noToken
	}
	if pendingUnknown {
		ids = append(ids, b.unknown)
	}
	return ids
}

func (b *bpe) hasByteTokens(char string) bool {
	for _, value := range []byte(char) {
		if b.byteTokens[value] == noToken {
			return false
		}
	}
	return true
}

// merge merges ids in place and returns how many remain. A linked list and a
// queue keep it close to linear, which matters because one word can be the whole prompt.
func (b *bpe) merge(ids []int32, scratch *mergeScratch) int {
	if len(ids) < 2 {
		return len(ids)
	}
	links, queue := slices.Grow(scratch.links[:0], len(ids)), &scratch.queue
	queue.start(len(ids), len(b.merged))
	for at := range int32(len(ids)) {
		links = append(links, link{at - 1, at + 1, -1})
	}
	links[len(ids)-1].next = -1
	scratch.links = links

	queueMerge := func(at int32) {
		if at < 0 {
			return
		}
		links[at].rank = -1
		if next := links[at].next; next >= 0 {
			if rank, ok := b.ranks[pair{ids[at], ids[next]}]; ok {
				links[at].rank = rank
				queue.push(rank, at)
			}
		}
	}
	for at := range int32(len(ids)) {
		queueMerge(at)
	}
	for rank, at, ok := queue.pop(); ok; rank, at, ok = queue.pop() {
		// An earlier merge may have taken either half of this one.
		if now := links[at].rank; now < 0 || b.merged[now] != b.merged[rank] {
			continue
		}
		right := links[at].next
		ids[at], links[right].rank = b.merged[rank], -1
		links[at].next = links[right].next
		if next := links[at].next; next >= 0 {
			links[next].prev = at
		}
		queueMerge(links[at].prev)
		queueMerge(at)
	}

	count := 0
	for at := int32(0); at >= 0; at = links[at].next {
		ids[count] = ids[at]
		count++
	}
	return count
}
