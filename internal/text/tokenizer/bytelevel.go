package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Byte-level vocabularies spell each byte as a visible character: as itself in
// Latin-1 where that is visible, else as the next unused one from U+0100 on.
var runeOfByte, byteOfRune = byteAlphabet()

// byteAlphabet returns both directions of the mapping. In the second, -1 marks
// a character outside the alphabet.
func byteAlphabet() (runes [256]rune, bytes [512]int16) {
	for r := range bytes {
		bytes[r] = -1
	}
	unused := rune(0x100)
	for b := range rune(256) {
		runes[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			runes[b] = unused
			unused++
		}
		bytes[runes[b]] = int16(b)
	}
	return runes, bytes
}

func toByteAlphabet(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return text
	}
	spelled := make([]byte, 0, 64)
	for _, b := range []byte(text) {
		spelled = utf8.AppendRune(spelled, runeOfByte[b])
	}
	return string(spelled)
}

// appendFromByteAlphabet appends the bytes that token spells. A token with a
// character outside the alphabet, as added tokens can have, stands for itself.
func appendFromByteAlphabet(dst []byte, token string) []byte {
	start := len(dst)
	for _, r := range token {
		if int(r) >= len(byteOfRune) || byteOfRune[r] < 0 {
			return append(dst[:start], token...)
		}
		dst = append(dst, byte(byteOfRune[r]))
	}
	return dst
}

func byteLevel(addPrefixSpace, splitWords bool) preTokenizer {
	return func(p piece, emit func(piece)) {
		if addPrefixSpace && p.text[0] != ' ' {
			p.text = " " + p.text
		}
		for p.text != "" {
			length := len(p.text)
			if splitWords {
				length = gpt2WordLength(p.text)
			}
			emit(piece{toByteAlphabet(p.text[:length]), p.first})
			p = p.slice(length, len(p.text))
		}
	}
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// gpt2WordLength returns the length of the match, at the start of non-empty text, of
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func gpt2WordLength(text string) int {
	if text[0] == '\'' {
		for _, contraction := range contractions {
			if strings.HasPrefix(text, contraction) {
				return len(contraction)
			}
		}
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	first, _ := utf8.DecodeRuneInString(text[start:])
	class := classify(first)
	last := 0 // where the run's last character starts
	for i, r := range text[start:] {
		if classify(r) == class {
			last = start + i
			continue
		}
		if class == spaceClass && last > 0 {
			return last // The last space goes with the word after it.
		}
		return start + i
	}
	return len(text)
}

type runeClass uint8

const (
	letterClass runeClass = iota
	numberClass
	spaceClass
	otherClass
)

func classify(r rune) runeClass {
	switch {
	case unicode.IsLetter(r):
		return letterClass
	case unicode.IsSpace(r):
		return spaceClass
	case unicode.IsNumber(r):
		return numberClass
	}
	return otherClass
}
