package pool

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatCanBeSplit(t *testing.T) {
	for text, want := range map[string]bool{
		`{"prompt":"a","n":1,"echo":false,"prompt_logprobs":null}`: true,
		`{"prompt":[1,2]}`:        true,
		`{"prompt":[ "a,b" ]}`:    true,
		`{"prompt":[[1,2]]}`:      true,
		`{"prompt":[]}`:           true,
		`{"prompt":["a","b"]}`:    false,
		`{"prompt":[ [1], [2] ]}`: false,
		`{"n":1,"\u006e":2}`:      false,
		`{"echo":true}`:           false,
		`{"prompt_logprobs":0}`:   false,
	} {
		var body object
		if err := json.Unmarshal([]byte(text), &body); err != nil || body.canSplit() != want {
			t.Errorf("%s: canSplit is not %v; %v", text, want, err)
		}
	}
}

// The standard decoder is the judge of what fields a body has.
func FuzzRewrite(f *testing.F) {
	f.Add([]byte(` { "a" : [1, {"b":"}"}] , "c\\":"\\\"", "d":18446744073709551616, "stream":{} }`))
	f.Add([]byte("{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var body, got object
		if json.Unmarshal(data, &body) != nil || body == nil {
			return
		}
		body.canSplit()
		err := json.Unmarshal(body.rewrite([]string{"stream"}, ""), &got)
		delete(body, "stream")
		if err != nil || !cmp.Equal(body, got) {
			t.Errorf("rewritten: %v\n%s", err, cmp.Diff(body, got))
		}
	})
}
