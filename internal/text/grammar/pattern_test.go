package grammar

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func randomPattern(random *rand.Rand, depth int) string {
	pieces := []string{"a", "b", "-", ".", "[ab]", "a*", "b?", ".*", "^", "$", `\b`, `\B`}
	if depth > 0 {
		pieces = append(pieces, "(?=§)", "(?!§)", "(?=§)", "(?!§)", "(§|§)", "(?:a§)+", "(?<name>§){1,2}")
	}
	var pattern string
	for range 1 + random.IntN(3) {
		pattern += pieces[random.IntN(len(pieces))]
	}
	for strings.Contains(pattern, "§") {
		pattern = strings.Replace(pattern, "§", randomPattern(random, depth-1), 1)
	}
	return pattern
}

func checkRandomPattern(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 12))
	pattern, c := randomPattern(random, 2), newCompiler()
	c.interrupt = t.Context().Err
	var language *dfa
	if err := attempt(func() { language = c.pattern("pattern", pattern) }); err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	// ECMA-262 lets no name come twice, and a name changes no match.
	other := regexp2.MustCompile(strings.ReplaceAll(pattern, "?<name>", ""), regexp2.ECMAScript)
	for range 40 {
		text := make([]byte, random.IntN(6))
		for i := range text {
			text[i] = "aab-"[random.IntN(4)]
		}
		if want, _ := other.MatchString(string(text)); language.matches(string(text)) != want {
			t.Fatalf("%s finds a match in %q: %t", pattern, text, !want)
		}
	}
}

func TestPatternsMatchAsInABacktrackingEngine(t *testing.T) {
	for seed := range uint64(300) {
		checkRandomPattern(t, seed)
	}
}

func FuzzRandomPattern(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(checkRandomPattern)
}
