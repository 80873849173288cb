package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

const replacementChar = string(utf8.RuneError)

// Decoder turns a stream of ids into text, in constant time for each. It is not
// safe for concurrent use.
type Decoder struct {
	tokenizer   *Tokenizer
	skipSpecial bool
	kept        []int32

	started bool   // a token has been decoded
	toStrip int    // how many leading characters may still be cut
	pending []byte // the start of a character whose end has not come
	buffer  []byte
}

// NewDecoder returns a decoder for the tokens that follow prompt, which may be
// nil. The prompt decides whether their first space is kept, and a character
// that it leaves unfinished comes out with the token that finishes it.
func (t *Tokenizer) NewDecoder(prompt []int32, skipSpecial bool) *Decoder {
	d := &Decoder{tokenizer: t, skipSpecial: skipSpecial, toStrip: t.decoding.stripCount}
	// Only the start and the end of a prompt affect what follows it.
	for ; len(prompt) > 0 && (!d.started || d.toStrip > 0); prompt = prompt[1:] {
		d.buffer = d.appendText(d.buffer[:0], prompt[0])
	}
	tail := len(prompt)
	d.buffer = d.buffer[:0]
	for tail > 0 && len(d.buffer) < utf8.UTFMax {
		tail--
		if d.hasText(prompt[tail]) {
			d.buffer = t.decoding.appendBytes(d.buffer, t.token(prompt[tail]), false)
		}
	}
	if tail > 0 {
		d.pending = d.pending[:0]
	}
	for _, id := range prompt[tail:] {
		d.buffer = d.appendText(d.buffer[:0], id)
	}
	return d
}

// Detach makes what follows come out as its tokens' bytes alone. It drops a
// character that the prompt left unfinished, and strips no leading space.
func (d *Decoder) Detach() { d.pending, d.started, d.toStrip = d.pending[:0], true, 0 }

// Keep has these special tokens come out, even if the others are skipped.
func (d *Decoder) Keep(tokens []int32) { d.kept = tokens }

// Skips reports whether id is left out for being special.
func (d *Decoder) Skips(id int32) bool {
	return d.skipSpecial && d.tokenizer.IsSpecial(id) && !slices.Contains(d.kept, id)
}

func (d *Decoder) hasText(id int32) bool { return d.tokenizer.token(id) != "" && !d.Skips(id) }

// Push returns the whole characters that id completes, which may be none. Bytes
// that cannot be part of a character become U+FFFD.
func (d *Decoder) Push(id int32) string {
	d.buffer = d.appendText(d.buffer[:0], id)
	return string(d.buffer)
}

// Flush ends the stream. It returns U+FFFD for a character left unfinished.
func (d *Decoder) Flush() string {
	count := len(d.pending)
	if !d.tokenizer.decoding.byteFallback {
		count = min(count, 1)
	}
	d.pending = d.pending[:0]
	return strings.Repeat(replacementChar, count)
}

func (d *Decoder) appendText(text []byte, id int32) []byte {
	if !d.hasText(id) {
		return text
	}
	t := d.tokenizer
	d.pending = t.decoding.appendBytes(d.pending, t.token(id), !d.started)
	d.started = true

	rest := d.pending
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		// Byte fallback gives one U+FFFD for each bad byte, and byte-level one for each broken character.
		if r == utf8.RuneError && size == 1 && !t.decoding.byteFallback {
			size = brokenLength(rest)
		}
		rest = rest[size:]
		if d.toStrip > 0 && string(r) == t.decoding.strip {
			d.toStrip--
			continue
		}
		d.toStrip = 0
		text = utf8.AppendRune(text, r)
	}
	d.pending = append(d.pending[:0], rest...)
	return text
}

// brokenLength returns how many bytes of an invalid sequence one U+FFFD stands
// for: the longest start of a valid character, or else one.
func brokenLength(invalid []byte) int {
	length := 1
	for length < len(invalid) && !utf8.FullRune(invalid[:length+1]) {
		length++
	}
	return length
}
