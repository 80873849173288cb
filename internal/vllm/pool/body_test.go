package pool

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/jsonfile"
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
		if body, err := parseObject([]byte(text)); err != nil || body.canSplit() != want {
			t.Errorf("%s: canSplit is not %v; %v", text, want, err)
		}
	}
}

// The standard decoder is the judge of what fields a body has.
func FuzzParseObject(f *testing.F) {
	f.Add([]byte(` { "a" : [1, {"b":"}"}] , "c\\":"\\\"", "a":18446744073709551616, "stream":{} }`))
	f.Add([]byte("\xef\xbb\xbf{}\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		body, err := parseObject(data)
		if err != nil {
			return
		}
		body.canSplit()
		var want, got map[string]json.RawMessage
		if err := json.Unmarshal(jsonfile.UTF8(data), &want); err != nil {
			t.Fatal(err)
		}
		for name, value := range want {
			if read := body.get(name); !bytes.Equal(read, value) && (read != nil || string(value) != "null") {
				t.Errorf("%q is %s, want %s", name, read, value)
			}
		}
		delete(want, "stream")
		if err := json.Unmarshal(body.rewrite([]string{"stream"}, ""), &got); err != nil || !cmp.Equal(want, got) {
			t.Errorf("rewritten: %v\n%s", err, cmp.Diff(want, got))
		}
	})
}
