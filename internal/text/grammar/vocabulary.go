package grammar

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Vocabulary is a model's tokens, with a bounded cache of masks. Make one for each model.
type Vocabulary struct {
	texts        []string
	longestToken int
	all          trie

	// Nearly all tokens are plain: they can stand inside a JSON string as they are, and
	// end no marker. In free text their length decides, and only the others need a walk.
	plain         Mask
	plainByLength [][]int32 // in characters
	others        trie

	// separating holds the tokens that go on after a comma, and so may begin the next element of a set.
	separating []int32

	masks *lru[Mask]
}

// NewVocabulary takes the bytes of each token id. A token with none is never
// allowed: pass nil for special tokens, but not for added tokens that are text,
// such as Qwen's <tool_call>.
func NewVocabulary(tokenBytes [][]byte) *Vocabulary {
	v := &Vocabulary{
		texts: make([]string, len(tokenBytes)),
		masks: newLRU[Mask](maskCacheBytes),
	}
	var sorted []int32
	for token, text := range tokenBytes {
		if len(text) > 0 {
			v.texts[token] = string(text)
			v.longestToken = max(v.longestToken, len(text))
			sorted = append(sorted, int32(token))
			if slices.Contains(text[:len(text)-1], setSeparator) {
				v.separating = append(v.separating, int32(token))
			}
		}
	}
	v.plain, v.plainByLength = v.emptyMask(), make([][]int32, v.longestToken+1)
	for token, text := range tokenBytes {
		if length := plainLength(text); length > 0 {
			v.plain.add(uint32(token))
			v.plainByLength[length] = append(v.plainByLength[length], int32(token))
		}
	}
	slices.SortFunc(sorted, func(a, b int32) int { return strings.Compare(v.texts[a], v.texts[b]) })
	v.all = newTrie(sorted, v.texts)
	v.others = newTrie(slices.DeleteFunc(sorted, v.plain.Has), v.texts)
	return v
}

func (v *Vocabulary) text(token int32) string {
	if token < 0 || int(token) >= len(v.texts) {
		return ""
	}
	return v.texts[token]
}

// isPlain leaves out the brackets that models' markers start and end with.
func isPlain(r rune) bool { return r >= ' ' && !strings.ContainsRune(`"\<>[]`, r) }

// plainLength counts an unfinished last character as one.
func plainLength(text []byte) (length int32) {
	for ; len(text) > 0; length++ {
		if !utf8.FullRune(text) {
			return length + 1
		}
		r, size := utf8.DecodeRune(text)
		if !isPlain(r) || r == utf8.RuneError && size == 1 {
			return 0
		}
		text = text[size:]
	}
	return length
}

// A trie is its nodes in preorder. Tokens with equal bytes are siblings.
type trie []trieNode

type trieNode struct {
	label byte
	depth int32 // the bytes before label
	token int32 // that ends here, or -1
	end   int32 // the first node that is not below this one
}

func newTrie(sorted []int32, texts []string) (nodes trie) {
	var path []int
	leave := func(depth int) {
		for _, node := range path[depth:] {
			nodes[node].end = int32(len(nodes))
		}
		path = path[:depth]
	}
	for _, token := range sorted {
		text, depth := texts[token], 0
		for depth < min(len(path), len(text)-1) && nodes[path[depth]].label == text[depth] {
			depth++
		}
		for leave(depth); depth < len(text); depth++ {
			path = append(path, len(nodes))
			nodes = append(nodes, trieNode{label: text[depth], depth: int32(depth), token: -1})
		}
		nodes[len(nodes)-1].token = token
	}
	leave(0)
	return nodes
}
