package chattemplate

import (
	"errors"
	"strings"
	"unicode"

	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
)

// endTag follows the text that is to be continued, so that its end can be found in the prompt.
// A template that drops the space after the tag would have trimmed the text too.
const endTag = "BATON_END_OF_FINAL_MESSAGE"

// tagFinalText takes a message whose content is a string, or text parts.
func tagFinalText(message *jinja.Dict) {
	holder, key := message, "content"
	if parts, ok := message.Get(key).([]any); ok && len(parts) > 0 {
		if last, ok := parts[len(parts)-1].(*jinja.Dict); ok {
			holder, key = last, "text"
		}
	}
	if text, ok := holder.Get(key).(string); ok {
		holder.Set(key, text+endTag+" ")
	}
}

func cutAtFinalText(prompt string) (string, error) {
	at := strings.LastIndex(prompt, endTag)
	switch {
	case at < 0:
		return "", errors.New("the final message cannot be continued, since the chat template does not show its text")
	case strings.HasPrefix(prompt[at:], endTag+" "):
		return prompt[:at], nil
	}
	return strings.TrimRightFunc(prompt[:at], unicode.IsSpace), nil
}
