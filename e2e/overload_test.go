package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestAFullQueueIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for flag, c := range map[string]cluster{
		"--max-num-queued-reqs":   startCluster(t, smallPool.withFlags("--max-num-queued-reqs", "1"), setup{}),
		"--max-num-queued-tokens": startCluster(t, smallPool.withFlags("--max-num-queued-tokens", "50"), setup{}),
		"--max-requests":          startCluster(t, smallPool, setup{}, "--max-requests", "1"),
	} {
		c.prefill.mustPost(unclaimedExport)
		ctx, leave := context.WithCancel(t.Context())
		go func() { c.proxy.open(ctx, completion(1, 50, 3)).finish() }()
		c.prefill.awaitMetric(1, "vllm:num_requests_waiting")
		got := c.proxy.post(completion(2, 50, 3))
		if err := got.refuses(http.StatusTooManyRequests, flag); err != nil || got.header.Get("Retry-After") == "" {
			t.Errorf("%s: %v, with the headers %v", flag, err, got.header)
		}
		// An overloaded prefill side must not spill onto decode.
		c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total")
		c.proxy.awaitMetric(1, "baton_proxy_refusals_total", `reason="overloaded"`)
		leave()
		c.proxy.mustCLI("abort", "unclaimed")
		c.proxy.awaitMetric(0, "baton_proxy_requests_in_flight")
		awaitClean(c.prefill, c.decode)
		c.proxy.mustPost(completion(2, 50, 3))
	}
}

func TestAClientThatStopsReadingBlocksNoOther(t *testing.T) {
	t.Parallel()
	// Some 9 MB of events, which is more than the sockets between hold. The name pads
	// each, so that even a slow host has made them long before the proxy drops the reader.
	padded := setup{}.withFlags("--served-model-name", strings.Repeat("m", 2000))
	c := startCluster(t, padded, padded)
	bulky := completion(1, 10, 1500).with(streamed).with(body{"logprobs": 20, "n": 2})
	stopped := c.proxy.open(t.Context(), bulky)
	c.decode.awaitTransfers(2, "ok")
	c.proxy.mustPost(completion(2, 100, 50))
	awaitClean(c.prefill, c.decode)
	// The client must still get what the worker had sent before it drained.
	c.decode.terminate()
	if got := stopped.finish(); got.failure() != nil || got.field("usage", "completion_tokens") != 3000.0 {
		t.Errorf("the reader that came back got %v and the usage %v", got.failure(), got.field("usage"))
	}
}

func TestClientsBeyondTheDescriptorLimitWaitTheirTurn(t *testing.T) {
	t.Parallel()
	limited := setup{binary: underLimit(t, "-n 256")}
	c := startCluster(t, limited.withFlags(smallPool.flags...), limited)
	handoff := c.prefill.mustPost(unclaimedExport).handoff() // so that nothing ends until the proxy is full
	var clients sync.WaitGroup
	for range 384 {
		clients.Go(func() {
			if err := c.proxy.post(completion(1, 5, 2)).failure(); err != nil {
				t.Error(err)
			}
		})
	}
	c.proxy.awaitLog("too many HTTP connections")
	c.decode.mustPost(unclaimedExport.with(handoff))
	clients.Wait()
}

// underLimit returns a program that is baton under a ulimit.
func underLimit(t *testing.T, limit string) string {
	t.Helper()
	script := filepath.Join(t.TempDir(), "baton")
	// A process that forked while the file was open would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nulimit %s && exec '%s' \"$@\"\n", limit, baton), 0o700); err != nil {
		t.Fatal(err)
	}
	return script
}
