//go:build realmodel

package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/text/chattemplate"
)

// The members are in alphabetical order, since some templates sort them.
const (
	realSchema = `{"type": "object", "required": ["code"], "properties": {
		"code": {"type": "string", "description": "d"}, "count": {"type": "integer", "description": "d"},
		"digits": {"type": "string", "description": "d"}, "list": {"type": "array", "items": {"type": "string"}, "description": "d"},
		"place": {"type": "object", "properties": {"x": {"type": "number", "description": "d"}}, "description": "d"},
		"quiet": {"type": "boolean", "description": "d"}}}`
	realTools = `[{"type": "function", "function": {"name": "write_file", "description": "d", "parameters": ` + realSchema + `}}]`

	richArguments = `{"code": "if a < b:\n\tprint(\"é\\\\\")", "count": 3, "digits": "12", "list": ["a", "b"], "place": {"x": 1.5}, "quiet": true}`
	realThought   = "I could write it."
	question      = `{"role": "user", "content": "Go."}`
)

// turnEnd matches the stop tokens, whose text a parser never sees.
var turnEnd = regexp.MustCompile(`</s>|<\|(im_end|eot_id|eom_id|eot|call|return|end_of_text|endoftext)\|>|<\|tool_response>|<turn\|>|<end_of_turn>|` +
	`<start_function_response>|<｜end▁of▁sentence｜>|\[e~\[|<seed:eos>|<\|end\|>\s*(</s>|<\|assistant\|>|$)`)

// TestRealTemplates reads $BATON_TEMPLATES/REASONING+TOOLS/*.jinja, where a folder's name has
// the parser names that its templates should be detected as, or "none". A third part, as in
// none+none+deepseek_v3, is a --tool-call-parser with which to read their calls.
func TestRealTemplates(t *testing.T) {
	root := os.Getenv("BATON_TEMPLATES")
	if root == "" {
		t.Skip("BATON_TEMPLATES is not set")
	}
	paths, err := filepath.Glob(filepath.Join(root, "*+*", "*.jinja"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no templates: %v", root, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			format := detect(t, string(source))
			names := cmp.Or(format.Names().Reasoning, "none") + "+" + cmp.Or(format.Names().Tools, "none")
			folder := strings.Split(filepath.Base(filepath.Dir(path)), "+")
			if want := strings.Join(folder[:2], "+"); names != want {
				t.Fatalf("detected %s, want %s", names, want)
			}
			format, err = Detect(string(source), Parsers{Tools: strings.Join(folder[2:], "")})
			if err != nil {
				t.Fatal(err)
			}
			template, err := chattemplate.Load(map[string][]byte{
				"chat_template.jinja": source, "tokenizer_config.json": []byte(`{"bos_token": "<s>", "eos_token": "</s>"}`),
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Run("answer", func(t *testing.T) { checkAnswer(t, format, template) })
			if format.TeachesTools() {
				t.Run("one call", func(t *testing.T) { checkCalls(t, format, template, richArguments) })
				t.Run("two calls", func(t *testing.T) { checkCalls(t, format, template, `{"code": "a"}`, `{"code": "b", "count": 1}`) })
			}
		})
	}
}

func checkAnswer(t *testing.T, format *Format, template *chattemplate.Template) {
	prompt, turn, err := renderTurn(format, template, `"content": "Done."`)
	if err != nil {
		t.Fatal(err)
	}
	got := parse(t, format.Plan(t.Context(), Request{Prompt: prompt}), turn)
	if strings.TrimSpace(got.Content) != "Done." || strings.Contains(turn, realThought) != (got.Reasoning == realThought) {
		t.Errorf("%q was read as %q", turn, got)
	}
}

func checkCalls(t *testing.T, format *Format, template *chattemplate.Template, arguments ...string) {
	var calls []string
	for i, object := range arguments {
		calls = append(calls, fmt.Sprintf(`{"id": "abcdefgh%d", "type": "function", "function": {"name": "write_file", "arguments": %s}}`, i, object))
	}
	prompt, turn, err := renderTurn(format, template, `"content": "", "tool_calls": [`+strings.Join(calls, ", ")+"]")
	switch {
	case len(arguments) > 1 && (format.isHarmony() || strings.Contains(fmt.Sprint(err), "single tool-call")):
		t.Skip("the template renders one call in a turn")
	case err != nil:
		t.Fatal(err)
	case !strings.Contains(turn, "write_file"):
		t.Skip("the template does not render calls")
	}
	request := Request{Prompt: prompt, Functions: []Function{{Name: "write_file", Parameters: []byte(realSchema)}}, Parallel: true, ThinkingBudget: -1}
	plan := format.Plan(t.Context(), request)
	got := parse(t, plan, turn)
	checkEveryCut(t, plan, turn, got)
	isSame := func(c call, want string) bool { return c.Name == "write_file" && sameJSON(c.Arguments, want) }
	if got.Content != "" || !slices.EqualFunc(got.Calls, arguments, isSame) || strings.Contains(turn, realThought) != (got.Reasoning == realThought) {
		t.Errorf("%q was read as %q", turn, got)
	}
	request.Forced = true
	if !newWalker(format).accepts(t, format.Plan(t.Context(), request), asJSON.Replace(turn)) {
		t.Errorf("the forced grammar refuses %q", turn)
	}
}

// asJSON respells the values that some templates write in XML as Python does. Grammars allow only JSON there.
var asJSON = strings.NewReplacer(">\nTrue\n", ">\ntrue\n", ">True<", ">true<", "['a', 'b']", `["a", "b"]`, "{'x'", `{"x"`)

// renderTurn returns a prompt, and what the template writes after it for a message with reasoning and these members.
func renderTurn(format *Format, template *chattemplate.Template, members string) (prompt, turn string, err error) {
	answer := fmt.Sprintf(`{"role": "assistant", "reasoning": %q, %s}`, realThought, members)
	input := chattemplate.Input{Messages: []byte("[" + question + ", " + answer + "]"), Tools: []byte(realTools)}
	whole, err := template.Render(input)
	if err != nil {
		return "", "", err
	}
	input.Messages, input.AddGenerationPrompt = []byte("["+question+"]"), true
	prompt, err = template.Render(input)
	if err != nil {
		return "", "", err
	}
	// What precedes the question may change as the conversation goes on.
	_, prompt, _ = strings.Cut(prompt, "Go.")
	_, whole, _ = strings.Cut(whole, "Go.")
	// A past turn need not have the reasoning tags with which a new one starts.
	tags := format.reasoningOrThink()
	for _, tag := range []string{"", tags.close, tags.open} {
		if !strings.HasPrefix(whole, prompt) {
			prompt = strings.TrimSuffix(strings.TrimRight(prompt, blanks), tag)
		}
	}
	turn, found := strings.CutPrefix(whole, prompt)
	if !found {
		return "", "", fmt.Errorf("the conversation %q does not start with the prompt %q", whole, prompt)
	}
	return prompt, turnEnd.Split(turn, 2)[0], nil
}

func sameJSON(a, b string) bool {
	var x, y any
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
}
