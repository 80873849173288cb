package conformance_test

import (
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/nccl"
	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/kvconnector"
)

func (*End) AtJoinLimit(_ Call, reached *bool) error {
	library, err := nccl.Load()
	*reached = err == nil && library.CheckLeaks() != nil
	return err
}

// failJoins takes from to its limit with a decode on the same GPU, which it
// returns. That one is a new peer each time, so no back-off holds it up.
func failJoins(t *testing.T, from *remote) *remote {
	return failJoinsWith(t, from, variants["nccl/gpu"].settings(t, 0))
}

func failJoinsWith(t *testing.T, from *remote, decode Settings) *remote {
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	bad := start(t, decode)
	for failed := range nccl.MaxFailedJoins / max(decode.Ranks, 1) {
		if fatal := ask[string](from, "Fatal", Call{}); fatal != "" {
			t.Fatalf("after %d failed joins: %s", failed, fatal)
		}
		c := pair{from, bad}.call(20)
		bad.do("Reopen Import", c)
		bad.expect(c, kvconnector.Rejected, "no connector works")
	}
	eventually(t, "prefill is at the limit", func() bool { return ask[bool](from, "AtJoinLimit", Call{}) })
	return bad
}

func TestAtTheJoinLimitAWorkerWithOnlyNCCLAsksForARestart(t *testing.T) {
	t.Parallel()
	p := variants["nccl/gpu"].pair(t, nil)
	p.transfer(p.call(20))
	for _, end := range []*remote{p.from, failJoins(t, p.from)} {
		eventually(t, "the limit is reported", func() bool {
			return strings.Contains(ask[string](end, "Fatal", Call{}), nccl.ErrLeakLimit.Error())
		})
	}
	p.transfer(p.call(20))
}

func TestAtTheJoinLimitAutoTakesTheNextConnector(t *testing.T) {
	t.Parallel()
	auto := variant{connector: "auto", gpu: true}
	p := pair{start(t, auto.settings(t, 0)), start(t, auto.settings(t, 1), noPeerAccess)}
	failJoins(t, p.from)
	p.transfer(p.call(20))
	// The healthy peer adds two to the count: CUDA IPC and NCCL.
	if status := ask[kvconnector.Status](p.from, "Status", Call{}); status.Links[0].Transport != "host-memory" || status.Declined != nccl.MaxFailedJoins+2 {
		t.Errorf("the status is %+v", status)
	}
	if fatal := ask[string](p.from, "Fatal", Call{}); fatal != "" {
		t.Errorf("the worker was told to end: %s", fatal)
	}
}

func TestEveryRouteOfAFailedLinkCountsTowardsTheJoinLimit(t *testing.T) {
	t.Parallel()
	v := variants["nccl/gpu"]
	failJoinsWith(t, start(t, windowed.settings(t, v, 0, 1)), windowed.settings(t, v, 0, 8))
}
