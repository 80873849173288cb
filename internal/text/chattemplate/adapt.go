package chattemplate

import (
	"fmt"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// An adaptation rewrites a valid input that some templates raise an error on. It loses none of the text.
type adaptation func(messages, tools []any)

// findAdaptations returns those that turn an error of v's into a prompt.
func (t *Template) findAdaptations(v *variant) (needed []adaptation) {
	question := `{"role": "user", "content": ` + probeContent(v.forms["user"], "Hi") + `}`
	const call = `{"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {}}}`
	preamble := fmt.Sprintf(`{"role": "assistant", "content": %s, "reasoning": "Hm", "tool_calls": [%s]}`, probeContent(v.forms["assistant"], "Well"), call)
	for _, c := range []struct {
		adapt           adaptation
		messages, tools string
	}{
		{describeTools, question, `[{"type": "function", "function": {"name": "f"}}]`},
		{joinPreambles, question + "," + preamble, probeTools},
	} {
		renders := func(v *variant) bool {
			_, err := t.render(v, Input{Messages: []byte("[" + c.messages + "]"), Tools: []byte(c.tools)}, probeLimits)
			return err == nil
		}
		adapted := *v
		adapted.adaptations = []adaptation{c.adapt}
		if !renders(v) && renders(&adapted) {
			needed = append(needed, c.adapt)
		}
	}
	return needed
}

// describeTools gives every function a description and parameters, which OpenAI's API makes optional.
func describeTools(_, tools []any) {
	for _, item := range tools {
		tool, ok := item.(*jinja.Dict)
		if !ok {
			continue
		}
		function, ok := tool.Get("function").(*jinja.Dict)
		if ok && function.Get("description") == nil {
			function.Set("description", "")
		}
		if ok && function.Get("parameters") == nil {
			none := new(jinja.Dict)
			none.Set("type", "object")
			none.Set("properties", new(jinja.Dict))
			function.Set("parameters", none)
		}
	}
}

// joinPreambles adds the text before a turn's calls to its reasoning. gpt-oss writes both, but its template takes only one.
func joinPreambles(messages, _ []any) {
	for _, item := range messages {
		message := item.(*jinja.Dict)
		reasoning, _ := message.Get("thinking").(string)
		content, _ := message.Get("content").(string)
		if reasoning == "" || content == "" || message.Get("tool_calls") == nil {
			continue
		}
		message.Set("content", "")
		for _, name := range reasoningNames {
			message.Set(name, reasoning+"\n\n"+content)
		}
	}
}
