package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedMatcher finds added tokens in text: the leftmost, and of those the longest.
type addedMatcher struct {
	// opens says which bytes can start a token, so that most bytes need no lookup in the trie.
	opens [256]bool
	root  trieNode
}

type trieNode struct {
	next  map[byte]*trieNode
	token *addedToken
}

func (m *addedMatcher) insert(text string, token addedToken) {
	if text == "" {
		return
	}
	m.opens[text[0]] = true
	node := &m.root
	for _, b := range []byte(text) {
		if node.next == nil {
			node.next = map[byte]*trieNode{}
		}
		if node.next[b] == nil {
			node.next[b] = new(trieNode)
		}
		node = node.next[b]
	}
	if node.token == nil {
		node.token = &token
	}
}

// longest returns the longest token that text starts with, or nil.
func (m *addedMatcher) longest(text string) (token *addedToken, length int) {
	node := &m.root
	for i := range len(text) {
		node = node.next[text[i]]
		if node == nil {
			break
		}
		if node.token != nil {
			token, length = node.token, i+1
		}
	}
	return token, length
}

// split reports, in order, the added tokens in p and the non-empty text between them.
// A mark inside a token keeps it from matching. A token of one character cannot
// contain a mark, so it is skipped if mark follows it.
func (m *addedMatcher) split(p piece, mark string, onToken func(int32), onText func(piece)) {
	text := p.text
	done := 0 // all before it has been reported
	for at := 0; at < len(text); {
		if !m.opens[text[at]] {
			at++
			continue
		}
		token, length := m.longest(text[at:])
		if token == nil {
			at++
			continue
		}
		start, end := at, at+length
		at = end
		if token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		if mark != "" && strings.HasPrefix(text[end:], mark) && utf8.RuneCountInString(text[start:end]) == 1 {
			continue
		}
		if token.LStrip && done < start {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.RStrip {
			// Starting at done keeps a run of white-space tokens linear.
			end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], unicode.IsSpace))
		}
		if done < start {
			onText(p.slice(done, start))
		}
		onToken(token.ID)
		done = end
	}
	if done < len(text) {
		onText(p.slice(done, len(text)))
	}
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return isWordRune(last) || isWordRune(next)
}

// isWordRune is \w as Unicode defines it.
func isWordRune(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control)
}
