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

// threads is a state of the subset construction.
type threads struct {
	// waiting holds the instructions that wait for a character, in order, four bytes each.
	waiting string
	// matched is set once a match lies behind, and matchesAtEnd if one ends with the text.
	matched, matchesAtEnd bool
}

// search returns the texts in which a regular expression in Go's syntax finds a match.
func (c *compiler) search(source string) *dfa {
	c.spend(parsingWork(source))
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		refuse(c.path, "not supported: %v", err)
	}
	c.spend(8 * expandedSize(parsed))
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		refuse(c.path, "not supported: %v", err)
	}
	s := searcher{budget: &c.budget, program: program, visited: make([]int, len(program.Inst))}
	return explore(&c.budget, maxPatternStates, s.cuts(), s.settle(nil, syntax.EmptyBeginText), s.step,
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
	program *syntax.Prog
	// visited holds the number of the last pass to reach each instruction.
	visited []int
	pass    int
	// These are reused by each step.
	next, pending, waiting []uint32
	encoded                []byte
}

func (s *searcher) cuts() []rune {
	cuts := map[rune]bool{}
	for _, inst := range s.program.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
			refuse(s.path, `not supported: \b, \B and multi-line anchors`)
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
	s.spend(len(from.waiting) / 4)
	for rest := []byte(from.waiting); len(rest) > 0; rest = rest[4:] {
		if inst := &s.program.Inst[binary.LittleEndian.Uint32(rest)]; inst.MatchRune(r) {
			s.next = append(s.next, inst.Out)
		}
	}
	to := s.settle(s.next, 0)
	return to, to != threads{}
}

// settle follows the instructions that read nothing. A match may start anywhere.
func (s *searcher) settle(from []uint32, context syntax.EmptyOp) threads {
	if s.closure(from, context) {
		return threads{matched: true, matchesAtEnd: true}
	}
	slices.Sort(s.waiting)
	s.encoded = s.encoded[:0]
	for _, pc := range s.waiting {
		s.encoded = binary.LittleEndian.AppendUint32(s.encoded, pc)
	}
	return threads{waiting: string(s.encoded), matchesAtEnd: s.closure(from, context|syntax.EmptyEndText)}
}

// closure reports whether it reaches a match. If not, s.waiting has the instructions that it reaches.
func (s *searcher) closure(from []uint32, context syntax.EmptyOp) (matched bool) {
	s.pass++
	s.waiting = s.waiting[:0]
	pending := append(append(s.pending[:0], from...), uint32(s.program.Start))
	defer func() { s.pending = pending }()
	for len(pending) > 0 {
		pc := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if s.visited[pc] == s.pass {
			continue
		}
		s.visited[pc] = s.pass
		s.spend(1)
		switch inst := &s.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return true
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				pending = append(pending, inst.Out)
			}
		default:
			s.waiting = append(s.waiting, pc)
		}
	}
	return false
}
