package grammar

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
)

var errTooAmbiguous = errors.New("the schema is too ambiguous: too many of its alternatives fit the output so far")

// An item is one way to have read the output so far.
type item struct {
	at    *state
	count int
	// callers is where to go on when at's rule ends; nil in the root rule.
	callers *itemSet
}

// An itemSet never changes once a byte has been read past it. All calls to a
// rule at one place in the output share one set of callers, as in Earley's
// parser, so alternatives that start alike do not multiply with depth.
type itemSet struct {
	items  []item
	hashed bool
	hash   digest
	// The digest leaves this out, so it is that of a grammar whose sets allow repeats.
	setCall
}

// digest is equal for sets with the same future, in any matcher of a grammar.
func (s *itemSet) digest() digest {
	if s == nil {
		return digest{}
	}
	if !s.hashed {
		encoded := make([]byte, 0, 256)
		for _, it := range s.items {
			callers := it.callers.digest()
			encoded = binary.AppendUvarint(encoded, uint64(it.at.id))
			encoded = binary.AppendUvarint(encoded, uint64(it.count))
			encoded = append(encoded, callers[:]...)
		}
		s.hash, s.hashed = sha256.Sum256(encoded), true
	}
	return s.hash
}

// A position is all that can happen between two bytes.
type position struct {
	kernel  *itemSet // the items that the last byte led to
	readers []item   // those that the kernel leads to, and that can read a byte
	first   byteSet  // the bytes that they can read
	canEnd  bool
	closing string // of a reader in text that counts against the budget
	// freeTextRoom is how many plain characters surely fit.
	freeTextRoom int
	setPosition
}

// These are the sizes on a 64-bit host. They are fixed so that all workers refuse the same outputs.
const (
	itemBytes    = 24
	itemSetBytes = 88
)

// bytes is the memory of all that p refers to, outside the grammar.
func (p *position) bytes() (size int) {
	size = len(p.text)
	seen := map[*itemSet]bool{nil: true}
	for pending := []*itemSet{p.kernel, {items: p.readers}}; len(pending) > 0; {
		set := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		size += itemSetBytes + itemBytes*len(set.items) + set.earlier.size()
		for _, it := range set.items {
			if !seen[it.callers] {
				seen[it.callers] = true
				pending = append(pending, it.callers)
			}
		}
	}
	return size
}

// A stepper moves between positions, and counts its work.
type stepper struct {
	work int
	// quick lowers its limit of work.
	quick bool
	// sets is nil where the elements of sets are not compared.
	sets *setTracker
}

func (s *stepper) exhausted() bool { return s.work > maxStepWork || s.quick && s.work > quickStepWork }

// expand follows every edge that reads no byte. The result is cut short if s is exhausted.
func (s *stepper) expand(kernel *itemSet) position {
	p := position{kernel: kernel}
	seen := map[item]bool{}
	calls := map[*rule]*itemSet{}
	// These rules have matched the empty text here, perhaps before their last caller came.
	emptied := map[*rule]bool{}
	pending := append(make([]item, 0, 16), kernel.items...)
	for len(pending) > 0 && !s.exhausted() {
		it := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		s.work++
		if seen[it] {
			continue
		}
		seen[it] = true
		switch {
		case it.at.final && it.callers == nil:
			p.canEnd = true
		case it.at.final:
			pending = append(pending, s.resume(it.callers)...)
			if calls[it.at.rule] == it.callers {
				emptied[it.at.rule] = true
			}
		}
		if it.at.freeText {
			p.freeTextRoom = max(p.freeTextRoom, it.at.rule.count.max-it.count)
		}
		reads := false
		s.work += len(it.at.edges)
		for i := range it.at.edges {
			e := &it.at.edges[i]
			count, fits := e.take(it.count)
			switch after := (item{e.to, count, it.callers}); {
			case !fits:
			case e.call != nil:
				callers := calls[e.call]
				if callers == nil {
					callers = &itemSet{setCall: s.call(e.call, &p)}
					calls[e.call] = callers
					pending = append(pending, item{e.call.start(), 0, callers})
				}
				callers.items = append(callers.items, after)
				if emptied[e.call] {
					pending = append(pending, after)
				}
			case e.bytes.empty():
				pending = append(pending, after)
			default:
				reads = true
				p.first.addAll(&e.bytes)
			}
		}
		if reads {
			p.readers = append(p.readers, it)
			p.closing = cmp.Or(p.closing, it.at.closing)
		}
	}
	return p
}

// read appends to kernel the items after b, which must be in p.first.
func (s *stepper) read(kernel []item, p *position, b byte) []item {
	seen := map[item]bool{}
	for _, it := range p.readers {
		s.work += len(it.at.edges)
		for i := range it.at.edges {
			if e := &it.at.edges[i]; e.bytes.has(b) {
				if count, fits := e.take(it.count); fits {
					kernel = s.arrive(kernel, item{e.to, count, it.callers}, seen)
				}
			}
		}
	}
	return kernel
}

// arrive leaves finished rules at once, so that the kernel does not remember
// how it got here and more positions share a mask.
func (s *stepper) arrive(kernel []item, it item, seen map[item]bool) []item {
	s.work++
	if seen[it] {
		return kernel
	}
	seen[it] = true
	if len(it.at.edges) > 0 || it.callers == nil {
		return append(kernel, it)
	}
	for _, caller := range s.resume(it.callers) {
		kernel = s.arrive(kernel, caller, seen)
	}
	return kernel
}
