package scriptedmodel

import (
	"fmt"
	"slices"
	"strings"
)

const (
	startOfAnswer = "<|assistant|>"
	endOfTurn     = "<|end|>"
	endOfThought  = "</think>"
	gap           = "\n\n"
	byteTokens    = 256
)

// vocabulary holds the text of each token: first every byte, then the tokens of the scripts.
type vocabulary []string

func newVocabulary(scripts []script) vocabulary {
	pieces := []string{startOfAnswer, endOfTurn}
	for _, s := range scripts {
		pieces = append(pieces, s.cue)
		for _, step := range s.steps() {
			pieces = append(pieces, step.to)
		}
	}
	slices.Sort(pieces)
	tokens := make(vocabulary, byteTokens)
	for i := range tokens {
		tokens[i] = string([]byte{byte(i)})
	}
	return append(tokens, slices.Compact(pieces)...)
}

func (v vocabulary) id(text string) int { return slices.Index(v, text) }

// tokenizer is the content of tokenizer.json. It has no merges, so a prompt
// takes one token for each byte that is not part of a tag or of the gap.
func (v vocabulary) tokenizer() object {
	ids, added := object{}, []object{}
	for id, text := range v {
		switch {
		case id < byteTokens:
			text = fmt.Sprintf("<0x%02X>", id)
		case text[0] == '<' || text == gap:
			added = append(added, object{"id": id, "content": text, "special": strings.HasPrefix(text, "<|"), "normalized": false})
		}
		ids[text] = id
	}
	return object{
		"model":        object{"type": "BPE", "vocab": ids, "merges": []string{}, "byte_fallback": true},
		"added_tokens": added,
		"decoder":      object{"type": "Sequence", "decoders": []object{{"type": "ByteFallback"}, {"type": "Fuse"}}},
	}
}
