package frontend

import (
	"context"
	"testing"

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
}
