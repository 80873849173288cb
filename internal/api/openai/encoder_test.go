package openai

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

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
	if got := string(bytes.Join(parts, nil)); got != small.Body.String() {
		t.Errorf("whole: %.300s\nas a chunk: %.300s", got, small.Body)
	}
}

func TestChoicesShareWhatTheyShowOfTheirPrompt(t *testing.T) {
	const length = 90
	r := &generate.Reply{Job: &generate.Job{
		Request: generate.Request{N: 2, Echo: true, Sampling: request.Sampling{Logprobs: true}, PromptLogprobs: new(0)},
		Model:   &generate.Model{Text: new(modeltext.Text)},
		Prompts: []generate.Prompt{{Tokens: make([]int32, length), Scores: make([]request.PromptLogprob, length-1)}},
	}}
	e := &completionEncoder{encoder: new(encoder)}
	if allocations := testing.AllocsPerRun(10, func() { e.add(new(envelope), r, &generate.Span{Index: 1, First: true}) }); allocations > length {
		t.Errorf("a further choice of %d scored tokens takes %v allocations", length, allocations)
	}
}
