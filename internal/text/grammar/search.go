package grammar

import (
	"encoding/binary"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// A thread is one way to match: an instruction, and the number of the conditions on the text that follows.
type thread struct{ pc, conditions uint32 }

// threads is a state of the subset construction.
type threads struct {
	// waiting holds the threads that wait for a character, in order, eight bytes each.
	waiting string
	// matched is set once a match lies behind, and matchesAtEnd if one ends with the text.
	matched, matchesAtEnd bool
}

// textStart stands for the character before the first.
const textStart = -1

// search returns the texts in which a regular expression in Go's syntax finds a
// match. Each of its capturing groups is empty, and stands for one of lookaheads.
func (c *compiler) search(source string, lookaheads []lookahead) *dfa {
	c.spend(parsingWork(source))
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		cannotEnforce(c.path, "not supported: %v", err)
	}
	if parsed.MaxCap() != len(lookaheads) {
		cannotEnforce(c.path, "not supported: its groups are not those of ECMA-262")
	}
	c.spend(8 * expandedSize(parsed))
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		cannotEnforce(c.path, "not supported: %v", err)
	}
	s := searcher{budget: &c.budget, program: program, conditions: newConditions(&c.budget, lookaheads)}
	s.restarts = s.settle(nil, 'a') != threads{} || s.settle(nil, ' ') != threads{}
	return explore(&c.budget, maxPatternStates, s.cuts(), s.settle(nil, textStart), s.step,
		func(at threads) bool { return at.matchesAtEnd })
}

var foldingFlag = regexp.MustCompile(`\(\?[a-zA-Z-]*i`)

// parsingWork covers what Go's parser is slow at: it copies a table for each
// Unicode class, and folds the case of a range one character at a time.
func parsingWork(source string) int {
	const tableWork, foldingWork = 2000, 100_000
	tables := strings.Count(strings.ToLower(source), `\p`)
	if foldingFlag.MatchString(source) {
		return foldingWork * (tables + strings.Count(source, "-"))
	}
	return tableWork * tables
}

// expandedSize is about the size of re's program, which is known before making it.
func expandedSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)
	if re.Op == syntax.OpCharClass {
		size = 1 + len(re.Rune)/8
	}
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return size
}

type searcher struct {
	*budget
	program    *syntax.Prog
	conditions *conditions
	// restarts is set if a match may start after some character, whether that is in a word or not.
	restarts bool
	// visited holds the number of the last pass to reach each thread, by its conditions and instruction.
	visited [][]int
	pass    int
	// These are reused by each step.
	next, pending []thread
	waiting       []uint64
	encoded       []byte
}

const wordBoundaries = syntax.EmptyWordBoundary | syntax.EmptyNoWordBoundary

func (s *searcher) cuts() []rune {
	cuts := map[rune]bool{}
	add := func(d *dfa) {
		for _, cut := range d.cuts {
			cuts[cut] = true
		}
	}
	for _, ahead := range s.conditions.lookaheads {
		add(ahead.later)
	}
	for _, inst := range s.program.Inst {
		switch assertion := syntax.EmptyOp(inst.Arg); {
		case inst.Op != syntax.InstEmptyWidth:
		case assertion&(syntax.EmptyBeginLine|syntax.EmptyEndLine) != 0:
			cannotEnforce(s.path, "not supported: multi-line anchors")
		case assertion&wordBoundaries != 0:
			add(startsWithWord)
		}
		for i, r := range inst.Rune {
			cuts[r+rune(i%2)] = true
		}
		if len(inst.Rune) == 1 {
			// The parser writes [Aa] as one character that folds.
			for r := unicode.SimpleFold(inst.Rune[0]); ; r = unicode.SimpleFold(r) {
				cuts[r], cuts[r+1] = true, true
				if r == inst.Rune[0] {
					break
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(cuts))
}

func (s *searcher) step(from threads, r rune) (threads, bool) {
	if from.matched {
		return from, true
	}
	s.next = s.next[:0]
	s.spend(len(from.waiting) / 8)
	for rest := []byte(from.waiting); len(rest) > 0; rest = rest[8:] {
		t := thread{binary.LittleEndian.Uint32(rest), binary.LittleEndian.Uint32(rest[4:])}
		// A thread that has matched stays until its conditions are decided.
		if inst := &s.program.Inst[t.pc]; inst.Op != syntax.InstMatch {
			if !inst.MatchRune(r) {
				continue
			}
			t.pc = inst.Out
		}
		if conditions, possible := s.conditions.step(t.conditions, r); possible {
			s.next = append(s.next, thread{t.pc, conditions})
		}
	}
	to := s.settle(s.next, r)
	return to, s.restarts || to != threads{}
}

// settle follows the instructions that read nothing. A match may start anywhere.
func (s *searcher) settle(from []thread, previous rune) threads {
	if s.closure(from, previous, false) {
		return threads{matched: true, matchesAtEnd: true}
	}
	slices.Sort(s.waiting)
	s.encoded = s.encoded[:0]
	for _, t := range s.waiting {
		s.encoded = binary.LittleEndian.AppendUint64(s.encoded, t)
	}
	return threads{waiting: string(s.encoded), matchesAtEnd: s.closure(from, previous, true)}
}

// closure reports whether it reaches a match. If not, s.waiting has the threads that it reaches.
func (s *searcher) closure(from []thread, previous rune, atEnd bool) (matched bool) {
	s.pass++
	s.waiting = s.waiting[:0]
	pending := append(append(s.pending[:0], from...), thread{pc: uint32(s.program.Start)})
	defer func() { s.pending = pending }()
	for len(pending) > 0 {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !s.visit(t) {
			continue
		}
		switch inst := &s.program.Inst[t.pc]; inst.Op {
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, thread{inst.Out, t.conditions}, thread{inst.Arg, t.conditions})
		case syntax.InstCapture, syntax.InstNop, syntax.InstEmptyWidth:
			if conditions, possible := s.assert(inst, t.conditions, previous, atEnd); possible {
				pending = append(pending, thread{inst.Out, conditions})
			}
		default:
			if inst.Op == syntax.InstMatch && (t.conditions == noConditions || atEnd && s.conditions.holdAtEnd(t.conditions)) {
				return true
			}
			s.waiting = append(s.waiting, uint64(t.conditions)<<32|uint64(t.pc))
		}
	}
	return false
}

// visit reports whether t is new to this pass.
func (s *searcher) visit(t thread) bool {
	for int(t.conditions) >= len(s.visited) {
		s.spend(len(s.program.Inst))
		s.visited = append(s.visited, make([]int, len(s.program.Inst)))
	}
	last := &s.visited[t.conditions][t.pc]
	if *last == s.pass {
		return false
	}
	*last = s.pass
	s.spend(1)
	return true
}

// assert returns a thread's conditions after an instruction that reads nothing, if it can pass.
func (s *searcher) assert(inst *syntax.Inst, conditions uint32, previous rune, atEnd bool) (uint32, bool) {
	switch assertion := syntax.EmptyOp(inst.Arg); {
	case inst.Op == syntax.InstCapture && inst.Arg%2 == 0:
		return s.conditions.addLookahead(conditions, int(inst.Arg/2)-1, previous)
	case inst.Op != syntax.InstEmptyWidth:
		return conditions, true
	case assertion&wordBoundaries != 0:
		return s.conditions.addNextIsWord(conditions, syntax.IsWordChar(previous) != (assertion == syntax.EmptyWordBoundary))
	case assertion == syntax.EmptyBeginText:
		return conditions, previous == textStart
	}
	return conditions, atEnd
}
