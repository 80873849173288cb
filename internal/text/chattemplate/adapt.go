package chattemplate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// An adaptation rewrites a valid input that some templates raise an error on, or show only in
// part. It loses none of the text, and returns the messages, which it may change in place.
type adaptation func(messages, tools []any) []any

// findAdaptations returns those without which v fails to show a probe's two texts in their order.
func (t *Template) findAdaptations(v *variant) (needed []adaptation) {
	say := func(role, text string, more ...string) string {
		return fmt.Sprintf(`{"role": %q, "content": %s%s}`, role, probeContent(v.forms[role], text), strings.Join(more, ""))
	}
	call := func(id, text string) string {
		return fmt.Sprintf(`{"id": %q, "type": "function", "function": {"name": "f", "arguments": {"a": %q}}}`, id, text)
	}
	calls := func(each ...string) string { return `, "tool_calls": [` + strings.Join(each, ",") + `]` }
	result := func(id, text string) string { return say("tool", text, fmt.Sprintf(`, "tool_call_id": %q`, id)) }
	const id, otherID = "abcdefghi", "bcdefghij"
	question, called := say("user", "Hi"), calls(call(id, ""))
	named := calls(strings.Replace(call(id, secondText), `"f"`, `"`+firstText+`"`, 1))

	for _, c := range []struct {
		adapt    adaptation
		tools    string
		messages []string
	}{
		{describeTools, `[{"type": "function", "function": {"name": "f"}}]`, []string{say("user", firstText+secondText)}},
		{joinPreambles, probeTools, []string{question, say("assistant", firstText, `, "reasoning": "Hm"`, called), result(id, secondText)}},
		{separateCalls, probeTools, []string{question, say("assistant", "", calls(call(id, firstText), call(otherID, secondText))), result(id, "A"), result(otherID, "B")}},
		{spellArguments, probeTools, []string{question, say("assistant", "", calls(call(id, firstText))), result(id, secondText)}},
		{nameCallsInIDs, probeTools, []string{question, say("assistant", "", named), result(id, "A")}},
		{joinUsersTo("user"), probeTools, []string{say("user", firstText), say("user", secondText)}},
		{joinUsersTo("tool"), probeTools, []string{question, say("assistant", "", called), result(id, firstText), say("user", secondText)}},
		{moveSystemToQuestion, probeTools, []string{say("system", firstText), question, say("assistant", "", called), result(id, secondText)}},
	} {
		showsWith := func(adaptations ...adaptation) bool {
			adapted := *v
			adapted.adaptations = adaptations
			text, _ := t.render(&adapted, Input{Messages: []byte("[" + strings.Join(c.messages, ",") + "]"), Tools: []byte(c.tools)}, probeLimits)
			_, rest, _ := strings.Cut(text, firstText)
			return strings.Contains(rest, secondText)
		}
		if !showsWith() && showsWith(c.adapt) {
			needed = append(needed, c.adapt)
		}
	}
	return needed
}

// sortToolKeys orders keys as Kimi's tokenizer class does before it renders a template.
func sortToolKeys(messages, tools []any) []any {
	sortKeys(tools)
	return messages
}

func sortKeys(value any) any {
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			v[i] = sortKeys(item)
		}
	case *jinja.Dict:
		sorted := new(jinja.Dict)
		for _, key := range slices.Sorted(maps.Keys(maps.Collect(v.All()))) {
			sorted.Set(key, sortKeys(v.Get(key)))
		}
		return sorted
	}
	return value
}

// describeTools gives every function a description and parameters, which OpenAI's API makes optional.
func describeTools(messages, tools []any) []any {
	for _, tool := range tools {
		function, ok := member(tool, "function").(*jinja.Dict)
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
	return messages
}

// joinPreambles adds the text before a turn's calls to its reasoning. The template of gpt-oss takes
// only one of the two. That of Gemma 4 puts the text after the results, and ends the model's turn there.
func joinPreambles(messages, _ []any) []any {
	for _, message := range messages {
		preamble := textOf(message)
		if preamble == "" || member(message, "tool_calls") == nil {
			continue
		}
		reasoning, _ := member(message, "thinking").(string)
		setText(message)
		for _, name := range reasoningNames {
			message.(*jinja.Dict).Set(name, paragraphs(reasoning, preamble))
		}
	}
	return messages
}

// separateCalls gives each call a turn of its own, followed by its result. Of several
// calls in one turn, Llama 3's template takes none, and that of gpt-oss only the first.
func separateCalls(messages, _ []any) (separate []any) {
	for len(messages) > 0 {
		message := messages[0].(*jinja.Dict)
		calls, _ := message.Get("tool_calls").([]any)
		if len(calls) < 2 {
			separate, messages = append(separate, message), messages[1:]
			continue
		}
		turns := make([][]any, len(calls))
		for i, call := range calls {
			turn := message
			if i > 0 {
				turn = new(jinja.Dict)
				turn.Set("role", message.Get("role"))
				turn.Set("content", message.Get("content"))
				setText(turn)
			}
			turn.Set("tool_calls", []any{call})
			turns[i] = []any{turn}
		}
		results := leading(messages[1:], "tool")
		for i, place := range answeredCalls(calls, results) {
			turns[place] = append(turns[place], results[i])
		}
		separate, messages = append(separate, slices.Concat(turns...)...), messages[1+len(results):]
	}
	return separate
}

// spellArguments turns each call's arguments into JSON text. DeepSeek's templates add them to a string.
func spellArguments(messages, _ []any) []any {
	for _, message := range messages {
		calls, _ := member(message, "tool_calls").([]any)
		for _, call := range calls {
			function := member(call, "function")
			arguments, ok := member(function, "arguments").(*jinja.Dict)
			if !ok {
				continue
			}
			// Arguments that are beyond the limits stay as they are, and the template then refuses them.
			if text, err := toJSON.Render(map[string]any{"value": arguments}, limits); err == nil {
				function.(*jinja.Dict).Set("arguments", text)
			}
		}
	}
	return messages
}

var toJSON, _ = jinja.Parse("{{ value | tojson }}") // which is valid

// nameCallsInIDs gives calls, and their results, the ids that Kimi writes: the function's name, and the
// number of calls before it. Its templates show a call's id and not its name, and it copies the form that it sees.
func nameCallsInIDs(messages, _ []any) []any {
	count := 0
	for i, message := range messages {
		calls, _ := member(message, "tool_calls").([]any)
		if len(calls) == 0 {
			continue
		}
		results := leading(messages[i+1:], "tool")
		places := answeredCalls(calls, results)
		for _, call := range calls {
			if name, ok := member(member(call, "function"), "name").(string); ok {
				call.(*jinja.Dict).Set("id", fmt.Sprintf("functions.%s:%d", name, count))
			}
			count++
		}
		for j, place := range places {
			results[j].(*jinja.Dict).Set("tool_call_id", member(calls[place], "id"))
		}
	}
	return messages
}

// answeredCalls returns the index of each result's call. That is the call with its id, or else the one in its own place.
func answeredCalls(calls, results []any) []int {
	byID := map[string]int{}
	for i, call := range calls {
		id, _ := member(call, "id").(string)
		byID[id] = i
	}
	places := make([]int, len(results))
	for i, result := range results {
		id, _ := member(result, "tool_call_id").(string)
		place, found := byID[id]
		if !found || id == "" {
			place = min(i, len(calls)-1)
		}
		places[i] = place
	}
	return places
}

// joinUsersTo adds a user's messages to one of role that comes just before them, for a template whose roles must alternate.
func joinUsersTo(role string) adaptation {
	return func(messages, _ []any) (joined []any) {
		for len(messages) > 0 {
			var users []any
			if member(messages[0], "role") == role {
				users = leading(messages[1:], "user")
			}
			if len(users) > 0 {
				setText(messages[0], messages[:1+len(users)]...)
			}
			joined, messages = append(joined, messages[0]), messages[1+len(users):]
		}
		return joined
	}
}

// moveSystemToQuestion puts the system's text before the user's last. Mistral NeMo's template
// does that itself, but only while that message is the last of all, so not in a tool loop.
func moveSystemToQuestion(messages, _ []any) []any {
	if member(messages[0], "role") != "system" || member(messages[len(messages)-1], "role") == "user" {
		return messages
	}
	for _, message := range slices.Backward(messages) {
		if member(message, "role") == "user" {
			setText(message, messages[0], message)
			return messages[1:]
		}
	}
	return messages
}

// member returns nil unless value is an object that has it.
func member(value any, name string) any {
	if object, ok := value.(*jinja.Dict); ok {
		return object.Get(name)
	}
	return nil
}

// leading returns the first messages, as far as they are of role.
func leading(messages []any, role string) []any {
	if end := slices.IndexFunc(messages, func(m any) bool { return member(m, "role") != role }); end >= 0 {
		return messages[:end]
	}
	return messages
}

// textOf reads content that is a string, or text parts.
func textOf(message any) string {
	content := member(message, "content")
	text, _ := content.(string)
	texts := []string{text}
	parts, _ := content.([]any)
	for _, part := range parts {
		text, _ = member(part, "text").(string)
		texts = append(texts, text)
	}
	return paragraphs(texts...)
}

// setText gives a message the texts of the sources, in the form that its content has.
func setText(message any, sources ...any) {
	texts := make([]string, len(sources))
	for i, source := range sources {
		texts[i] = textOf(source)
	}
	var content any = paragraphs(texts...)
	if _, inParts := member(message, "content").([]any); inParts {
		part := new(jinja.Dict)
		part.Set("type", "text")
		part.Set("text", content)
		content = []any{part}
	}
	message.(*jinja.Dict).Set("content", content)
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
