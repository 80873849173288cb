package pool

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// object is a JSON object cut into its fields. Values keep their bytes, so that
// unknown fields and integers of any size reach the workers as they came.
type object []field

type field struct {
	name string
	// text runs from the name's first quote to the end of value.
	text, value []byte
}

// parseObject is a single pass after validation. Decoding into a map would copy
// every value, and the prompt is most of a body.
func parseObject(data []byte) (object, error) {
	data = jsonfile.UTF8(data)
	switch {
	case !utf8.Valid(data):
		return nil, failf(http.StatusBadRequest, "the request body is not valid UTF-8")
	case !json.Valid(data):
		return nil, failf(http.StatusBadRequest, "the request body is not valid JSON: %v", json.Unmarshal(data, new(json.RawMessage)))
	case bytes.TrimSpace(data)[0] != '{':
		return nil, failf(http.StatusBadRequest, "the request body must be a JSON object")
	}
	fields := make(object, 0, 16)
	depth, start, colon := 0, 0, 0
	for i := 0; i < len(data); i++ {
		c := data[i]
		switch c {
		case '"':
			i = stringEnd(data, i)
		case '{', '[':
			if depth++; depth > maxJSONDepth {
				return nil, failf(http.StatusBadRequest, "the request body is nested deeper than the limit of %d levels", maxJSONDepth)
			} else if depth == 1 {
				start = i + 1
			}
		case ':':
			if depth == 1 {
				colon = i
			}
		case ',', '}', ']':
			if depth == 1 && colon > start {
				name := textOf(bytes.TrimSpace(data[start:colon]))
				fields = append(fields, field{name, bytes.TrimSpace(data[start:i]), bytes.TrimSpace(data[colon+1 : i])})
				start = i + 1
			}
			if c != ',' {
				depth--
			}
		}
	}
	return fields, nil
}

// stringEnd finds the quote that closes the string which opens at data[open], in valid JSON.
func stringEnd(data []byte, open int) int {
	for end := open; ; {
		end += 1 + bytes.IndexByte(data[end+1:], '"')
		backslashes := 0
		for data[end-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

// textOf returns a JSON string's text, and "" for any other value.
func textOf(value []byte) (text string) {
	if len(value) > 1 && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	_ = json.Unmarshal(value, &text)
	return text
}

// get returns nil for a field that is absent or null. Of two with one name the last counts, as in vLLM.
func (o object) get(name string) []byte {
	for _, f := range slices.Backward(o) {
		if f.name == name {
			if string(f.value) == "null" {
				return nil
			}
			return f.value
		}
	}
	return nil
}

// isOtherThan reports whether the field is given with a value other than usual.
func (o object) isOtherThan(name, usual string) bool {
	value := o.get(name)
	return value != nil && string(value) != usual
}

// rewrite returns the object without the fields in drop, and with more, which is fields as JSON.
func (o object) rewrite(drop []string, more string) []byte {
	size := len(more) + 2
	for _, f := range o {
		size += len(f.text) + 1
	}
	data := append(make([]byte, 0, size), '{')
	for _, f := range o {
		if !slices.Contains(drop, f.name) {
			data = append(append(data, f.text...), ',')
		}
	}
	return append(bytes.TrimSuffix(append(data, more...), []byte(",")), '}')
}

// canSplit reports whether a hand-off gives the right answer. vLLM gives one set
// of kv_transfer_params to every choice and prompt of a request, though they
// describe the blocks of only one; and imported KV yields no prompt logprobs.
func (o object) canSplit() bool {
	return !o.isOtherThan("n", "1") && !o.isOtherThan("best_of", "1") && !o.isOtherThan("use_beam_search", "false") &&
		!o.isOtherThan("echo", "false") && o.get("prompt_logprobs") == nil && o.get("prompt_embeds") == nil &&
		!isSeveralPrompts(o.get("prompt"))
}

func isSeveralPrompts(prompt []byte) bool {
	inner, isList := bytes.CutPrefix(prompt, []byte("["))
	if inner = bytes.TrimSpace(inner); !isList || (inner[0] != '"' && inner[0] != '[') {
		return false
	}
	var prompts []json.RawMessage
	return json.Unmarshal(prompt, &prompts) != nil || len(prompts) > 1
}
