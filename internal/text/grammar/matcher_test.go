package grammar

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

// randomOutput samples under the mask until the output ends, or reports that it
// is still going after limit tokens. visit, if not nil, sees each step.
func randomOutput(t testing.TB, g *Grammar, random *rand.Rand, limit int, visit func(*Matcher, []int32)) (text string, ended bool) {
	t.Helper()
	m := g.Matcher(testVocabulary)
	var tokens []int32
	for len(tokens) < limit {
		if visit != nil {
			visit(m, tokens)
		}
		mask := allowed(t, m)
		var options, closers []int32
		for token, text := range testVocabulary.texts {
			if mask.Has(int32(token)) {
				options = append(options, int32(token))
				if strings.ContainsAny(text, `"]}@:0`) {
					closers = append(closers, int32(token))
				}
			}
		}
		if m.CanEnd() && (options == nil || random.IntN(4) == 0) {
			return text, true
		}
		if closers != nil && random.IntN(40) < len(tokens) {
			options = closers
		}
		token := options[random.IntN(len(options))]
		advance(t, m, token)
		tokens, text = append(tokens, token), text+testVocabulary.texts[token]
	}
	return text, false
}

func TestRandomOutputsAreValid(t *testing.T) {
	forEachCase(t, func(t *testing.T, c schemaCase, g *Grammar) {
		random, judge := rand.New(rand.NewPCG(1, 1)), oracle{decode(c.schema)}
		for range 40 {
			if text, ended := randomOutput(t, g, random, 3000, nil); !ended || !judge.validText(text) {
				t.Fatalf("ended: %t, and not valid: %s", ended, text)
			}
		}
	})
}

func TestValidTextsAreAllowedHoweverTokenized(t *testing.T) {
	forEachCase(t, func(t *testing.T, c schemaCase, g *Grammar) {
		random := rand.New(rand.NewPCG(2, 2))
		for _, text := range slices.Repeat(c.accepted, 5) {
			if !(oracle{decode(c.schema)}).validText(text) {
				t.Fatalf("the oracle refuses %s", text)
			}
			m := g.Matcher(testVocabulary)
			for rest := text; rest != ""; {
				var fitting []int32
				for token, piece := range testVocabulary.texts {
					if piece != "" && strings.HasPrefix(rest, piece) {
						fitting = append(fitting, int32(token))
					}
				}
				token := fitting[random.IntN(len(fitting))]
				if !allowed(t, m).Has(token) {
					t.Fatalf("%s is refused at %s", text, rest)
				}
				advance(t, m, token)
				rest = rest[len(testVocabulary.texts[token]):]
			}
			if !m.CanEnd() {
				t.Fatalf("%s cannot end", text)
			}
		}
	})
}

func TestOtherTextsAreRefused(t *testing.T) {
	forEachCase(t, func(t *testing.T, c schemaCase, g *Grammar) {
		for _, text := range c.refused {
			if accepts(g, text) {
				t.Errorf("%s is accepted", text)
			}
		}
	})
}

func checkMaskByTrial(t *testing.T, m *Matcher) {
	t.Helper()
	mask := allowed(t, m)
	for token := int32(-1); int(token) <= len(m.vocabulary.texts); token++ {
		trial := *m
		if advances := trial.Advance(token) == nil; advances != mask.Has(token) {
			t.Fatalf("token %q advances: %t, but the mask says otherwise", m.vocabulary.text(token), advances)
		}
	}
}

func TestMaskIsTheTokensThatAdvance(t *testing.T) {
	forEachCase(t, func(t *testing.T, _ schemaCase, g *Grammar) {
		random := rand.New(rand.NewPCG(3, 3))
		for range 3 {
			randomOutput(t, g, random, 40, func(m *Matcher, _ []int32) { checkMaskByTrial(t, m) })
		}
	})
}

func TestMaskNearALengthLimit(t *testing.T) {
	for _, schema := range []string{`{"maxLength": 30}`, `{"minLength": 4, "maxLength": 30, "pattern": "^[a-h]*123$"}`} {
		m := mustCompile(t, Schema("schema", []byte(schema))).Matcher(testVocabulary)
		for advance(t, m, '"'); m.Advance('a') == nil; {
			checkMaskByTrial(t, m)
		}
	}
}

func TestMatcherIsRebuiltFromTokens(t *testing.T) {
	forEachCase(t, func(t *testing.T, c schemaCase, g *Grammar) {
		// Another process has caches of its own.
		other, err := newCompiler().compile(specNode{Kind: kindSchema, Text: c.schema})
		if err != nil {
			t.Fatal(err)
		}
		randomOutput(t, g, rand.New(rand.NewPCG(4, 4)), 40, func(m *Matcher, tokens []int32) {
			vocabulary := *testVocabulary
			vocabulary.masks = newLRU[Mask](0)
			rebuilt := other.Matcher(&vocabulary)
			advance(t, rebuilt, tokens...)
			if !slices.Equal(allowed(t, rebuilt), allowed(t, m)) || rebuilt.CanEnd() != m.CanEnd() ||
				rebuilt.position.kernel.digest() != m.position.kernel.digest() {
				t.Fatalf("the rebuilt matcher differs after %v", tokens)
			}
		})
	})
}

func TestBlanksAreBounded(t *testing.T) {
	g := mustCompile(t, JSONObject())
	if indent := "{\n" + strings.Repeat(" ", maxIndent); !accepts(g, indent+"}") || accepts(g, indent+" }") {
		t.Errorf("the indent is not bounded at %d", maxIndent)
	}
}

func TestAlikeAlternativesDoNotMultiplyWithDepth(t *testing.T) {
	const depth = 300
	g := mustCompile(t, Schema("schema", []byte(`{"anyOf": [
		{"prefixItems": [{"$ref": "#"}, {"const": 1}]}, {"prefixItems": [{"$ref": "#"}, {"const": 2}]}]}`)))
	if !accepts(g, strings.Repeat("[", depth)+"[]"+strings.Repeat(",1],2]", depth/2)) {
		t.Error("refused")
	}
}

func TestTooMuchAmbiguityIsAnError(t *testing.T) {
	run := Repeat(Literal("a"), Literal(""))
	spec := Sequence(slices.Repeat([]Spec{run}, 3000)...)
	m := mustCompile(t, spec).Matcher(NewVocabulary([][]byte{[]byte(strings.Repeat("a", 3000))}))
	if _, err := m.Allowed(); !errors.Is(err, errTooAmbiguous) {
		t.Errorf("Allowed gave %v", err)
	}
}

func TestVocabularyThatCannotGoOnIsAnError(t *testing.T) {
	m := mustCompile(t, Literal("ab")).Matcher(NewVocabulary([][]byte{[]byte("a"), nil}))
	advance(t, m, 0)
	if _, err := m.Allowed(); !errors.Is(err, errCannotSpell) {
		t.Errorf("Allowed gave %v", err)
	}
}

func TestMatchersShareAGrammarConcurrently(t *testing.T) {
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			g := mustCompile(t, Schema("shared", []byte(`{"items": {"maxLength": 9}, "minItems": 9}`)))
			if text, _ := randomOutput(t, g, rand.New(rand.NewPCG(seed, 5)), 3000, nil); !accepts(g, text) {
				t.Errorf("%s is refused", text)
			}
		})
	}
	group.Wait()
}

func FuzzAcceptedTextIsValid(f *testing.F) {
	cases := readCases(f)
	for i, c := range cases {
		f.Add(uint(i), c.accepted[0])
	}
	f.Fuzz(func(t *testing.T, i uint, text string) {
		schema := cases[i%uint(len(cases))].schema
		if accepts(mustCompile(t, Schema("schema", []byte(schema))), text) && !(oracle{decode(schema)}).validText(text) {
			t.Errorf("%s accepts %s", schema, text)
		}
	})
}
