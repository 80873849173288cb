// Package tokenizer turns text into token ids and back, as Hugging Face's
// tokenizers library does for BPE models, byte-level or SentencePiece-style.
//
// It owns the tokenizer files of a model folder, which Load takes as bytes. A
// component that it does not implement is an error at load, so encoding and
// decoding cannot fail. A Tokenizer is safe for concurrent use; a Decoder
// belongs to one stream.
package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// noToken is the id of a token that does not exist.
const noToken int32 = -1

// Tokenizer encodes and decodes with one model's vocabulary.
type Tokenizer struct {
	// The stages of Encode, in order.
	rawAdded        addedMatcher
	normalizers     []normalizer
	normalizedAdded addedMatcher
	preTokenizers   []preTokenizer
	model           *bpe
	frame           frame

	tokens   []string // by id, before the decoder's rules; empty for an unused id
	special  []bool   // by id
	decoding decoderRules

	added []addedToken
	// listedControls is nil unless the settings name the tokens that structure a chat.
	listedControls []string

	eos           int32
	maxTokenBytes int
	fingerprint   [32]byte
}

// Encode returns the ids of text. With addSpecial they are framed by the tokens
// that the model expects around a prompt, such as BOS. Added tokens that are
// spelled out in text are recognized either way. Bytes that are not UTF-8 are
// read as U+FFFD.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int32 {
	return t.encode(text, "", addSpecial, t.model.appendWord)
}

// encode drops mark, unless it is empty, once the added tokens have been found.
func (t *Tokenizer) encode(text, mark string, addSpecial bool, appendWord func([]int32, string, *mergeScratch) []int32) []int32 {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, replacementChar)
	}
	ids := make([]int32, 0, len(text)/4+4)
	if addSpecial {
		ids = append(ids, t.frame.before...)
	}

	var scratch mergeScratch
	addToken := func(id int32) { ids = append(ids, id) }
	addText := chain(t.preTokenizers, func(word piece) { ids = appendWord(ids, word.text, &scratch) })
	addUnmarked := func(p piece) {
		p.text = strings.ReplaceAll(p.text, mark, "")
		if p.text != "" {
			addText(p)
		}
	}
	t.rawAdded.split(piece{text: text, first: true}, mark, addToken, func(p piece) {
		p.text = t.normalize(p.text)
		t.normalizedAdded.split(p, mark, addToken, addUnmarked)
	})

	if addSpecial {
		ids = append(ids, t.frame.after...)
	}
	return ids
}

// Decode returns the text of ids: what a Decoder gives for them one by one.
func (t *Tokenizer) Decode(ids []int32, skipSpecial bool) string {
	decoder := t.NewDecoder(nil, skipSpecial)
	var text []byte
	for _, id := range ids {
		text = decoder.appendText(text, id)
	}
	return string(text) + decoder.Flush()
}

// TokenBytes returns the bytes that id stands for in the middle of a text. They
// need not be whole characters. An id outside the vocabulary has none. The
// caller owns the result.
func (t *Tokenizer) TokenBytes(id int32) []byte {
	return t.decoding.appendBytes(nil, t.token(id), false)
}

// IsSpecial reports whether id is a token that decoding can skip, such as BOS.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.token(id) != "" && t.special[id] }

// MaxTokenBytes returns the length of the longest token, so that a caller can
// refuse text far beyond the context without encoding it.
func (t *Tokenizer) MaxTokenBytes() int { return t.maxTokenBytes }

// Frame returns how many tokens addSpecial puts before and after a text.
func (t *Tokenizer) Frame() (before, after int) { return len(t.frame.before), len(t.frame.after) }

// EOS returns the id of the folder's eos_token, if it names one.
func (t *Tokenizer) EOS() (int32, bool) { return t.eos, t.eos != noToken }

// Fingerprint is a digest of all that decides how t encodes and decodes. Byte
// order marks, line endings, white space and key order do not change it.
func (t *Tokenizer) Fingerprint() [32]byte { return t.fingerprint }

// token returns "" for an unknown id: models pad their output layer beyond the
// vocabulary, and can sample from the padding.
func (t *Tokenizer) token(id int32) string {
	if id < 0 || int(id) >= len(t.tokens) {
		return ""
	}
	return t.tokens[id]
}
