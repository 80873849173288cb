package e2e

import (
	"net/http"
	"testing"
)

func TestDrain(t *testing.T) {
	t.Parallel()
	want, longDrain := setup{}.worker(t).mustPost(longStream), setup{}.withFlags("--drain-timeout", "80s")

	t.Run("a worker finishes its streams", func(t *testing.T) {
		c := startCluster(t, setup{}, longDrain.holdable())
		got := c.interrupt(t, func(decode *process) {
			decode.terminate()
			decode.awaitLog("draining")
			decode.release()
		})
		if err := got.differsFrom(want); err != nil {
			t.Error(err)
		}
		c.proxy.awaitMetric(1, "baton_proxy_worker_departures_total", `cause="drained"`)
		c.proxy.awaitMetric(0, "baton_proxy_retries_total")
	})

	t.Run("streams move when the time is up, even with no fallback", func(t *testing.T) {
		c := startCluster(t, setup{}, holdable.withFlags("--drain-timeout", "0s"), "--fallback=false")
		var replacement *process
		got := c.interrupt(t, func(p *process) {
			p.terminate()
			<-p.Exited()
			replacement = setup{}.join(c.proxy, "decode")
		})
		if err := got.differsFrom(want); err != nil {
			t.Error(err)
		}
		c.proxy.awaitMetric(1, "baton_proxy_retries_total", `cause="drained"`)
		replacement.awaitTransfers(1, "ok")
		awaitClean(c.prefill, replacement)
	})

	t.Run("prefill stays until its KV has been taken", func(t *testing.T) {
		prefill, decode := longDrain.worker(t, "--role", "prefill"), setup{}.worker(t, "--role", "decode")
		handoff := prefill.mustPost(unclaimedExport).handoff()
		prefill.terminate()
		prefill.awaitMetric(1, "baton_worker_draining")
		if err := prefill.post(hello).refuses(http.StatusServiceUnavailable, "shutting down"); err != nil {
			t.Error(err)
		}
		decode.mustPost(unclaimedExport.with(handoff))
		decode.awaitTransfers(1, "ok")
		<-prefill.Exited()
	})

	t.Run("a proxy finishes its streams", func(t *testing.T) {
		c := startCluster(t, setup{}, holdable, "--drain-timeout", "80s")
		got := c.interrupt(t, func(decode *process) {
			defer decode.release()
			c.proxy.terminate()
			c.proxy.awaitLog("draining")
			c.proxy.expectStatus("/ready", http.StatusServiceUnavailable)
			if err := c.proxy.post(hello).refuses(http.StatusServiceUnavailable, "shutting down"); err != nil {
				t.Error(err)
			}
		})
		if err := got.differsFrom(want); err != nil {
			t.Error(err)
		}
		<-c.proxy.Exited()
	})

	t.Run("a proxy says so when the time is up", func(t *testing.T) {
		c := startCluster(t, setup{}, holdable, "--drain-timeout", "0s")
		if err := c.interrupt(t, func(*process) { c.proxy.terminate() }).refuses(http.StatusOK, "the proxy is shutting down"); err != nil {
			t.Error(err)
		}
		<-c.proxy.Exited()
		awaitClean(c.prefill, c.decode)
	})
}
