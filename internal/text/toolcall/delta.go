package toolcall

import "strings"

// Delta is a piece of a reply: content if Content is not empty, else a piece of
// call number Index, counted from 0. A call's first Delta has its Name, and no
// other does. Its Arguments, joined, are the JSON text that the model wrote.
type Delta struct {
	Content   string
	Index     int
	Name      string
	Arguments string
}

// Call is a whole tool call.
type Call struct {
	Name      string
	Arguments string
}

// Join puts together all the deltas of a reply.
func Join(deltas []Delta) (content string, calls []Call) {
	var text strings.Builder
	var arguments [][]byte
	for _, delta := range deltas {
		text.WriteString(delta.Content)
		if delta.Name != "" {
			calls, arguments = append(calls, Call{Name: delta.Name}), append(arguments, nil)
		}
		if delta.Arguments != "" {
			arguments[delta.Index] = append(arguments[delta.Index], delta.Arguments...)
		}
	}
	for i := range calls {
		calls[i].Arguments = string(arguments[i])
	}
	return text.String(), calls
}
