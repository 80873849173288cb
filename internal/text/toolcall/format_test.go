package toolcall

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/text/grammar"
)

func TestDetect(t *testing.T) {
	for _, test := range []struct {
		template string
		want     Format
		known    bool
	}{
		{`{{ '<tool_call>\n{"name": "' + call.name }}`, Hermes, true},
		{`<|start_header_id|>{{ '{"name": "' + call.name + '", ' + '"parameters": ' }}`, Llama3, true},
		{`<|start_header_id|>{{ '<tool_call>' }} "parameters"`, Hermes, true},
		{`<|start_header_id|>{{ message.content }}`, Hermes, false},
		{`{{ '<tool_call>\n<function=' + call.name }}`, Hermes, false},
		{`[TOOL_CALLS]`, Hermes, false},
		{"", Hermes, false},
	} {
		if got, known := Detect(test.template); got != test.want || known != test.known {
			t.Errorf("Detect(%q) = %s, %t; want %s, %t", test.template, got, known, test.want, test.known)
		}
	}
}

// randomOutput walks spec over a vocabulary of single bytes and whole tags.
func randomOutput(t *testing.T, spec grammar.Spec, random *rand.Rand) (pieces []string) {
	t.Helper()
	tokens := [][]byte{[]byte(openTag), []byte(closeTag)}
	for b := range 256 {
		tokens = append(tokens, []byte{byte(b)})
	}
	compiled, err := grammar.Compile(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	matcher := compiled.Matcher(grammar.NewVocabulary(tokens))
	for {
		mask, err := matcher.Allowed()
		if err != nil {
			t.Fatal(err)
		}
		order := random.Perm(len(tokens))
		i := slices.IndexFunc(order, func(token int) bool { return mask.Has(int32(token)) })
		if matcher.CanEnd() && (i < 0 || random.IntN(2) == 0) {
			return pieces
		}
		if err := matcher.Advance(int32(order[i])); err != nil {
			t.Fatal(err)
		}
		pieces = append(pieces, string(tokens[order[i]]))
	}
}

func TestForcedOutputIsReadAsCalls(t *testing.T) {
	functions := []Function{
		{Name: "now"},
		{Name: `say "<é>"`, Parameters: []byte(`{"properties": {"text": {"maxLength": 12}}, "required": ["text"]}`)},
	}
	members := map[string]int{functions[0].Name: 0, functions[1].Name: 1}
	random := rand.New(rand.NewPCG(3, 4))
	for _, format := range []Format{Hermes, Llama3} {
		for _, parallel := range []bool{false, true} {
			most, called, usedTagToken := 0, map[string]bool{}, false
			for range 20 {
				pieces := randomOutput(t, format.Force(functions, parallel), random)
				got := parse(t, format, pieces...)
				if got.Content != "" || got.Calls == nil {
					t.Fatalf("%q was read as %+v", pieces, got)
				}
				for _, call := range got.Calls {
					var arguments map[string]string
					if err := json.Unmarshal([]byte(call.Arguments), &arguments); err != nil || len(arguments) != members[call.Name] {
						t.Fatalf("%+v has the wrong arguments: %v", call, err)
					}
					called[call.Name] = true
				}
				most, usedTagToken = max(most, len(got.Calls)), usedTagToken || pieces[0] == openTag
			}
			if most > 1 != parallel || len(called) != len(functions) || usedTagToken != (format == Hermes) {
				t.Errorf("%s, parallel %t: up to %d calls, to %v; tag token used: %t", format, parallel, most, called, usedTagToken)
			}
		}
	}
}

func TestForceNamesTheFaultyFunction(t *testing.T) {
	for parameters, want := range map[string]string{
		`{"properties": {"a": {"contains": {}}}}`: `tools["f"].function.parameters.properties.a.contains: `,
		`{"type": "string"}`:                      `tools["f"].function.parameters: no value`,
	} {
		_, err := grammar.Compile(t.Context(), Hermes.Force([]Function{{Name: "ok"}, {Name: "f", Parameters: []byte(parameters)}}, true))
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", parameters, err, want)
		}
	}
}
