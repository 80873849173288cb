package fields

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

// The cutting of JSON agrees with encoding/json, and leaves its input as it was.
func FuzzSplitObject(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : [ 1 , {"b":null} ] , "a\u0062":"\ud800\n\\" , "a":-1e3 } `, `{"a":[1,[2],"]"]}`,
		`{"a":1,}`, `{"a"}`, `{"a":1]`, `{1:2}`, `{"a":1} x`, `{"a":"`, `{`, `{"a":"\ud83d\ude00\udc00\ud800x"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !utf8.Valid(data) || KindOf(bytes.TrimLeft(data, " \t\r\n")) != Object || nestedTooDeep(data) {
			return
		}
		var want map[string]json.RawMessage
		wantErr, before := json.Unmarshal(data, &want), string(data)
		got, err := splitObject(data)
		if equal(t, "the input", string(data), before); (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, want %v", err, wantErr)
		}
		if err != nil {
			return
		}
		equal(t, "members", got, want)
		for _, value := range got {
			var text string
			var list []json.RawMessage
			if KindOf(value) == String && json.Unmarshal(value, &text) == nil {
				equal(t, "a text", unquote(value), text)
			} else if json.Unmarshal(value, &list) == nil && len(list) > 0 {
				items, _ := splitArray(value, len(list))
				equal(t, "items", items, list)
			}
		}
	})
}
func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
