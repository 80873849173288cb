package chattemplate

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// reasoningNames are those under which templates read a past turn's reasoning.
var reasoningNames = []string{"reasoning_content", "thinking", "reasoning"}

func parseMessages(data json.RawMessage) ([]any, error) {
	value, err := parseOptional[[]any]("messages", "an array", data)
	if err != nil {
		return nil, err
	}
	messages, _ := value.([]any)
	if len(messages) == 0 {
		return nil, errors.New("messages must not be empty")
	}
	for i, item := range messages {
		message, ok := item.(*jinja.Dict)
		if !ok {
			return nil, fmt.Errorf("messages[%d] must be an object", i)
		}
		messages[i] = normalizeMessage(message)
	}
	return messages, nil
}

// normalizeMessage does what transformers does before rendering. It drops null
// fields, which templates would take for present, and offers the reasoning under
// both of the names that templates read.
func normalizeMessage(message *jinja.Dict) *jinja.Dict {
	var reasoning any
	for _, name := range reasoningNames {
		if reasoning == nil {
			reasoning = message.Get(name)
		}
	}
	normal := new(jinja.Dict)
	if reasoning != nil {
		normal.Set("thinking", reasoning)
	}
	for name, value := range message.All() {
		if value != nil {
			normal.Set(name, value)
		}
	}
	if reasoning != nil {
		normal.Set("reasoning_content", reasoning)
	}
	return normal
}
