package grammar

import (
	"math/rand/v2"
	"testing"
)

// largeVocabulary has the size of Qwen's: each byte, then random words, of which
// a quarter are Chinese and one in forty has punctuation.
func largeVocabulary() *Vocabulary {
	random := rand.New(rand.NewPCG(10, 10))
	tokens := make([][]byte, 152_000)
	for i := range tokens {
		if i < 256 {
			tokens[i] = []byte{byte(i)}
			continue
		}
		letters, length := []rune(" etaoinshrdlucmfwypvbgkqjxz"), 2+random.IntN(9)
		if i%40 == 1 {
			letters = []rune("\"\\\n{}[]:, 01")
		}
		var word []rune
		for range length {
			word = append(word, letters[random.IntN(1+random.IntN(len(letters)))])
		}
		if i%4 == 0 {
			word = []rune{0x4E00 + random.Int32N(5000), 0x4E00 + random.Int32N(5000)}
		}
		tokens[i] = []byte(string(word))
	}
	return NewVocabulary(tokens)
}

func BenchmarkAllowed(b *testing.B) {
	vocabulary := largeVocabulary()
	schema := func(text string) Spec { return Schema("s", []byte(text)) }
	for _, place := range []struct {
		name   string
		spec   Spec
		output string
	}{
		{"value", schema(`{}`), `{"a":`},
		{"string", schema(`{}`), `{"a": "b`},
		{"bounded string", schema(`{"maxLength": 5}`), `"b`},
		{"set of strings", schema(`{"items": {"type": "string"}, "uniqueItems": true}`), `["a","b","c`},
		{"next element of a set", schema(`{"items": {"type": "string"}, "uniqueItems": true}`), `["a","b",`},
		{"narrow pattern", schema(`{"format": "date"}`), `"20`},
		{"wide pattern", schema(`{"pattern": "^[^<>]*$", "maxLength": 20}`), `"b`},
		{"start of an answer", thinking(100, TextWithout("<tool_call>")), ""},
		{"start of reasoning", thinking(100, JSONObject()), "<think>"},
		{"reasoning", thinking(100, JSONObject()), "<think>a"},
		{"start of a raw string", Arguments("s", []byte(`{}`), qwenNotation), "<parameter=a>\n"},
		{"raw string", Arguments("s", []byte(`{}`), qwenNotation), "<parameter=a>\nb\n"},
	} {
		m := mustCompile(b, place.spec).Matcher(vocabulary)
		for _, token := range []byte(place.output) {
			advance(b, m, int32(token))
		}
		b.Run(place.name+"/cold", func(b *testing.B) {
			for b.Loop() {
				vocabulary.masks = newLRU[Mask](maskCacheBytes)
				allowed(b, m)
			}
		})
		b.Run(place.name+"/warm", func(b *testing.B) {
			for b.Loop() {
				allowed(b, m)
			}
		})
	}
}

func BenchmarkAdvance(b *testing.B) {
	m := mustCompile(b, JSONObject()).Matcher(testVocabulary)
	advance(b, m, '{', '"')
	for b.Loop() {
		advance(b, m, 'a')
	}
}
