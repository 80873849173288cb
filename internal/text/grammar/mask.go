package grammar

import (
	"crypto/sha256"
	"slices"
	"strings"
)

// Mask is a set of tokens: token i is bit i%64 of word i/64.
type Mask []uint64

// Has reports whether token is in m. Ids beyond the vocabulary are not.
func (m Mask) Has(token int32) bool {
	return token >= 0 && int(token/64) < len(m) && m[token/64]>>(token%64)&1 != 0
}

func (m Mask) add(token uint32) { m[token/64] |= 1 << (token % 64) }

func (m Mask) remove(token uint32) { m[token/64] &^= 1 << (token % 64) }

func (m Mask) empty() bool {
	return !slices.ContainsFunc(m, func(word uint64) bool { return word != 0 })
}

func (v *Vocabulary) emptyMask() Mask { return make(Mask, (len(v.texts)+63)/64) }

// longestPrefixOf returns the tokens that spell the most of text and nothing else.
func (v *Vocabulary) longestPrefixOf(text string) (Mask, error) {
	return v.masks.load(sha256.Sum256([]byte(text)), func() (Mask, int, error) {
		mask, longest := v.emptyMask(), 0
		for token, spelled := range v.texts {
			if len(spelled) < max(1, longest) || !strings.HasPrefix(text, spelled) {
				continue
			}
			if len(spelled) > longest {
				clear(mask)
				longest = len(spelled)
			}
			mask.add(uint32(token))
		}
		if longest == 0 {
			return nil, 0, errCannotSpell
		}
		return mask, 8*len(mask) + entryBytes, nil
	})
}

// mask finds the tokens that can follow kernel, and counts its work.
func (v *Vocabulary) mask(kernel *itemSet) (mask Mask, work int, err error) {
	w := walk{states: map[digest]*walkState{}}
	path := make([]*walkState, v.longestToken+1)
	path[0] = w.stateAt(kernel)
	mask, nodes := v.emptyMask(), v.all
	// Whether it has room decides on a plain token, if all have or nothing else could read one.
	room := min(path[0].freeTextRoom, v.longestToken)
	if room == v.longestToken || !slices.ContainsFunc(kernel.items, func(it item) bool { return !it.at.freeText }) {
		nodes = v.others
		copy(mask, v.plain)
		for _, tooLong := range v.plainByLength[room+1:] {
			for _, token := range tooLong {
				mask.remove(uint32(token))
			}
		}
	}

	for i := int32(0); int(i) < len(nodes) && !w.exhausted(); {
		node := &nodes[i]
		from := path[node.depth]
		if !from.first.has(node.label) {
			i = node.end
			continue
		}
		if node.token >= 0 {
			mask.add(uint32(node.token))
		}
		i++
		if i < node.end {
			if from.next[node.label] == nil {
				from.next[node.label] = w.follow(from, node.label)
			}
			path[node.depth+1] = from.next[node.label]
		}
	}
	if w.exhausted() {
		return nil, w.work, errTooAmbiguous
	}
	return mask, w.work, nil
}

// A walk over the trie meets few distinct positions, and builds a deterministic
// automaton of them as it goes. It starts afresh for each mask, so that its
// memory and its verdict on ambiguity depend on nothing else.
type walk struct {
	stepper
	states  map[digest]*walkState
	scratch []item
}

type walkState struct {
	position
	next [256]*walkState
	// Neighbouring bytes mostly lead to the same place.
	lastKernel []item
	last       *walkState
}

func (w *walk) follow(from *walkState, b byte) *walkState {
	w.scratch = w.read(w.scratch[:0], &from.position, b)
	if !slices.Equal(w.scratch, from.lastKernel) {
		from.lastKernel = slices.Clone(w.scratch)
		from.last = w.stateAt(&itemSet{items: from.lastKernel})
	}
	return from.last
}

func (w *walk) stateAt(kernel *itemSet) *walkState {
	key := kernel.digest()
	if w.states[key] == nil {
		const allocationWork = 100
		w.work += allocationWork
		w.states[key] = &walkState{position: w.expand(kernel)}
	}
	return w.states[key]
}
