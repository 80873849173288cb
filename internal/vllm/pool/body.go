package pool

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

const saltField = "cache_salt"

// object is a JSON object cut into its fields. Values keep their bytes, so that
// unknown fields and integers of any size reach the workers as they came.
type object map[string]json.RawMessage

// get returns nil for a field that is absent or null.
func (o object) get(name string) []byte {
	if string(o[name]) == "null" {
		return nil
	}
	return o[name]
}

func (o object) setText(name, text string) {
	o[name], _ = json.Marshal(text) // any string can be written
}

// scopeSalt keeps a tenant's prompts apart from all others' in the workers' caches.
func (o object) scopeSalt(tenant exchange.Tenant) error {
	if tenant == "" {
		return nil
	}
	var salt string
	if given := o.get(saltField); given != nil && (json.Unmarshal(given, &salt) != nil || salt == "") {
		return request.Invalid(saltField, "%s must be a string that is not empty", saltField)
	}
	o.setText(saltField, tenant.Scope(salt))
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
	for name, value := range o {
		size += len(name) + len(`"":,`) + len(value)
	}
	data := append(make([]byte, 0, size), '{')
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if !slices.Contains(drop, name) {
			data, _ = jsontext.AppendQuote(data, name) // names are valid UTF-8
			data = append(append(append(data, ':'), o[name]...), ',')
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
