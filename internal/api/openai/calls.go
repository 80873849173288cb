package openai

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	"github.com/baton-serving/baton/internal/text/toolcall"
)

// toolCall is a call in a reply, or a piece of one in a chunk.
type toolCall struct {
	Index    *int         `json:"index,omitempty"`
	ID       string       `json:"id,omitempty"`
	Type     string       `json:"type,omitempty"`
	Function functionCall `json:"function"`
}

type functionCall struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

// splitCalls returns the content and the calls in a span.
func (j *job) splitCalls(s *span) (content string, calls []toolCall) {
	var text strings.Builder
	var arguments [][]byte
	for _, delta := range s.deltas {
		text.WriteString(delta.Content)
		if delta.Content != "" || delta.Index > 0 && !j.tools.parallel {
			continue
		}
		if delta.Name != "" || len(calls) == 0 {
			calls, arguments = append(calls, j.openCall(s.index, delta)), append(arguments, nil)
		}
		arguments[len(calls)-1] = append(arguments[len(calls)-1], delta.Arguments...)
	}
	for i := range calls {
		calls[i].Function.Arguments = string(arguments[i])
	}
	return text.String(), calls
}

func (j *job) openCall(choice int, delta toolcall.Delta) (call toolCall) {
	if j.stream {
		call.Index = &delta.Index
	}
	if delta.Name != "" {
		call.ID, call.Type, call.Function.Name = j.callID(choice, delta.Index), "function", delta.Name
	}
	return call
}

// callID is the same wherever the request is served. The prompt's length keeps
// turns apart for a client that gives a whole conversation one id.
func (j *job) callID(choice, index int) string {
	// The id comes back in the next turn, where Mistral's templates refuse any
	// but nine letters and digits.
	const length = 9
	sum := sha256.Sum256(fmt.Append(nil, j.id, " ", len(j.prompts[0].tokens), choice, index))
	return base32.StdEncoding.EncodeToString(sum[:])[:length]
}
