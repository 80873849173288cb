package tokenizer

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

const testMark = '\ufdd0'

// A marked text has the ids that a tokenizer with no control tokens would give it.
func TestMarkedTextIsPlainText(t *testing.T) {
	styles, err := os.ReadDir("testdata/models")
	if err != nil {
		t.Fatal(err)
	}
	for _, style := range styles {
		tok, plain := loadStyle(t, style.Name()), loadStyle(t, style.Name())
		var words []string
		for _, token := range tok.added {
			words = append(words, token.Content)
		}
		controls := tok.Controls(words)
		plain.rawAdded, plain.normalizedAdded = addedMatcher{}, addedMatcher{}
		words = slices.DeleteFunc(words, func(word string) bool { return strings.TrimSpace(word) == "" })
		isControl := func(id int32) bool { return controls.ids[id] && id != tok.model.unknown }
		words = append(words, "the", "é", "<", ",")
		random := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			var text []rune
			for range 1 + random.IntN(4) {
				text = append(text, []rune(words[random.IntN(len(words))]+[]string{"", " "}[random.IntN(2)])...)
			}
			// A template may join two texts.
			cut := random.IntN(len(text))
			marked := controls.Mark(string(text[:cut]), testMark) + controls.Mark(string(text[cut:]), testMark)
			got, want := controls.Encode(marked, testMark, false), plain.Encode(string(text), false)
			// Where merges alone would make a control token, the ids cannot be the same.
			if slices.ContainsFunc(got, isControl) || !slices.Equal(got, want) && !slices.ContainsFunc(want, isControl) {
				t.Fatalf("%s: %q gives %v, want %v", style.Name(), marked, got, want)
			}
		}
	}
}

func TestControlTokensInDisguise(t *testing.T) {
	const spec = `{"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]},
		"model": {"type": "BPE", "vocab": {"<": 0, "s": 1, ">": 2, "t": 3, "u": 4, "<s": 5, "<s>": 6, "<0xC2>": 7, "<0xB6>": 8},
			"merges": ["< s", "<s >"], "byte_fallback": true},
		"added_tokens": [{"id": 6, "content": "<s>", "special": true, "normalized": true}, {"id": 9, "content": "¶", "special": true},
			{"id": 10, "content": "<t>"}, {"id": 11, "content": "<u>"}]}`
	for _, test := range []struct {
		name, config, text string
		want               []int32
	}{
		{"made by merges", `{}`, "<s>", []int32{0, 1, 2}},
		{"made by the normalizer", `{}`, "＜S＞", []int32{0, 1, 2}},
		{"one character", `{}`, "¶", []int32{7, 8}},
		{"in the template, or not", `{}`, "<t><u>", []int32{0, 3, 2, 11}},
		{"listed, or not", `{"chat_control_tokens": ["<u>"]}`, "<t><u>", []int32{10, 0, 4, 2}},
	} {
		controls := mustLoad(t, asFiles(specFile, spec, "tokenizer_config.json", test.config)).Controls([]string{"a <t>"})
		if got := controls.Encode(controls.Mark(test.text, testMark), testMark, false); !controls.Spelled(test.text) || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}
