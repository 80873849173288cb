package openai

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/kvconnector"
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
		if !utf8.Valid(data) || kindOf(bytes.TrimLeft(data, " \t\r\n")) != jsonObject || nestedTooDeep(data) {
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
			if kindOf(value) == jsonString && json.Unmarshal(value, &text) == nil {
				equal(t, "a text", unquote(value), text)
			} else if json.Unmarshal(value, &list) == nil && len(list) > 0 {
				items, _ := splitArray(value, len(list))
				equal(t, "items", items, list)
			}
		}
	})
}

func TestAWholeReplyIsEncodedAsAChunkIs(t *testing.T) {
	text := "<é\u2028\x01\"" + strings.Repeat("x", 200<<10)
	value := &envelope{
		ID: text, PromptLogprobs: []map[int32]rankedLogprob{nil, {9: {-1e-9, 1, text}, 10: {-9999, 2, ""}}},
		Choices: []any{chatChoice{Message: &chatMessage{Content: new("")}, Logprobs: &chatLogprobs{}}, completionChoice{}},
		Handoff: &kvconnector.Params{TransferID: kvconnector.NewTransferID(), DoRemotePrefill: true, RemotePort: 1},
	}
	small := httptest.NewRecorder()
	x, _ := exchange.New(small, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), exchange.DefaultTimeouts)
	x.Claim = membudget.New(membudget.Default).Claim()
	parts, err := x.EncodeWhole(value)
	if err := errors.Join(err, x.SendJSON(http.StatusOK, value)); err != nil {
		t.Fatal(err)
	}
	equal(t, "the reply", string(bytes.Join(parts, nil)), small.Body.String())
}
