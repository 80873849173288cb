package tokenizer

import (
	"fmt"
	"strconv"
	"strings"
)

// decoderRules is the "decoder" of tokenizer.json, reduced to rules that look at one
// token at a time. That is what makes decoding incremental.
type decoderRules struct {
	spaced       bool // no decoder: tokens are joined by spaces
	byteLevel    bool
	byteFallback bool // <0x0A> is a byte
	replacements []replacement

	// Up to stripCount copies of strip are cut from the start of the text.
	strip      string
	stripCount int
}

type replacement struct{ old, new, newInFirstToken string }

// decoderStages gives the one order in which decoders reduce to such rules.
var decoderStages = map[string]int{"Replace": 1, "Metaspace": 1, "ByteFallback": 2, "ByteLevel": 2, "Fuse": 3, "Strip": 4}

func newDecoderRules(decoder *component) (decoderRules, error) {
	s := decoderRules{spaced: decoder == nil}
	previous, fused := "", false
	for _, step := range decoder.steps() {
		stage, ok := decoderStages[step.Type]
		if !ok {
			return s, unsupported("decoder", step.Type)
		}
		if before := decoderStages[previous]; stage < before || stage == before && stage > 1 {
			return s, fmt.Errorf("%w after %q", unsupported("decoder", step.Type), previous)
		}
		previous = step.Type

		switch step.Type {
		case "Replace":
			if step.Pattern.String == "" {
				return s, fmt.Errorf("%w without a String pattern", unsupported("decoder", step.Type))
			}
			s.replacements = append(s.replacements, replacement{step.Pattern.String, step.Content, step.Content})
		case "Metaspace":
			if step.Replacement == "" {
				return s, unsupported("Metaspace replacement", step.Replacement)
			}
			rule := replacement{old: step.Replacement, new: " "}
			if step.prependScheme() == "never" {
				rule.newInFirstToken = " "
			}
			s.replacements = append(s.replacements, rule)
		case "ByteFallback":
			s.byteFallback = true
		case "ByteLevel":
			s.byteLevel, fused = true, true
		case "Fuse":
			fused = true
		case "Strip":
			if !fused || step.Stop != 0 || step.Content == "" {
				return s, fmt.Errorf("%w, except at the start of fused text", unsupported("decoder", step.Type))
			}
			s.strip, s.stripCount = step.Content, step.Start
		}
	}
	return s, nil
}

// appendBytes appends the bytes of token. first says that it opens the text.
func (s *decoderRules) appendBytes(dst []byte, token string, first bool) []byte {
	for _, rule := range s.replacements {
		with := rule.new
		if first {
			with = rule.newInFirstToken
		}
		token = strings.ReplaceAll(token, rule.old, with)
	}
	if s.byteLevel {
		return appendFromByteAlphabet(dst, token)
	}
	if s.byteFallback && len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if value, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
			return append(dst, byte(value))
		}
	}
	if s.spaced && !first && token != "" {
		dst = append(dst, ' ')
	}
	return append(dst, token...)
}
