package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestAProxyFollowsAFixedList(t *testing.T) {
	t.Parallel()
	prefillPort, decodePort := freePort(t), freePort(t)
	proxy := setup{}.proxy(t, "--workers", "localhost:"+prefillPort+",127.0.0.1:"+decodePort)
	proxy.awaitStatus("localhost:" + prefillPort + " is unreachable")
	// This one also registers, under another address, and must count once.
	prefill := setup{}.worker(t, "--role", "prefill", "--grpc-port", prefillPort, "--proxy", proxy.Discovery)
	for round := range uint64(2) {
		decode := setup{}.worker(t, "--role", "decode", "--grpc-port", decodePort)
		proxy.awaitWorkers(prefill, decode)
		proxy.mustPost(completion(round, 60, 3))
		decode.awaitTransfers(1, "ok")
		decode.kill()
		proxy.awaitWorkers(prefill)
	}
}

func TestPromptsGoWhereTheirPrefixIs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{})
	other := setup{}.join(c.proxy, "prefill")
	c.proxy.awaitWorkers(c.prefill, c.decode, other)
	for i := range uint64(24) {
		c.proxy.mustPost(body{"prompt": slices.Concat(tokens(i%3, 320), tokens(100+i, 16)), "max_tokens": 2, "ignore_eos": true})
	}
	if got := c.prefill.promptTokens("computed") + other.promptTokens("computed"); got != 3*320+24*16 {
		t.Errorf("prefill computed %v tokens, want each prefix once: %d", got, 3*320+24*16)
	}
	salted := c.proxy.mustPost(body{"prompt": tokens(0, 320), "max_tokens": 2, "cache_salt": "another tenant"})
	if got := salted.field("usage", "prompt_tokens_details", "cached_tokens"); got != 0.0 {
		t.Errorf("a prompt with its own salt found %v tokens cached", got)
	}
}

func TestANewProxyKnowsWhoHoldsAnAnswer(t *testing.T) {
	t.Parallel()
	ports := []string{freePort(t), freePort(t)}
	list := "127.0.0.1:" + ports[0] + ",127.0.0.1:" + ports[1]
	holder, other := setup{}.worker(t, "--grpc-port", ports[0]), setup{}.worker(t, "--grpc-port", ports[1])
	early := setup{}.proxy(t, "--workers", list)
	early.awaitWorkers(holder, other)
	var histories [][]any
	for seed := range uint64(6) {
		first := holder.mustPost(completion(seed, 40, 30).with(body{"return_token_ids": true})).firstChoice()
		histories = append(histories, slices.Concat(first["prompt_token_ids"].([]any), first["token_ids"].([]any)))
	}
	early.awaitMetric(6*4, "baton_proxy_kv_index_blocks")
	late := setup{}.proxy(t, "--workers", list)
	late.awaitWorkers(holder, other)
	for i, history := range histories {
		next := []*process{early, late}[i%2].mustPost(body{"prompt": history, "max_tokens": 1})
		if got := next.field("usage", "prompt_tokens_details", "cached_tokens"); got != 64.0 {
			t.Errorf("turn %d found %v tokens cached, want the 64 of the prompt and its answer", i, got)
		}
	}
	for _, worker := range late.awaitWorkers(holder, other) {
		if want := (clusterapi.Sources{Computed: 3 * 6, Pool: 3 * 64}); worker.HTTPAddress == holder.HTTP && worker.PromptSources != want {
			t.Errorf("/cluster has the sources %+v, want %+v", worker.PromptSources, want)
		}
	}
	if _, recent := late.get(clusterapi.RecentPath); strings.Count(recent, `"pool":64`) != 3 {
		t.Errorf("the history does not give the sources of three requests: %s", recent)
	}
	holder.kill()
	late.awaitMetric(0, "baton_proxy_kv_index_blocks")
}

func TestABrokenLinkIsRoutedAroundAndTriedAgain(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	overZMQ := setup{}.withFlags("--connector", "zmq", "--send-type", "GET")
	prefill, link := overZMQ.relayed(t)
	c := startCluster(t, prefill, setup{}, "--routing", "round-robin")
	healthy := overZMQ.join(c.proxy, "prefill")
	c.proxy.awaitWorkers(c.prefill, c.decode, healthy)
	seed := uint64(0)
	ask := func() { seed++; c.proxy.mustPost(completion(seed, 200, 2)) }
	// The link fails once and then in two retries, so the proxy avoids it for 4 s.
	for failures := 1.0; failures <= 3; failures++ {
		eventually(t, func() error {
			// The offset is set for each request, because the end of the last transfer may still be passing.
			link.damageAt.Store(link.passed.Load() + 50_000)
			ask()
			if c.decode.metric("baton_kv_transfers_total", `outcome="recomputed"`) < failures {
				return fmt.Errorf("the link has not been tried %v times", failures)
			}
			return nil
		})
	}
	before := healthy.promptTokens("computed")
	ask()
	ask()
	if computed := healthy.promptTokens("computed") - before; computed != 2*200 {
		t.Errorf("the worker with the healthy link computed %v tokens, want both prompts", computed)
	}
	c.proxy.awaitStatus("Broken pair " + c.prefill.HTTP + " -> " + c.decode.HTTP)
	eventually(t, func() error {
		ask()
		if c.proxy.metric("baton_proxy_broken_pairs") > 0 {
			return fmt.Errorf("the link is still broken")
		}
		return nil
	})
	c.proxy.awaitMetric(3, "baton_proxy_fallbacks_total")
	c.prefill.awaitTransfers(1, "ok")
}

func TestSplitAutoLeavesAPromptOnAnIdleDecodeThatHoldsIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{}, "--split", "auto")
	want := c.proxy.mustPost(completion(1, 320, 4))
	c.decode.awaitTransfers(1, "ok")
	eventually(t, func() error {
		expectAnswer(c.proxy, want, completion(1, 320, 4))
		if c.proxy.metric("baton_proxy_unsplit_total") == 0 {
			return fmt.Errorf("every prompt is handed off")
		}
		return nil
	})
	c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total")
}

func TestNewWeightsRollOutBesideTheOld(t *testing.T) {
	t.Parallel()
	old, fresh := setup{}, setup{}.withFlags("--load-format", "dummy", "--drain-timeout", "80s")
	c := startCluster(t, old, old.holdable(), "--resume-timeout", "1s")
	freshDecode, other := fresh.join(c.proxy, "decode"), old.withFlags("--served-model-name", "other").join(c.proxy, "both")
	c.proxy.awaitWorkers(c.prefill, c.decode, freshDecode, other)
	short := completion(1, 60, 4).with(body{"model": "baton-tiny"})
	oldAnswer, freshAnswer := c.decode.mustPost(short), freshDecode.mustPost(short)
	expectAnswer(c.proxy, oldAnswer, short) // half a pair gets no work while there is a whole one
	expectAnswer(c.proxy, oldAnswer, short.with(body{"model": "other"}))
	other.awaitMetric(1, "vllm:request_success_total")

	freshPrefill := fresh.join(c.proxy, "prefill")
	c.proxy.awaitWorkers(c.prefill, c.decode, freshDecode, other, freshPrefill)
	answers := map[bool]int{}
	for range 40 {
		got := c.proxy.mustPost(short)
		isOld := got.differsFrom(oldAnswer) == nil
		answers[isOld]++
		if !isOld && got.differsFrom(freshAnswer) != nil {
			t.Fatal("an answer is that of neither weights")
		}
	}
	if answers[true] == 0 || answers[false] == 0 {
		t.Errorf("of 40 requests the old weights got %d", answers[true])
	}
	c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total", `reason="transfer_failed"`)

	// A stream fails rather than go on with other weights.
	c.proxy.mustCLI("cordon", freshDecode.HTTP)
	c.decode.hold()
	running := c.proxy.openHeld(longStream.with(body{"model": "baton-tiny"}))
	killTogether(c.prefill, c.decode)
	c.proxy.mustCLI("uncordon", freshDecode.HTTP)
	if err := running.finish().refuses(http.StatusOK, "no worker is ready"); err != nil {
		t.Error(err)
	}
	expectAnswer(c.proxy, freshAnswer, short)
	if status := c.proxy.mustCLI("status"); strings.Contains(status, "\n"+c.decode.HTTP) {
		t.Errorf("a dead worker has a row:\n%s", status)
	}
}
