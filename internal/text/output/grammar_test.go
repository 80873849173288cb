package output

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// walker writes random outputs over a vocabulary of single bytes and whole tags.
type walker struct {
	tokens     [][]byte
	tags       int
	vocabulary *grammar.Vocabulary
	random     *rand.Rand
}

func newWalker(format *Format) *walker {
	w := &walker{random: rand.New(rand.NewPCG(3, 4))}
	tools := format.toolsOrHermes()
	for _, text := range append(format.Markers(), tools.marker, tools.arguments.AfterValue, `"`, "}", "]", ")", "\n", "12", "null") {
		if text != "" {
			w.tokens = append(w.tokens, []byte(text))
		}
	}
	w.tags = len(w.tokens)
	for b := range 256 {
		w.tokens = append(w.tokens, []byte{byte(b)})
	}
	w.vocabulary = grammar.NewVocabulary(w.tokens)
	return w
}

func (w *walker) matcher(t *testing.T, plan *Plan) *grammar.Matcher {
	t.Helper()
	compiled, err := grammar.Compile(t.Context(), plan.Grammar())
	if err != nil {
		t.Fatal(err)
	}
	return compiled.Matcher(w.vocabulary)
}

// walk favours the tags, so that free text soon ends and often has them.
func (w *walker) walk(t *testing.T, plan *Plan) (pieces []string) {
	t.Helper()
	matcher := w.matcher(t, plan)
	for {
		mask, err := matcher.Allowed()
		if err != nil {
			t.Fatal(err)
		}
		var allowed []int
		onlyTags := w.random.IntN(2) == 0
		for token := range w.tokens {
			if mask.Has(int32(token)) && (token < w.tags || !onlyTags || allowed == nil || allowed[0] >= w.tags) {
				allowed = append(allowed, token)
			}
		}
		if matcher.CanEnd() && (allowed == nil || w.random.IntN(12) == 0) {
			return pieces
		}
		token := allowed[w.random.IntN(len(allowed))]
		if err := matcher.Advance(int32(token)); err != nil {
			t.Fatal(err)
		}
		pieces = append(pieces, string(w.tokens[token]))
	}
}

// accepts reports whether the plan's grammar has text, in the longest tokens.
func (w *walker) accepts(t *testing.T, plan *Plan, text string) bool {
	t.Helper()
	matcher := w.matcher(t, plan)
	for text != "" {
		longest := w.tags + int(text[0])
		for token, tag := range w.tokens[:w.tags] {
			if len(tag) > len(w.tokens[longest]) && startsWith(text, tag) {
				longest = token
			}
		}
		if matcher.Advance(int32(longest)) != nil {
			return false
		}
		text = text[len(w.tokens[longest]):]
	}
	return matcher.CanEnd()
}

const oddName = `say "<é>"`

var mixedFunctions = []Function{
	{Name: "now", Strict: true},
	{Name: "loose", Parameters: []byte(`{"$ref": "#/nowhere"}`)},
	{Name: oddName, Strict: true, Parameters: []byte(`{"required": ["text", "count"], "properties": {
		"text": {"type": "string", "maxLength": 6}, "count": {"type": "integer", "minimum": 1, "maximum": 99},
		"note": {"type": ["string", "null"], "maxLength": 4},
		"rows": {"type": "array", "maxItems": 2, "items": {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}}}}`)},
}

// isValid checks a call to mixedFunctions without the help of package grammar.
func isValid(c call) bool {
	var arguments struct {
		Text, Note *string
		Count      int
		Rows       []struct{ On *bool }
	}
	decoder := json.NewDecoder(strings.NewReader(c.Arguments))
	decoder.DisallowUnknownFields()
	switch {
	case !json.Valid([]byte(c.Arguments)) || c.Arguments[0] != '{':
		return false
	case c.Name == "now":
		return strings.Join(strings.Fields(c.Arguments), "") == "{}"
	case c.Name != oddName:
		return c.Name == "loose"
	}
	return decoder.Decode(&arguments) == nil && arguments.Text != nil && utf8.RuneCountInString(*arguments.Text) <= 6 &&
		arguments.Count >= 1 && arguments.Count <= 99 && len(arguments.Rows) <= 2 &&
		!slices.ContainsFunc(arguments.Rows, func(row struct{ On *bool }) bool { return row.On == nil })
}

const walks = 4

func TestGrammarAndParserAgree(t *testing.T) {
	strict := []Function{mixedFunctions[0], mixedFunctions[2]}
	answers := []string{`{"name": "<tool_call>[TOOL_CALLS]<|end|>"}`, "\n [now]"}
	requests := map[string]Request{
		"one forced call": {Functions: strict, Forced: true, ThinkingBudget: -1},
		"forced calls":    {Functions: strict, Forced: true, Parallel: true, ThinkingBudget: 3, Prompt: "A:"},
		"auto":            {Functions: mixedFunctions, Parallel: true, ThinkingBudget: -1},
		"answer or calls": {Functions: mixedFunctions, Answer: grammar.Choice(answers...), ThinkingBudget: -1},
	}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		format := detect(t, templates[name]+`</think>\n`)
		w, called := newWalker(format), map[string]bool{}
		for _, mode := range slices.Sorted(maps.Keys(requests)) {
			request := requests[mode]
			plan := format.Plan(t.Context(), request)
			for range walks {
				pieces := w.walk(t, plan)
				got := parse(t, plan, pieces...)
				ok := !slices.ContainsFunc(got.Calls, func(c call) bool { return !isValid(c) }) && (request.Parallel || len(got.Calls) <= 1)
				if request.Forced || request.Answer != "" {
					ok = ok && (got.Calls != nil && got.Content == "" || !request.Forced && got.Calls == nil && slices.Contains(answers, got.Content))
				}
				if !ok {
					t.Fatalf("%s, %s: %q was read as %q", name, mode, strings.Join(pieces, ""), got)
				}
				for _, c := range got.Calls {
					called[c.Name] = true
				}
			}
		}
		if !called["now"] || !called[oddName] {
			t.Errorf("%s: only %v were called", name, called)
		}
	}
}

func TestWhatGrammarsAllow(t *testing.T) {
	now := "<tool_call>\n" + `{"name": "now", "arguments": {}}` + "\n</tool_call>"
	loose := strings.NewReplacer("now", "loose", "{}", `{"b": 1}`).Replace(now)
	badNow := strings.Replace(loose, "loose", "now", 1)
	for _, test := range []struct {
		name, template   string
		request          Request
		allowed, refused []string
	}{
		{"forced", thinking, Request{Functions: mixedFunctions[:1], Forced: true, Parallel: true, ThinkingBudget: -1},
			[]string{now, now + "\n" + now + "\n", "<think>" + badNow + "</think>\n\n" + now}, []string{"", "Hi" + now, badNow, "<think>" + now}},
		{"forced with no format", "", Request{Functions: mixedFunctions[:1], Forced: true},
			[]string{now}, []string{now + "\n" + now, "<think></think>" + now}},
		{"strict", thinking, Request{Functions: mixedFunctions, Parallel: true, ThinkingBudget: -1},
			[]string{"", "Hi <think>", "Hi\n" + now + "\n" + loose, "<think>" + badNow + "</think>Hi"}, []string{badNow, "Hi" + badNow, taggedCall}},
		{"strict and bare", templates["llama3"], Request{Functions: mixedFunctions},
			[]string{"Hi {}", `<|python_tag|>{"name": "now", "parameters": {}}`}, []string{` {"name":"now","parameters":{"b":1}}`}},
		{"restricted", thinking, Request{Functions: mixedFunctions[1:2], Restricted: true, ThinkingBudget: -1},
			[]string{loose, "Hi"}, []string{now}},
		{"a budget", thinking, Request{ThinkingBudget: 3},
			[]string{"Hi", "\n<think>abc</think>Hello", "<think></think>"}, []string{"<think>abcd</think>", " \n<think>abcd"}},
		{"a budget after the prompt's tag", thinking, Request{Prompt: "<think>\n", ThinkingBudget: 0},
			[]string{"</think>Hi"}, []string{"a</think>", ""}},
		{"a budget in Harmony", templates["harmony"], Request{ThinkingBudget: 3},
			[]string{analysis + "<|channel|>final<|message|>Hi"}, []string{analysis + analysis, strings.Replace(analysis, "Hm", "Hmm", 1) + "<|channel|>final<|message|>"}},
		{"an answer", thinking, Request{Answer: grammar.Choice("yes"), ThinkingBudget: -1},
			[]string{"yes", "<think>no</think>\n\nyes"}, []string{"<think>yes", "<think></think>\n\nno"}},
		{"an answer beside a function that is not strict", thinking, Request{Answer: grammar.Choice("yes"), Functions: []Function{{Name: "now"}}},
			[]string{"yes", now}, []string{badNow}},
	} {
		format := detect(t, test.template)
		w, plan := newWalker(format), format.Plan(t.Context(), test.request)
		for _, text := range slices.Concat(test.allowed, test.refused) {
			if want := slices.Contains(test.allowed, text); w.accepts(t, plan, text) != want {
				t.Errorf("%s: %q is allowed: %t", test.name, text, !want)
			}
		}
	}
}

func TestAFaultySchemaNamesItsFunction(t *testing.T) {
	for parameters, want := range map[string]string{
		`{"$ref": "#/nowhere"}`: `tools["f"].function.parameters.$ref: `,
		`{"type": "string"}`:    `tools["f"].function.parameters: no value`,
	} {
		request := Request{Functions: []Function{{Name: "ok"}, {Name: "f", Parameters: []byte(parameters)}}, Forced: true}
		_, err := grammar.Compile(t.Context(), detect(t, "").Plan(t.Context(), request).Grammar())
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", parameters, err, want)
		}
	}
}
