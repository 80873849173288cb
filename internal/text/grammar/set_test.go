package grammar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomSet has elements with few values, so that random outputs use them up.
func randomSet(random *rand.Rand, depth int) string {
	items := []string{
		`{"type": "boolean"}`, `{"enum": [1, 10, 1.0, 101, "a"]}`, `{"pattern": "^[ab,]{0,2}$"}`,
		`{"type": "integer", "minimum": 0, "maximum": 12}`, `{"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.5}`,
	}
	if depth > 0 {
		items = append(items, `§`, `{"properties": {"a": §, "b": {"const": 1}}}`, `{"anyOf": [§, §]}`,
			`{"anyOf": [§, {"items": {"const": 1}, "maxItems": 2}]}`)
	}
	item := items[random.IntN(len(items))]
	for strings.Contains(item, "§") {
		item = strings.Replace(item, "§", randomSet(random, depth-1), 1)
	}
	return fmt.Sprintf(`{"uniqueItems": true, "minItems": %d, "items": %s}`, random.IntN(5), item)
}

// checkRandomSet fails at an invalid output, at a dead end, and at a mask that is not the tokens that advance.
func checkRandomSet(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 13))
	schema := randomSet(random, 2)
	g, err := Compile(t.Context(), Schema("s", []byte(schema)))
	if err != nil {
		if !strings.Contains(err.Error(), "too few different values") {
			t.Fatalf("%s: %v", schema, err)
		}
		return
	}
	t.Log(schema)
	text, ended := randomOutput(t, g, random, 100, func(m *Matcher, _ []int32) { checkMaskByTrial(t, m) })
	if ended && !(oracle{decode(schema)}).validText(text) {
		t.Fatalf("%s is allowed", text)
	}
}

func TestRandomSetsHaveNoRepeatAndNoDeadEnd(t *testing.T) {
	for seed := range uint64(12) {
		checkRandomSet(t, seed)
	}
}

func FuzzRandomSet(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(checkRandomSet)
}

func TestASetLeavesTheSharedMasksAlone(t *testing.T) {
	g := mustCompile(t, Schema("s", []byte(`{"items": {"type": "string"}, "uniqueItems": true}`)))
	for _, output := range []string{`["a","a`, `["b","a`, `["a","a`} {
		m := g.Matcher(testVocabulary)
		for _, b := range []byte(output) {
			advance(t, m, int32(b))
		}
		if mayEnd := allowed(t, m).Has('"'); mayEnd != (output[2] == 'b') {
			t.Errorf("the string may end after %s: %t", output, mayEnd)
		}
	}
}

func TestASetHoldsManyElementsAndCountsTheirMemory(t *testing.T) {
	const elements = 300
	m := mustCompile(t, Schema("s", []byte(`{"items": {"type": "string"}, "uniqueItems": true}`))).Matcher(testVocabulary)
	text := "[" + numbered(elements, `"<n> of many"`)
	for _, b := range []byte(text) {
		advance(t, m, int32(b))
	}
	if size := m.position.bytes(); size < len(text) || size > 10*len(text) || m.Costly() {
		t.Errorf("%d bytes of output take %d, and are costly: %t", len(text), size, m.Costly())
	}
}
