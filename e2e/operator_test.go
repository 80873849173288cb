package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestRoleAndCordonHoldForEveryProxy(t *testing.T) {
	t.Parallel()
	one, two := setup{}.proxy(t), setup{}.proxy(t)
	member := setup{}.withFlags("--proxy", one.Discovery, "--proxy", two.Discovery)
	a, b := member.worker(t, "--role", "prefill"), member.holdable().worker(t, "--role", "decode")
	one.awaitWorkers(a, b)
	two.awaitWorkers(a, b)
	want := a.mustPost(longStream)

	b.hold()
	running := two.openHeld(longStream)
	one.mustCLI("role", a.HTTP, "decode")
	one.mustCLI("role", b.HTTP, "prefill")
	b.release()
	if err := running.finish().differsFrom(want); err != nil {
		t.Error(err)
	}
	two.awaitStatus(a.HTTP + " decode ready")
	two.awaitStatus(b.HTTP + " prefill ready")
	two.mustPost(completion(2, 100, 4))
	if got := a.promptTokens("transfer"); got != 100 || a.metric("baton_worker_role", `current="decode"`) != 1 {
		t.Errorf("the former prefill worker imported %v tokens, want 100", got)
	}

	one.mustCLI("cordon", b.HTTP)
	two.awaitStatus(b.HTTP + " prefill cordoned")
	two.mustPost(completion(3, 100, 4))
	two.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_prefill"`)
	two.mustCLI("uncordon", b.HTTP)
	one.awaitWorkers(a, b)

	for words, args := range map[string][]string{
		"no worker has the address": {"cordon", "127.0.0.1:1"},
		"must be prefill, decode":   {"role", a.HTTP, "boss"},
		"no request in flight":      {"abort", "nothing"},
	} {
		if out, err := one.cli(args...); err == nil || !strings.Contains(out, words) {
			t.Errorf("%q printed %q, want an error with %q", args, out, words)
		}
	}
}

func TestRequestsCanBeListedAndAborted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, smallPool, setup{})
	c.prefill.mustPost(unclaimedExport, "X-Request-Id", "first")
	replies := make(chan reply)
	for _, id := range []string{"second", "third"} {
		go func() { replies <- c.proxy.post(completion(1, 50, 3), "X-Request-Id", id) }()
	}
	var list clusterapi.InFlight
	eventually(t, func() error {
		if err := json.Unmarshal([]byte(c.proxy.mustCLI("requests", "--json")), &list); err != nil {
			return err
		}
		var got []string
		for _, leg := range list.Requests {
			got = append(got, fmt.Sprint(leg.ID, " ", leg.Phase, " ", leg.Blocks))
		}
		slices.Sort(got)
		if want := []string{"first exporting 8", "second awaiting_kv 0", "second queued 0", "third awaiting_kv 0", "third queued 0"}; !slices.Equal(got, want) {
			return fmt.Errorf("in flight: %q, want %q", got, want)
		}
		return nil
	})
	c.proxy.mustCLI("abort", "second")
	if err := (<-replies).refuses(499, "an operator aborted"); err != nil {
		t.Error(err)
	}
	c.proxy.mustCLI("abort", "unclaimed")
	if err := (<-replies).failure(); err != nil {
		t.Error(err)
	}
	c.proxy.awaitMetric(0, "baton_proxy_retries_total")
	awaitClean(c.prefill, c.decode)
}

func TestUpHasAKeyThatOnlyItsUserCanUse(t *testing.T) {
	t.Parallel()
	up := setup{}.launch(t, "up", "baton-tiny", "--port", "0").ready()
	if out := up.mustCLI("requests"); !strings.Contains(out, "No requests") {
		t.Error(out)
	}
	up.expectStatus(clusterapi.RequestsPath, http.StatusUnauthorized)
}
