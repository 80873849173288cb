package generate

import (
	"slices"
	"strings"
)

// stopScanner finds stop strings in text that arrives bit by bit. It holds back
// only what could still become one. Text and stops are whole UTF-8 characters,
// so every cut falls between characters.
type stopScanner struct {
	stops       []string
	includeStop bool
	held        string
	// unseen marks the bytes of held that are scanned but not shown. It is empty or as long as held.
	unseen []bool
}

// push returns the text that is now safe to show, and the stop string that ended
// it, if any. The stop that is complete first wins, and of those the longest, so
// the result does not depend on how the text was cut into tokens. Unless
// mayStop, a stop that this text completes is passed over for good.
//
// skipped is the text of a special token that the reply leaves out. It is scanned if
// a stop string spells it in full, so that "end" does not stop at <|im_end|>.
func (s *stopScanner) push(text, skipped string, mayStop bool) (safe, stop string) {
	if !slices.ContainsFunc(s.stops, func(stop string) bool { return skipped != "" && strings.Contains(stop, skipped) }) {
		skipped = ""
	}
	if skipped != "" || len(s.unseen) > 0 {
		seen := len(s.held) + len(text) - len(s.unseen)
		s.unseen = slices.Concat(s.unseen, make([]bool, seen), slices.Repeat([]bool{true}, len(skipped)))
	}
	text = s.held + text + skipped
	end := len(text) + 1
	for _, candidate := range s.stops {
		from := max(0, len(s.held)-len(candidate)+1)
		start := strings.Index(text[from:], candidate)
		if start < 0 || !mayStop {
			continue
		}
		if e := from + start + len(candidate); e < end || e == end && len(candidate) > len(stop) {
			end, stop = e, candidate
		}
	}
	if stop != "" {
		safe = s.release(text[:end-len(stop)])
		if s.includeStop {
			safe += stop
		}
		return safe, stop
	}
	hold := s.firstOpenMatch(text)
	s.held = text[hold:]
	return s.release(text[:hold]), ""
}

// flush returns the text that was held back, at the end of a choice.
func (s *stopScanner) flush() string { return s.release(s.held) }

// release returns what is shown of the next scanned text.
func (s *stopScanner) release(text string) string {
	if len(s.unseen) == 0 {
		return text
	}
	var shown []byte
	for i := range len(text) {
		if !s.unseen[i] {
			shown = append(shown, text[i])
		}
	}
	s.unseen = s.unseen[len(text):]
	return string(shown)
}

// firstOpenMatch returns where the longest tail of text that begins a stop string starts.
func (s *stopScanner) firstOpenMatch(text string) int {
	for start := range len(text) {
		for _, stop := range s.stops {
			if strings.HasPrefix(stop, text[start:]) {
				return start
			}
		}
	}
	return len(text)
}
