package history

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func at(seconds float64) time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func phases(t clusterapi.Timeline) string {
	var all []string
	for _, a := range t.Attempts {
		for _, p := range a.Phases {
			all = append(all, fmt.Sprintf("%s on %s %v-%v", p.Name, p.Worker, p.Start, p.End))
		}
	}
	return strings.Join(all, ", ")
}

func expectPhase(t *testing.T, h *History, now float64, want string) {
	t.Helper()
	if running := h.Find(Query{ID: "mine"}, at(now)).Running; len(running) != 1 || running[0].Phase != want {
		t.Fatalf("at %v s: got %+v, want the phase %q", now, running, want)
	}
}

func TestEveryWaitOfAHandOffHasAName(t *testing.T) {
	var h History
	r := h.Begin(clusterapi.Timeline{ID: "mine", Arrived: at(0)})
	expectPhase(t, &h, 0.5, "at proxy")
	a := r.Attempt("p", "d", "transfer", at(1))
	expectPhase(t, &h, 2, "prefill queue")
	a.Prefill.Admitted(4 * time.Second)
	a.Decode.Queued(4 * time.Second)
	expectPhase(t, &h, 5.5, "prefill")
	a.Prefill.Token(0, at(6))
	expectPhase(t, &h, 7, "decode queue")
	a.Decode.Admitted(26 * time.Second)
	expectPhase(t, &h, 27.5, "transfer")
	a.Decode.TransferEnded("", at(28))
	expectPhase(t, &h, 29, "decode")
	a.End(nil, at(30))
	r.End("length", nil, 2, at(30))

	found := h.Find(Query{ID: "transfer"}, at(31))
	const want = "prefill queue on p 1-5, prefill on p 5-6, decode queue on d 5-27, transfer on d 27-28, decode on d 28-30"
	if len(found.Running) > 0 || phases(found.Requests[0]) != want || len(found.Requests[0].Waits) != 1 {
		t.Errorf("got %+v, want %s", found, want)
	}
	if troubled := h.Find(Query{Troubled: true}, at(31)).Requests; len(troubled) > 0 {
		t.Errorf("a request that only waited is troubled: %+v", troubled)
	}
}

func TestALateOfferLeavesNoGap(t *testing.T) {
	var h History
	a := h.Begin(clusterapi.Timeline{Arrived: at(0)}).Attempt("p", "d", "transfer", at(0))
	a.Prefill.Admitted(time.Second)
	a.Prefill.Token(0, at(2))
	a.Decode.Queued(4 * time.Second)
	const want = "prefill queue on p 0-1, prefill on p 1-2, transfer on d 2-4, decode queue on d 4-5"
	if got := phases(h.Find(Query{}, at(5)).Running[0]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABrokenLinkIsNoQueueAndARetryIsMarked(t *testing.T) {
	var h History
	r := h.Begin(clusterapi.Timeline{ID: "mine", Arrived: at(0)})
	a := r.Attempt("p", "d", "transfer", at(0))
	a.Prefill.Admitted(time.Second)
	a.Prefill.Token(0, at(2))
	expectPhase(t, &h, 3, "transfer")
	a.Decode.TransferEnded("no answer", at(5))
	a.Decode.Admitted(6 * time.Second)
	expectPhase(t, &h, 7, "recompute")
	a.Decode.Token(1, at(8))
	a.End(errors.New("d died"), at(9))
	a.Decode.Token(2, at(10))
	expectPhase(t, &h, 11, "at proxy")
	r.Attempt("", "p", "", at(12))
	expectPhase(t, &h, 13, "queue")

	got := h.Find(Query{Troubled: true}, at(13)).Running[0]
	const want = "prefill queue on p 0-1, prefill on p 1-2, transfer on d 1-5, decode queue on d 5-6, recompute on d 6-8, decode on d 8-9, queue on p 12-13"
	if first := got.Attempts[0]; phases(got) != want || got.Retries != 1 || got.OutputTokens != 2 || first.Recomputed != "no answer" || first.Failure != "d died" {
		t.Errorf("got %s in %+v, want %s", phases(got), got, want)
	}
}

func TestCountsAreTrueBeyondWhatIsKept(t *testing.T) {
	var h History
	for i := range 2304 {
		now := at(float64(i) / 256)
		h.Begin(clusterapi.Timeline{ID: fmt.Sprint(i), Arrived: now}).End("stop", nil, 0, now)
	}
	for range 5000 {
		h.Refused("flood", "", 400, strings.Repeat("é", 9999), at(10), at(10))
	}
	if got := h.Latency(at(15)); got.Requests != 2304 || got.Sampled != 2048 || got.Refused != 5000 {
		t.Errorf("got %+v", got)
	}
	if got := h.Latency(at(68)); got.Requests != 0 || got.Refused != 5000 {
		t.Errorf("a minute later, got %+v", got)
	}
	if found := h.Find(Query{ID: "256"}, at(15)); len(found.Requests) != 1 || found.EndedReach != (clusterapi.Reach{Requests: 2048, Seconds: 14}) {
		t.Errorf("got %+v", found)
	}
	if listed := h.Find(Query{}, at(15)).Requests; len(listed) != mostListed || len(listed[0].Cause) > 2*maxCauseBytes {
		t.Errorf("%d are listed, the first with a cause of %d bytes", len(listed), len(listed[0].Cause))
	}
}

func TestARequestThatIsRefusedLateIsListedOnce(t *testing.T) {
	var h History
	h.Begin(clusterapi.Timeline{ID: "mine", Arrived: at(0)}).End("error", errors.New("no worker"), 0, at(1))
	h.Refused("mine", "", 503, "no worker", at(0), at(1))
	h.Refused("mine", "", 400, "another request", at(0.5), at(2))
	if got := h.Find(Query{ID: "mine"}, at(3)).Requests; len(got) != 2 || got[0].Status != 400 || got[1].Status != 503 {
		t.Errorf("got %+v", got)
	}
}

func TestACrashOutlastsARollingUpdateAndThenExpires(t *testing.T) {
	var d Departures
	d.Add(clusterapi.Departure{HTTPAddress: "crashed"}, at(0))
	for range 2 * departuresKept {
		d.Add(clusterapi.Departure{Drained: true}, at(1))
	}
	if list := d.List(at(2)); len(list) != departuresKept || list[len(list)-1] != (clusterapi.Departure{HTTPAddress: "crashed", SecondsAgo: 2}) {
		t.Errorf("got %+v", list)
	}
	if list := d.List(at(601)); len(list) > 0 {
		t.Errorf("got %+v", list)
	}
}
