package proxy

import (
	"testing"

	"github.com/baton-serving/baton/internal/routing"
	pb "github.com/baton-serving/baton/proto"
)

func TestWaitingPromptsCountOnlyWhatTheWorkerLacks(t *testing.T) {
	const prompts, length, lacking = 3, 1000, 50
	fleet, w := &registry{}, &worker{}
	w.take(&pb.Status{Serial: 1})
	var assignments []*assignment
	for range prompts {
		assignments = append(assignments, fleet.assign(w, lacking, &routing.Request{Known: length}))
	}
	w.take(&pb.Status{Serial: 2, Load: &pb.Load{PromptTokens: prompts * length, UnplacedTokens: prompts * length}})
	if got := w.view.Load.PromptTokens; got != prompts*lacking {
		t.Errorf("the queue counts as %d tokens, want %d", got, prompts*lacking)
	}
	for _, b := range assignments {
		b.settle(b.work)
	}
	if w.own != (share{}) {
		t.Errorf("%+v is left on the account", w.own)
	}
}
