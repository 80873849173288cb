package chattemplate

import (
	"strings"
	"unicode"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// UnusedMark returns a character that prompt lacks, and that [Input.Untrusted] can
// put into a text to find it again in the prompt.
func UnusedMark(prompt string) (mark rune, ok bool) {
	for mark = jinja.FirstMark; mark <= jinja.LastMark; mark++ {
		if !strings.ContainsRune(prompt, mark) {
			return mark, true
		}
	}
	return 0, false
}

// quotingNames are the members in which a model repeats what users and tools wrote.
var quotingNames = append([]string{"tool_calls"}, reasoningNames...)

// editUntrusted edits all of a message, unless it is the application's or the model's own. It leaves
// a role of plain letters alone: templates such as Phi-3's build their own tokens from it.
func editUntrusted(message *jinja.Dict, edit func(string) string) *jinja.Dict {
	role, _ := message.Get("role").(string)
	if role == "system" || role == "developer" || role == "assistant" {
		for _, name := range quotingNames {
			if value := message.Get(name); value != nil {
				message.Set(name, editStrings(value, edit))
			}
		}
		return message
	}
	edited := editStrings(message, edit).(*jinja.Dict)
	if role != "" && strings.TrimFunc(role, unicode.IsLetter) == "" {
		edited.Set("role", role)
	}
	return edited
}

// editStrings returns value with each string, keys included, passed through edit.
// It changes lists in place.
func editStrings(value any, edit func(string) string) any {
	switch v := value.(type) {
	case string:
		return edit(v)
	case []any:
		for i, item := range v {
			v[i] = editStrings(item, edit)
		}
	case *jinja.Dict:
		edited := new(jinja.Dict)
		for key, item := range v.All() {
			edited.Set(edit(key), editStrings(item, edit))
		}
		return edited
	}
	return value
}
