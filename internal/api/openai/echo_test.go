package openai

import (
	"context"
	"math"
	"net/http"
	"testing"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

func TestChoicesShareTheirPromptsScoresAndNotTheirOwn(t *testing.T) {
	gen := says("?")
	gen.edit = func(_ context.Context, req *request.Request, event *request.Event) error {
		event.Token = '0' + int32(req.Choice)
		return nil
	}
	f := newFront(t, gen)
	f.post(completionsPath, `{"prompt":[120,121,122],"n":2,"max_tokens":1,"echo":true,"logprobs":0}`).
		expect("choices.*.logprobs.tokens", `[["x","y","z","0"],["x","y","z","1"]]`)

	const length = 90
	body, err := parseFields([]byte(`{"n":2,"max_tokens":1,"echo":true,"logprobs":0,"prompt":` + repeated("120", length) + `}`))
	if err != nil {
		t.Fatal(err)
	}
	x := &exchange.Exchange{Request: new(http.Request), ID: request.NewExternalID()}
	j, err := newJob(x, completions, f.model, body, math.MaxInt)
	if err != nil {
		t.Fatal(err)
	}
	j.prompts[0].scores = make([]request.PromptLogprob, length-1)
	if allocations := testing.AllocsPerRun(10, func() { addCompletionChoice(new(envelope), j, &span{index: 1, first: true}) }); allocations > length {
		t.Errorf("a further choice of %d scored tokens takes %v allocations", length, allocations)
	}
}
