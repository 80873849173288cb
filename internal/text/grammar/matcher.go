package grammar

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

// leastMeasuredBytes spares an ordinary matcher a measurement at each token.
const leastMeasuredBytes = 64 << 10

var (
	errCannotSpell  = errors.New("the model has no token for the text that the schema requires next")
	errKeepsTooMuch = fmt.Errorf("the schema is too ambiguous: the ways to read the output so far take over %d MiB", maxMatcherBytes>>20)
)

// Matcher follows one output through a grammar.
type Matcher struct {
	grammar    *Grammar
	vocabulary *Vocabulary
	position   position
	// spent is the tokens that have counted against the grammar's budget.
	spent int
	// mostWork is that of its hardest token or mask, and lastWork that of its last token.
	mostWork, lastWork int
	// bytes is the size of position when it was last measured, and unmeasured the work since.
	bytes, unmeasured int
}

// Matcher returns a matcher at the start of an output.
func (g *Grammar) Matcher(vocabulary *Vocabulary) *Matcher {
	// The first position holds each state at most once, so it cannot exhaust a stepper.
	var s stepper
	start := s.expand(&itemSet{items: []item{{at: g.root.start()}}})
	return &Matcher{grammar: g, vocabulary: vocabulary, position: start, lastWork: s.work, bytes: start.bytes()}
}

// Clone returns a matcher that goes on from the same place by itself. It is cheap, as positions are never changed.
func (m *Matcher) Clone() *Matcher { return new(*m) }

// Advance takes the next token. After an error the matcher is as it was.
func (m *Matcher) Advance(token int32) error { return m.advance(token, m.stepper()) }

// TryAdvance is Advance and then Allowed, for a caller that must not be held up. It
// reports false, and leaves the matcher as it was, if the token is refused, takes
// more than a little work, or leads to a mask that is not in the cache.
func (m *Matcher) TryAdvance(token int32) (Mask, bool) {
	// With sets, a cached mask still needs correcting.
	if m.grammar.hasSets || m.lastWork > quickStepWork || m.bytes > leastMeasuredBytes || m.mustClose() {
		return nil, false
	}
	next := *m
	if next.advance(token, stepper{quick: true}) != nil || next.mustClose() {
		return nil, false
	}
	_, key := next.maskKey()
	mask, found := m.vocabulary.masks.get(key)
	if found {
		*m = next
	}
	return mask, found
}

func (m *Matcher) advance(token int32, s stepper) error {
	text := m.vocabulary.text(token)
	if text == "" {
		return fmt.Errorf("token %d is not text, so the grammar does not allow it", token)
	}
	if m.mustClose() {
		if mask, _ := m.Allowed(); !mask.Has(token) {
			return fmt.Errorf("token %d is beyond the budget of %d tokens", token, m.grammar.maxTokens)
		}
	}
	p := m.position
	for i := range len(text) {
		next, allowed := s.advance(&p, text[i])
		if s.exhausted() {
			return errTooAmbiguous
		}
		if !allowed {
			return fmt.Errorf("the grammar does not allow token %d here", token)
		}
		p = next
	}
	// A step adds at most one item. So a position cannot double between two
	// measurements, and measuring costs no more than the steps did.
	bytes, unmeasured := m.bytes, m.unmeasured+s.work
	if unmeasured*itemBytes > max(bytes, leastMeasuredBytes) {
		bytes, unmeasured = p.bytes(), 0
		if bytes > maxMatcherBytes {
			return errKeepsTooMuch
		}
	}
	if m.position.closing != "" && p.closing != "" {
		m.spent++
	}
	m.position, m.mostWork, m.lastWork = p, max(m.mostWork, s.work), s.work
	m.bytes, m.unmeasured = bytes, unmeasured
	return nil
}

// mustClose reports whether the output is in text that has used up the budget.
func (m *Matcher) mustClose() bool { return m.position.closing != "" && m.spent >= m.grammar.maxTokens }

// Bytes is about how much memory the matcher keeps, apart from its grammar. It allows
// for slices that have grown to twice their length.
func (m *Matcher) Bytes() int { return 2 * m.bytes }

// CanEnd reports whether the output so far is complete.
func (m *Matcher) CanEnd() bool { return m.position.canEnd }

// Costly reports whether a token or a mask has taken this matcher far more work than is usual.
func (m *Matcher) Costly() bool { return m.mostWork > costlyStepWork }

// Allowed returns the tokens that may come next, stop tokens aside. The mask is
// shared and must not be changed. It is empty only if CanEnd. An error fails the
// request: the grammar is too ambiguous here, or no token can spell what must follow.
func (m *Matcher) Allowed() (Mask, error) {
	v := m.vocabulary
	if m.mustClose() {
		return v.longestPrefixOf(m.position.closing)
	}
	kernel, key := m.maskKey()
	mask, err := v.masks.load(key, func() (Mask, int, error) {
		mask, work, err := v.mask(kernel)
		m.mostWork = max(m.mostWork, work)
		if err != nil {
			return nil, 0, err
		}
		if !m.CanEnd() && mask.empty() {
			return nil, 0, errCannotSpell
		}
		return mask, 8*len(mask) + entryBytes, nil
	})
	if err != nil || !m.grammar.hasSets {
		return mask, err
	}
	return m.withoutRepeats(mask, kernel, key)
}

// maskKey returns the kernel that decides the next mask, and that mask's key in the cache.
func (m *Matcher) maskKey() (*itemSet, digest) {
	kernel := forgetDistantBounds(m.position.kernel, m.vocabulary.longestToken)
	kernelDigest := kernel.digest()
	return kernel, sha256.Sum256(slices.Concat(m.grammar.digest[:], kernelDigest[:]))
}

// forgetDistantBounds resets the counts that have passed their minimum and that
// no token can take to their maximum, so that a long string keeps one mask.
func forgetDistantBounds(kernel *itemSet, longestToken int) *itemSet {
	items := slices.Clone(kernel.items)
	for i, it := range items {
		if r := it.at.rule; it.count > r.count.min && it.count+longestToken+r.longestNeed <= r.count.max {
			items[i].count = r.count.min
		}
	}
	return &itemSet{items: items}
}
