package tokenizer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// Wherever the prompt ends, the stream goes on exactly where the prompt's text stopped.
func TestStreamContinuesThePrompt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := readTexts(t)
	for _, style := range styles {
		tok := loadStyle(t, style)
		for range 200 {
			ids := tok.Encode(texts[random.IntN(len(texts))], true)
			for range random.IntN(4) {
				ids = slices.Insert(ids, random.IntN(len(ids)+1), random.Int32N(1000)-10)
			}
			cut, skip := random.IntN(len(ids)+1), random.IntN(2) == 0

			rest := tok.NewDecoder(ids[:cut], skip)
			parts := slices.Concat(pushAll(tok.NewDecoder(nil, skip), ids[:cut]), pushAll(rest, ids[cut:]), []string{rest.Flush()})
			if slices.ContainsFunc(parts, func(part string) bool { return !utf8.ValidString(part) }) {
				t.Fatalf("%s: a part of %q splits a character", style, parts)
			}
			if want := tok.Decode(ids, skip); strings.Join(parts, "") != want {
				t.Fatalf("%s: %v cut at %d streams as %q, want %q", style, ids, cut, parts, want)
			}
		}
	}
}

func TestBytesComeOutAsSoonAsTheyAreDecided(t *testing.T) {
	const bad = "\ufffd"
	for _, test := range []struct {
		style, bytes string
		want         []string // for each byte, then for Flush
	}{
		{"gpt2", "😀\n", []string{"", "", "", "😀", "\n", ""}},
		{"gpt2", "\xf0\x9f\x98a", []string{"", "", "", bad + "a", ""}},
		{"gpt2", "\x80\xed\xa0", []string{bad, "", bad + bad, ""}},
		{"gpt2", "\xf0\x9f", []string{"", "", bad}},
		{"llama2", "é\n\xf0\x9f", []string{"", "é", "\n", "", "", bad + bad}},
		{"llama2", "\xf0\x9fa", []string{"", "", bad + bad + "a", ""}},
	} {
		tok := loadStyle(t, test.style)
		var ids []int32
		for _, b := range []byte(test.bytes) {
			id := int32(0)
			for !slices.Equal(tok.TokenBytes(id), []byte{b}) {
				id++
			}
			ids = append(ids, id)
		}
		decoder := tok.NewDecoder(nil, true)
		if got := append(pushAll(decoder, ids), decoder.Flush()); !slices.Equal(got, test.want) {
			t.Errorf("%s, %q: got %q, want %q", test.style, test.bytes, got, test.want)
		}
	}
}

func TestIDsOutsideTheVocabularyHaveNoText(t *testing.T) {
	for _, style := range styles {
		tok := loadStyle(t, style)
		ids := tok.Encode("the fox", false)
		for _, id := range []int32{-1, 5000, 1<<31 - 1} {
			padded := slices.Concat([]int32{id}, ids, []int32{id})
			if got := tok.Decode(padded, false); got != tok.Decode(ids, false) || len(tok.TokenBytes(id)) != 0 {
				t.Errorf("%s: with id %d, the text is %q and its bytes are %q", style, id, got, tok.TokenBytes(id))
			}
		}
	}
}

func pushAll(decoder *Decoder, ids []int32) []string {
	var parts []string
	for _, id := range ids {
		parts = append(parts, decoder.Push(id))
	}
	return parts
}
