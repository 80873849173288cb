package grammar

import (
	"fmt"
	"strings"
)

const (
	maxSpecBytes = 1 << 20
	// maxDepth bounds the nesting of a schema's JSON, and of a Spec.
	maxDepth = 128
	// maxAlternatives bounds the forms of one value, with anyOf and oneOf multiplied out.
	maxAlternatives = 512
	// maxParts bounds the schemas that one form must fit at once.
	maxParts        = 64
	maxPathBytes    = 400
	maxProperties   = 1000
	maxPatternBytes = 4096
	// maxMarkerBytes bounds the markers of one free text, all together.
	maxMarkerBytes = 1024
	// maxSize bounds a grammar's states and edges, and so its memory.
	maxSize = 500_000
	// maxCompileWork and maxStepWork count inner loops and not time, so that
	// all workers refuse the same requests. A step may visit the whole grammar.
	maxCompileWork = 8_000_000
	maxStepWork    = 4_000_000
	costlyStepWork = maxStepWork / 16
	// quickStepWork takes some tens of microseconds, and is enough for nearly every token.
	quickStepWork = 2000

	// These keep a weak model from filling its output with blanks or digits.
	maxIndent = 40
	maxDigits = 20

	// maxMatcherBytes bounds what a matcher keeps of the output so far. The widest
	// position of the largest grammar takes about half of it.
	maxMatcherBytes = 16 << 20

	grammarCacheBytes = 32 << 20
	maskCacheBytes    = 64 << 20

	// A brief compilation takes a few milliseconds. A long one can be interrupted as often.
	briefSpecBytes = 64 << 10
	briefWork      = 100_000
)

// refusal unwinds the compiler, whose every loop can run out of budget, to Compile.
type refusal struct{ error }

func refuse(path, format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %s", clipPath(path), fmt.Sprintf(format, args...))})
}

// attempt runs work, and returns its refusal.
func attempt(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// clipPath cuts out the middle of a long path, so that a message has room for its cause.
func clipPath(path string) string {
	const gap = "…"
	if len(path) <= maxPathBytes+len(gap) {
		return path
	}
	return strings.ToValidUTF8(path[:maxPathBytes/2]+gap+path[len(path)-maxPathBytes/2:], "")
}

// budget is what one compilation has used. path is where it is, for the error.
type budget struct {
	path       string
	work, size int
	// interrupt is asked after each briefWork, and stops the compilation with an error.
	interrupt func() error
	askedAt   int
}

func (b *budget) spend(work int) {
	b.work += work
	if b.work > maxCompileWork {
		refuse(b.path, "too complex: compiling takes more than %d steps", maxCompileWork)
	}
	if b.work-b.askedAt > briefWork {
		b.askedAt = b.work
		if err := b.interrupt(); err != nil {
			panic(refusal{err})
		}
	}
}

func (b *budget) grow(size int) {
	b.size += size
	b.checkSize(b.size)
}

func (b *budget) checkSize(size int) {
	if size > maxSize {
		refuse(b.path, "too large: the grammar has more than %d states and edges", maxSize)
	}
}
