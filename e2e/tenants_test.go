package e2e

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestEachAPIKeyHasItsOwnCacheAndRecentRequests(t *testing.T) {
	t.Parallel()
	const annsKey, bobsKey = "key-of-ann", "key,of bob"
	ann, bob := []string{"Authorization", "Bearer " + annsKey}, []string{"Authorization", "Bearer placeholder", "X-Api-Key", bobsKey}
	// Each process gets the keys in another way, and in another order.
	proxy := setup{}.proxy(t, "--api-key", annsKey, bobsKey, "--root-path", "/llm", "--log-level", "debug", "--fallback=false")
	worker := setup{}.withFlags("--proxy", proxy.Discovery, "--log-level", "debug",
		"--override-generation-config.top_k", "1", "--override-generation-config.max_new_tokens", "6")
	prefill := worker.withEnv("BATON_API_KEYS="+bobsKey+"\r\n"+annsKey+"\n").launchWorker(t, "--role", "prefill")
	decode := worker.launchWorker(t, "--role", "decode", "--api-key", "a third", "--api-key", bobsKey, "--api-key", annsKey)
	prefill.ready()
	decode.ready()
	proxy.HTTP += "/llm"
	eventually(t, func() error { return proxy.post(hello, ann...).failure() })

	request := completion(1, 64, 4)
	hits := func(server *process, tenant []string, more body) bool {
		t.Helper()
		return server.mustPost(request.with(more), tenant...).field("usage", "prompt_tokens_details", "cached_tokens") != 0.0
	}
	assert.Check(t, !hits(proxy, ann, body{"request_id": "of-ann"}))
	assert.Check(t, hits(proxy, ann, nil), "a tenant misses its own prefix")
	assert.Check(t, hits(prefill, ann, nil), "a worker and its proxy scope a key differently")
	assert.Check(t, !hits(proxy, bob, body{"request_id": "of-bob"}), "a tenant hits another's prefix")
	assert.Check(t, !hits(proxy, ann, body{"cache_salt": "same"}), "a salt is ignored")
	assert.Check(t, !hits(proxy, bob, body{"cache_salt": "same"}), "a salt reaches another tenant's prefix")

	t.Log("a hand-off over HTTP is its tenant's alone")
	request = completion(2, 64, 4)
	imported := decode.promptTokens("transfer")
	decode.mustPost(request.with(prefill.mustPost(request.with(prefillLeg(nil)), ann...).handoff()), ann...)
	decode.mustPost(request.with(prefill.mustPost(request.with(prefillLeg(nil)), ann...).handoff()), bob...)
	decode.awaitTransfers(1, "recomputed")
	assert.Equal(t, decode.promptTokens("transfer")-imported, 63.0)

	t.Log("the workers' sampling defaults reach the proxy")
	sampled := body{"prompt": tokens(3, 8), "max_tokens": 8, "temperature": 2, "ignore_eos": true}
	got := expectAnswer(proxy, prefill.mustPost(sampled, ann...), sampled, ann...)
	assert.Equal(t, got.field("usage", "completion_tokens"), 6.0)

	t.Log("a tenant sees only its own requests")
	assert.NilError(t, proxy.post(hello.with(body{"request_id": "of-bob-refused", "n": -1}), bob...).refuses(http.StatusBadRequest, "n"))
	assert.NilError(t, proxy.post(hello, "X-Api-Key", "wrong", "X-Request-Id", "of-nobody").refuses(http.StatusUnauthorized, "API key"))
	recentIDs := func(tenant []string) (ids []string) {
		var recent clusterapi.Recent
		_, text := proxy.get(clusterapi.RecentPath, tenant...)
		assert.NilError(t, json.Unmarshal([]byte(text), &recent))
		for _, r := range slices.Concat(recent.Running, recent.Requests) {
			if strings.HasPrefix(r.ID, "of-") {
				ids = append(ids, r.ID)
			}
		}
		return slices.SortedFunc(slices.Values(ids), cmp.Compare)
	}
	assert.DeepEqual(t, recentIDs(ann), []string{"of-ann"})
	assert.DeepEqual(t, recentIDs(bob), []string{"of-bob", "of-bob-refused"})
	status, text := proxy.get(clusterapi.RequestsPath, ann...)
	assert.Check(t, status == http.StatusForbidden && strings.Contains(text, "needs a cluster key"), text)

	for _, p := range []*process{proxy, prefill, decode} {
		assert.Check(t, len(p.grep(annsKey))+len(p.grep(bobsKey)) == 0, "a key is in a log")
	}
}
