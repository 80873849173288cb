package grammar

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// frameVocabulary has each byte at its own id, then markers, pieces of them, and tokens that straddle them.
var frameVocabulary = func() *Vocabulary {
	var tokens [][]byte
	for b := range 256 {
		tokens = append(tokens, []byte{byte(b)})
	}
	for text := range strings.SplitSeq("<think>¦</think>¦</¦think¦>\n¦.</¦></¦>ab¦ab¦aa¦aba¦ the¦é¦\xe6\x97¦</parameter>¦\n</¦parameter¦\n</parameter>\n¦</arg_value>¦"+
		`<|"|>¦<|¦"|>¦<escape>¦null¦true¦None¦12¦[]¦{}¦",¦"}¦a</`, "¦") {
		tokens = append(tokens, []byte(text))
	}
	return NewVocabulary(tokens)
}()

func tokenOf(t testing.TB, text string) int32 {
	t.Helper()
	token := slices.Index(frameVocabulary.texts, text)
	if token < 0 {
		t.Fatalf("there is no token %q", text)
	}
	return int32(token)
}

func tokensIn(mask Mask, v *Vocabulary) (tokens []int32) {
	for token := range int32(len(v.texts)) {
		if mask.Has(token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// randomFrame is randomOutput for frameVocabulary. It favours markers and punctuation.
func randomFrame(t testing.TB, g *Grammar, random *rand.Rand, limit int, visit func(*Matcher, []int32)) (text string, ended bool) {
	t.Helper()
	m := g.Matcher(frameVocabulary)
	var tokens []int32
	for len(tokens) < limit {
		if visit != nil {
			visit(m, tokens)
		}
		options := tokensIn(allowed(t, m), frameVocabulary)
		if m.CanEnd() && (options == nil || random.IntN(4) == 0) {
			return text, true
		}
		favoured := slices.DeleteFunc(slices.Clone(options), func(token int32) bool {
			return token < 256 && !strings.ContainsRune("\"]}),:=<>\n0", token)
		})
		if len(favoured) > 0 && random.IntN(4) > 0 {
			options = favoured
		}
		token := options[random.IntN(len(options))]
		advance(t, m, token)
		tokens, text = append(tokens, token), text+frameVocabulary.texts[token]
	}
	return text, false
}

// checkResuming walks through spec. At each step the mask must be the tokens that
// advance, and a process with caches of its own must get the same from the tokens.
func checkResuming(t *testing.T, spec Spec, random *rand.Rand) {
	t.Helper()
	elsewhere, err := briefQueue.compile(t.Context(), spec, t.Context().Err)
	if err != nil {
		t.Fatal(err)
	}
	randomFrame(t, mustCompile(t, spec), random, 30, func(m *Matcher, tokens []int32) {
		checkMaskByTrial(t, m)
		for _, token := range []int32{'a', '>'} {
			tried, advanced := *m, *m
			if mask, taken := tried.TryAdvance(token); taken {
				advance(t, &advanced, token)
				if !slices.Equal(mask, allowed(t, &advanced)) || tried.spent != advanced.spent {
					t.Fatalf("%s differs by TryAdvance after %v", spec, tokens)
				}
			}
		}
		vocabulary := *frameVocabulary
		vocabulary.masks = newLRU[Mask](0)
		resumed := elsewhere.Matcher(&vocabulary)
		advance(t, resumed, tokens...)
		if !slices.Equal(allowed(t, resumed), allowed(t, m)) || resumed.CanEnd() != m.CanEnd() {
			t.Fatalf("%s resumes differently after %v", spec, tokens)
		}
	})
}

// textsOver returns every text of up to length letters.
func textsOver(letters string, length int) []string {
	texts := []string{""}
	for i := 0; len(texts[i]) < length; i++ {
		for _, letter := range letters {
			texts = append(texts, texts[i]+string(letter))
		}
	}
	return texts
}

// checkFreeText compares frames around first and second with a plain search in text.
func checkFreeText(t *testing.T, first, second string, texts ...string) {
	t.Helper()
	start := func(text string) int {
		return slices.IndexFunc(textsAfterEachByte(text), func(rest string) bool {
			return strings.HasPrefix(rest, first) || strings.HasPrefix(rest, second)
		})
	}
	free := TextWithout(first, second)
	for spec, want := range map[Spec]func(string) bool{
		free: func(text string) bool { return start(text) < 0 },
		Sequence(free, Literal(first), TextWithout()): func(text string) bool {
			return start(text) >= 0 && strings.HasPrefix(text[start(text):], first)
		},
		Repeat(Until(first, 1000), Literal("")): func(text string) bool {
			pieces := strings.Split(text, first)
			return len(pieces) > 1 && pieces[len(pieces)-1] == ""
		},
		Sequence(NotFollowedBy(first), NotFollowedBy(second), Repeat(TextWithout(), Literal(""))): func(text string) bool {
			return start(text) != 0
		},
	} {
		g := mustCompile(t, spec)
		for _, text := range texts {
			if accepts(g, text) != want(text) {
				t.Fatalf("%s accepts %q: %t", spec, text, !want(text))
			}
		}
	}
}

func textsAfterEachByte(text string) (rests []string) {
	for i := range len(text) {
		rests = append(rests, text[i:])
	}
	return rests
}

func TestFreeTextEndsWhereAReaderFindsTheFirstMarker(t *testing.T) {
	texts := append(textsOver("abc", 5), "\xff\x00ab", "ababab", "aabaab")
	for _, pair := range [][2]string{{"aa", "c"}, {"aba", "bc"}, {"ab", "cab"}, {"bc", "abca"}, {"aab", "aa"}} {
		checkFreeText(t, pair[0], pair[1], texts...)
	}
}

func FuzzFreeText(f *testing.F) {
	f.Add("</think>", "<tool_call>", "a</th</think><tool")
	f.Fuzz(func(t *testing.T, first, second, text string) {
		_, err := Compile(t.Context(), Sequence(TextWithout(first, second), Literal(first)))
		if err == nil && len(first+second+text) < 200 && strings.ToValidUTF8(first+" "+second, "") == first+" "+second {
			checkFreeText(t, first, second, text)
		}
	})
}

func thinking(budget int, answer Spec) Spec {
	return Sequence(Either(Sequence(Literal("<think>"), Until("</think>", budget)), NotFollowedBy("<think>")), answer)
}

func TestFramesResumeFromAnyPrefix(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 11))
	for _, spec := range []Spec{
		thinking(3, JSONObject()), thinking(0, TextWithout()), thinking(-1, Regex("r", `(?s).*`)), Until("aba", 2),
		Repeat(Until("</think>", 5), Literal("<think>")), TextWithout("ab", "</think>"), Regex("r", `[^<]*<think>é{2,4}`),
		Sequence(NotFollowedBy("ab", "</think>"), TextWithout("<think>")), Schema("s", []byte(`{"pattern": "^[^<]*$", "maxLength": 6}`)),
	} {
		checkResuming(t, spec, random)
	}
}

func TestASpentBudgetAllowsOnlyTheMarker(t *testing.T) {
	twice := Sequence(Until("</think>", 3), Literal("<think>"), Until("</think>", 3))
	for _, test := range []struct {
		spec         Spec
		free, forced []string
	}{
		{thinking(2, Literal("")), []string{"<think>", " the", "a"}, []string{"</think>"}},
		{thinking(0, Literal("")), []string{"<think>"}, []string{"</think>"}},
		{thinking(2, Literal("")), []string{"<", "think", ">", "a", ".</"}, []string{"think", ">"}},
		{Until("</think>\n", 1), []string{"a"}, []string{"</think>", "\n"}},
		{Until("aab", 2), []string{"b", "aa"}, []string{"b"}},
		{twice, []string{"a", "a", "</think>", "<think>", "a"}, []string{"</think>"}},
		{twice, []string{"a", "a", "a", "</think>", "<think>"}, []string{"</think>"}},
	} {
		m := mustCompile(t, test.spec).Matcher(frameVocabulary)
		for _, text := range test.free {
			advance(t, m, tokenOf(t, text))
		}
		for _, text := range test.forced {
			if got := tokensIn(allowed(t, m), frameVocabulary); !slices.Equal(got, []int32{tokenOf(t, text)}) {
				t.Fatalf("after %q, %d tokens are allowed and not just %q", test.free, len(got), text)
			}
			advance(t, m, tokenOf(t, text))
		}
		if !m.CanEnd() {
			t.Errorf("%q and %q cannot end", test.free, test.forced)
		}
	}
}

func TestNoOutputEscapesItsBudget(t *testing.T) {
	const budget = 4
	random := rand.New(rand.NewPCG(12, 12))
	for _, answer := range []Spec{TextWithout(), Regex("r", `(?s).*`)} {
		g, reached := mustCompile(t, thinking(budget, answer)), 0
		for range 150 {
			text, spent := "", 0
			randomFrame(t, g, random, 12, func(_ *Matcher, tokens []int32) {
				if len(tokens) == 0 {
					return
				}
				wasThinking := strings.HasPrefix(text, "<think>")
				text += frameVocabulary.texts[tokens[len(tokens)-1]]
				// What may be the start of the marker is not held against the budget.
				if wasThinking && !strings.Contains(text, "</think>") && !strings.HasPrefix("</think>", text[strings.LastIndex(text, "<"):]) {
					spent++
				}
			})
			if spent > budget {
				t.Fatalf("%q thinks for %d tokens", text, spent)
			}
			reached = max(reached, spent)
		}
		if reached != budget {
			t.Errorf("no output thinks for more than %d tokens", reached)
		}
	}
}

func TestMasksAreSharedAcrossTokensAndBudgets(t *testing.T) {
	vocabulary := *frameVocabulary
	vocabulary.masks = newLRU[Mask](maskCacheBytes)
	for _, budget := range []int{50, 60} {
		m := mustCompile(t, Until("</think>", budget)).Matcher(&vocabulary)
		for range 40 {
			advance(t, m, 'a')
			allowed(t, m)
		}
	}
	if made := len(vocabulary.masks.entries); made != 1 {
		t.Errorf("%d masks were made", made)
	}
}

func TestRegexMatchesTheWholeText(t *testing.T) {
	texts := append(textsOver("ab\n", 4), "é", "aé", "\xc3", `"`, `\`)
	for _, pattern := range []string{``, `a`, `a|bb`, `^a+$`, `^a|b$`, `(a|b)*\n?`, `[^b]{1,2}`, `(?s).b?`, `["\\]`} {
		g, want := mustCompile(t, Regex("r", pattern)), regexp.MustCompile(`^(?:`+pattern+`)$`)
		for _, text := range texts {
			if accepts(g, text) != (want.MatchString(text) && text != "\xc3") {
				t.Errorf("%s accepts %q: %t", pattern, text, accepts(g, text))
			}
		}
	}
	if g := mustCompile(t, Regex("r", `(?!aa)[ab]{2}`)); accepts(g, "aa") || !accepts(g, "ab") {
		t.Error("a leading lookahead is not enforced")
	}
}

func TestBadFrames(t *testing.T) {
	for _, pattern := range []string{`a)(b`, `a|b)(c`, `a\`, `a|b\`, `(a`, `(a)\1`} {
		checkRefusal(t, Regex("structured_outputs.regex", pattern), "structured_outputs.regex: not supported")
	}
	checkRefusal(t, Regex("r", `a^b`), "r: no text matches")
	checkRefusal(t, TextWithout(""), "a marker is empty")
	checkRefusal(t, Until(strings.Repeat("a", maxMarkerBytes+1), 1), "more than 1024 bytes")
	checkRefusal(t, Sequence(Until("a", 1), Until("b", 2)), "budgets of both 1 and 2 tokens")
	checkRefusal(t, Sequence(NotFollowedBy("a"), Literal("ab")), "no text satisfies it")
	checkRefusal(t, Arguments("s", []byte("{}"), Notation{BeforeValue: "="}), "unknown or incomplete")
}

func TestSpecsKeepTheirEncoding(t *testing.T) {
	const want = `{"kind":"sequence","parts":[{"kind":"literal","text":"a"},{"kind":"object","name":"json_object","text":"{}"}]}`
	if got := Sequence(Literal("a"), JSONObject()); got != want {
		t.Errorf("got %s", got)
	}
}

func TestTryAdvanceTakesOnlyQuickTokensWithACachedMask(t *testing.T) {
	vocabulary := *frameVocabulary
	vocabulary.masks = newLRU[Mask](maskCacheBytes)
	wide := Sequence(slices.Repeat([]Spec{Optional(Literal("c"))}, quickStepWork)...)
	g := mustCompile(t, Sequence(Literal("ab"), wide))
	first, second := g.Matcher(&vocabulary), g.Matcher(&vocabulary)
	if _, taken := first.TryAdvance('a'); taken {
		t.Fatal("it made a mask")
	}
	advance(t, first, 'a')
	want := allowed(t, first)
	if mask, taken := second.TryAdvance('a'); !taken || !slices.Equal(mask, want) {
		t.Fatalf("taken: %t, with the mask %x", taken, mask)
	}
	advance(t, first, 'b')
	allowed(t, first)
	for _, token := range "xb" {
		if _, taken := second.TryAdvance(token); taken {
			t.Fatalf("it took %c", token)
		}
	}
	advance(t, second, 'b')
}
