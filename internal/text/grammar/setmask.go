package grammar

import (
	"crypto/sha256"
	"math/bits"
	"slices"
)

// The cached masks know nothing of a set's earlier elements. A token of theirs can lead to a repeat
// in two ways: it goes on as an earlier element did, or it passes a comma and begins the next
// element. Few tokens do either, and those are tried one by one.

// A repeatFilter takes the tokens that lead to a repeat out of a mask.
type repeatFilter struct {
	stepper
	nodes trie
	mask  Mask
	// copied is set once mask is no longer the shared one.
	copied bool
}

// withoutRepeats corrects mask, which is that of kernel and is cached under key.
func (m *Matcher) withoutRepeats(mask Mask, kernel *itemSet, key digest) (Mask, error) {
	v := m.vocabulary
	beginning, err := v.masks.load(sha256.Sum256(key[:]), func() (Mask, int, error) {
		beginning, err := v.beginningAnElement(mask, kernel)
		return beginning, 8*len(beginning) + entryBytes, err
	})
	if err != nil {
		return nil, err
	}
	f := repeatFilter{stepper: m.stepper(), nodes: v.all, mask: mask}
	f.follow(0, int32(len(v.all)), &m.position, false)
	for i, word := range beginning {
		for ; word != 0; word &= word - 1 {
			token := int32(64*i + bits.TrailingZeros64(word))
			f.try(token, v.texts[token], m.position)
		}
	}
	m.mostWork = max(m.mostWork, f.work)
	switch {
	case f.exhausted():
		return nil, errTooAmbiguous
	case f.copied && !m.CanEnd() && f.mask.empty():
		return nil, errCannotSpell
	}
	return f.mask, nil
}

// beginningAnElement returns the tokens of mask that pass a comma and then begin an element.
func (v *Vocabulary) beginningAnElement(mask Mask, kernel *itemSet) (Mask, error) {
	beginning, w := v.emptyMask(), walk{states: map[digest]*walkState{}}
	start := w.stateAt(kernel)
	for _, token := range v.separating {
		if !mask.Has(token) {
			continue
		}
		at, separated := start, false
		for _, b := range []byte(v.texts[token][:len(v.texts[token])-1]) {
			if at.next[b] == nil {
				at.next[b] = w.follow(at, b)
			}
			at, separated = at.next[b], separated || b == setSeparator
			if separated && at.beginsElement {
				beginning.add(uint32(token))
				break
			}
		}
	}
	if w.exhausted() {
		return nil, errTooAmbiguous
	}
	return beginning, nil
}

// follow checks the nodes from first to end, which lie below p, for as long as they go on like an
// earlier element. Past a repeat it checks them all, since the cached mask counted on that repeat.
func (f *repeatFilter) follow(first, end int32, p *position, pastRepeat bool) {
	pastRepeat = pastRepeat || p.droppedRepeat
	if !pastRepeat && p.watched.empty() {
		return
	}
	for i := first; i < end && !f.exhausted(); i = f.nodes[i].end {
		node := f.nodes[i]
		if !pastRepeat && !p.watched.has(node.label) {
			continue
		}
		if next, allowed := f.advance(p, node.label); allowed {
			f.follow(i+1, node.end, &next, pastRepeat)
		} else if pastRepeat || p.first.has(node.label) {
			for _, below := range f.nodes[i:node.end] {
				f.remove(below.token)
			}
		}
	}
}

func (f *repeatFilter) try(token int32, text string, p position) {
	for i := 0; i < len(text) && f.mask.Has(token) && !f.exhausted(); i++ {
		next, allowed := f.advance(&p, text[i])
		if !allowed {
			f.remove(token)
		}
		p = next
	}
}

func (f *repeatFilter) remove(token int32) {
	if !f.mask.Has(token) {
		return
	}
	if !f.copied {
		f.mask, f.copied = slices.Clone(f.mask), true
	}
	f.mask.remove(uint32(token))
}
