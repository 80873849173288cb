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
	for _, place := range []struct{ name, schema, output string }{
		{"value", `{}`, `{"a":`},
		{"string", `{}`, `{"a": "b`},
		{"bounded string", `{"maxLength": 5}`, `"b`},
		{"narrow pattern", `{"format": "date"}`, `"20`},
		{"wide pattern", `{"pattern": "^[^<>]*$", "maxLength": 20}`, `"b`},
	} {
		m := mustCompile(b, Schema("s", []byte(place.schema))).Matcher(vocabulary)
		for _, token := range []byte(place.output) {
			advance(b, m, int32(token))
		}
		for _, cache := range []struct {
			name  string
			bytes int
		}{{"cold", 0}, {"warm", maskCacheBytes}} {
			b.Run(place.name+"/"+cache.name, func(b *testing.B) {
				vocabulary.masks = newLRU[Mask](cache.bytes)
				for b.Loop() {
					allowed(b, m)
				}
			})
		}
	}
}

func BenchmarkAdvance(b *testing.B) {
	m := mustCompile(b, JSONObject()).Matcher(testVocabulary)
	advance(b, m, '{', '"')
	for b.Loop() {
		advance(b, m, 'a')
	}
}
