package tokenizer

import (
	"cmp"
	"slices"

	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

// applyLlamaClass does what transformers 5 does with a Llama model's SentencePiece
// tokenizer: it keeps the vocabulary, and lets the settings, not tokenizer.json,
// say where a leading space goes. Mistral and Qwen models that name the same class
// keep their file's pipeline, and so do byte-level tokenizers.
func applyLlamaClass(s *spec, config *tokenconfig.Config) {
	isByteLevel := func(c *component) bool { return c.Type == "ByteLevel" }
	if config.Class != tokenconfig.LlamaClass || cmp.Or(config.ModelType, "llama") != "llama" ||
		slices.ContainsFunc(slices.Concat(s.PreTokenizer.steps(), s.Decoder.steps()), isByteLevel) {
		return
	}
	const mark = "▁"
	scheme := "never"
	decoders := []*component{{Type: "Replace", Pattern: patternSpec{String: mark}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"}}
	if trueByDefault(config.AddPrefixSpace) {
		decoders = append(decoders, &component{Type: "Strip", Content: " ", Start: 1})
		scheme = "first"
		if config.Legacy {
			scheme = "always" // after every special token too
		}
	}
	s.Normalizer = nil
	s.PreTokenizer = &component{Type: "Metaspace", Replacement: mark, PrependScheme: scheme, Split: new(false)}
	s.Decoder = &component{Type: "Sequence", Decoders: decoders}
	s.Model.ByteFallback, s.Model.FuseUnk = true, true
}
