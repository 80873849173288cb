package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// Baton's workers implement both of vLLM's hand-off protocols, so here they stand in for its
// workers. `make interop` runs the real ones.

func startVLLMPool(t *testing.T, backend string, proxyFlags ...string) cluster {
	t.Helper()
	c := cluster{prefill: setup{}.launchWorker(t, "--role", "prefill"), decode: setup{}.worker(t, "--role", "decode")}
	prefillURL := "http://" + c.prefill.ready().HTTP
	if backend == "vllm-mooncake" {
		prefillURL += "=" + c.prefill.HTTP[strings.LastIndex(c.prefill.HTTP, ":")+1:]
	}
	c.proxy = setup{}.proxy(t, append(proxyFlags, "--backend", backend, "--vllm-prefill", prefillURL, "--vllm-decode", c.decode.HTTP)...)
	c.proxy.awaitWorkers(c.prefill, c.decode)
	return c
}

func TestAVLLMPoolAlone(t *testing.T) {
	t.Parallel()
	c, reference := startVLLMPool(t, "vllm-mooncake"), setup{}.worker(t)
	c.proxy.expectStatus("/ready", http.StatusOK)
	c.proxy.expectStatus("/v1/models", http.StatusOK)
	request := completion(1, 50, 8).with(streamed)
	expectAnswer(c.proxy, reference.mustPost(request), request)
	if imported := c.decode.promptTokens("transfer"); imported != 49 {
		t.Errorf("decode imported %v tokens, want all but the last", imported)
	}
	if got := c.proxy.postRaw("/tokenize", `{"prompt":"a"}`); got.field("count") == nil {
		t.Errorf("/tokenize gave %v", got.chunks)
	}

	if err := c.proxy.post(request.with(body{"model": "other"})).refuses(http.StatusNotFound, "does not exist"); err != nil {
		t.Error(err)
	}

	// A model of Baton's own pool is unavailable, not unknown, while its worker is away.
	own, other := setup{}.worker(t, "--served-model-name", "own", "--proxy", c.proxy.Discovery), completion(2, 5, 2).with(body{"model": "own"})
	c.proxy.awaitWorkers(c.prefill, c.decode, own)
	c.proxy.mustPost(other)
	if _, listed := c.proxy.get("/v1/models"); !strings.Contains(listed, `"id":"own"`) || strings.Count(listed, `"id"`) != 2 {
		t.Errorf("the models of both pools are %s", listed)
	}
	if err := c.proxy.post(request.with(body{"model": nil})).refuses(http.StatusBadRequest, "model is required"); err != nil {
		t.Error(err)
	}
	own.kill()
	c.proxy.awaitWorkers(c.prefill, c.decode)
	if got := c.proxy.post(other); got.status != http.StatusServiceUnavailable {
		t.Errorf("got %d %v", got.status, got.chunks)
	}

	// With no prefill, decode serves whole. With neither, the proxy is not ready.
	c.prefill.kill()
	expectAnswer(c.proxy, reference.mustPost(request), request)
	c.proxy.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_prefill"`)
	c.decode.kill()
	c.proxy.awaitWorkers()
	c.proxy.expectStatus("/ready", http.StatusServiceUnavailable)
}

func TestACanaryMovesRequestsToBatonsPool(t *testing.T) {
	t.Parallel()
	c := startVLLMPool(t, "vllm-nixl", "--max-requests", "1")
	canary := setup{}.worker(t, "--proxy", c.proxy.Discovery)
	c.proxy.awaitWorkers(c.prefill, c.decode, canary)
	seed := uint64(0)
	expectShare := func(want int) {
		t.Helper()
		pools := map[string]int{}
		for range 4 {
			seed++
			c.proxy.awaitMetric(0, "baton_proxy_requests_in_flight")
			pools[c.proxy.mustPost(completion(seed, 20, 2)).header.Get("X-Baton-Pool")]++
		}
		if pools["baton"] != want || pools["vllm"] != 4-want {
			t.Errorf("the pools served %v, want %d of 4 from Baton's", pools, want)
		}
	}
	expectShare(0)
	if output, err := c.proxy.cli("weights", "vllm=3", "baton=1"); err != nil || !strings.Contains(output, "vllm=3,baton=1") {
		t.Fatalf("got %q, %v", output, err)
	}
	expectShare(1)
	c.decode.awaitTransfers(7, "ok")
	canary.awaitMetric(1, "vllm:request_success_total")
	change := c.proxy.postRaw("/admin/weights", `{"baton":1}`, "X-Forwarded-For", "127.0.0.2")
	if err := change.refuses(http.StatusForbidden, "admin"); err != nil {
		t.Error(err)
	}

	// A proxy that drains finishes a stream of the vLLM pool.
	c.proxy.awaitMetric(0, "baton_proxy_requests_in_flight")
	c.decode.signal(syscall.SIGSTOP)
	held := c.proxy.postInBackground(completion(99, 20, 8).with(streamed))
	c.proxy.awaitMetric(1, "baton_proxy_requests_in_flight")
	if _, err := c.proxy.cli("weights", "baton=1"); err != nil {
		t.Fatal(err)
	}
	if err := c.proxy.post(completion(98, 20, 2)).refuses(http.StatusTooManyRequests, "--max-requests"); err != nil {
		t.Errorf("the pools do not share the limit: %v", err)
	}
	c.proxy.terminate()
	c.proxy.awaitLog("draining")
	c.proxy.expectStatus("/ready", http.StatusServiceUnavailable)
	c.decode.signal(syscall.SIGCONT)
	if err := held().failure(); err != nil {
		t.Error(err)
	}
	<-c.proxy.Exited()
}
