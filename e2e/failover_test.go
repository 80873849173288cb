package e2e

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/model/tinymodel"
	"github.com/baton-serving/baton/kvconnector"
)

func TestNoRequestFailsWhenAllWorkersButOneFreeze(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{})
	prefill, survivor := setup{}.join(c.proxy, "prefill"), setup{}.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, prefill, survivor)
	var clients sync.WaitGroup
	var done atomic.Bool
	defer clients.Wait()
	defer done.Store(true)
	for client := range uint64(24) {
		want := survivor.mustPost(completion(client, 40, 3))
		clients.Go(func() {
			for !done.Load() {
				expectAnswer(c.proxy, want, completion(client, 40, 3))
			}
		})
	}
	for _, w := range []*process{c.prefill, c.decode, prefill} {
		w.signal(syscall.SIGSTOP)
	}
	c.proxy.awaitMetric(3, "baton_proxy_worker_departures_total", `cause="silent"`)
}

func TestAPromptOutlivesPrefillAndThenDecode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, holdable, holdable)
	want := c.decode.mustPost(beyondHold)
	c.prefill.hold()
	c.decode.hold()
	answer := c.proxy.postInBackground(beyondHold)
	c.proxy.awaitLog("request routed", "split")
	c.prefill.kill()
	c.proxy.awaitLog("request routed", "no_prefill")
	c.proxy.awaitWorkers(c.decode, setup{}.join(c.proxy, "prefill"))
	c.decode.kill()
	if err := answer().differsFrom(want); err != nil {
		t.Error(err)
	}
}

func TestASmallWorkerDoesNotShrinkTheContext(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{})
	short, fewBlocks := setup{}.withFlags("--max-model-len", "64").join(c.proxy, "prefill"), smallPool.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, short, fewBlocks)
	long := completion(1, 500, 4)
	// This chat has no max_tokens, and cannot stop before it has outgrown both small workers.
	chat := body{"messages": []body{{"role": "user", "content": "Hi"}}, "temperature": 0, "min_tokens": 200, "stop": []string{" "}}
	for _, request := range []body{long, chat} {
		want := c.decode.mustPost(request)
		for range 4 {
			expectAnswer(c.proxy, want, request)
		}
	}
	c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total")

	// When the only workers with room for a request have died, it gets 503 and not 400.
	killTogether(c.prefill, c.decode)
	c.proxy.awaitWorkers(short, fewBlocks)
	if err := errors.Join(
		c.proxy.post(long).refuses(http.StatusServiceUnavailable, "room for 504 tokens"),
		c.proxy.post(chat).refuses(http.StatusServiceUnavailable, "room for 2048 tokens"),
		c.proxy.post(completion(1, 2048, 1)).refuses(http.StatusBadRequest, "maximum context length"),
		c.proxy.post(completion(1, 40, 60)).differsFrom(fewBlocks.mustPost(completion(1, 40, 60))),
	); err != nil {
		t.Error(err)
	}
	c.proxy.awaitMetric(0, "baton_proxy_fallbacks_total") // prefill needs no room for the answer
}

func TestARestartedProxyGives503ForAModelThatHasYetToRegister(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	proxy := setup{}.proxy(t, "--discovery-port", port)
	first, second := setup{}.join(proxy, "both"), setup{}.withFlags("--served-model-name", "second").join(proxy, "both")
	proxy.awaitWorkers(first, second)
	proxy.kill()
	second.signal(syscall.SIGSTOP)
	proxy = setup{}.proxy(t, "--discovery-port", port)
	proxy.awaitWorkers(first)
	request := hello.with(body{"model": "second"})
	if err := proxy.post(request).refuses(http.StatusServiceUnavailable, "no worker is ready for second"); err != nil {
		t.Error(err)
	}
	second.signal(syscall.SIGCONT)
	proxy.awaitWorkers(first, second)
	proxy.mustPost(request)
}

func TestANewTemplateTakesOverAndStatusSaysSo(t *testing.T) {
	t.Parallel()
	fresh := setup{model: editedModel(t, "tokenizer_config.json", func(config string) string {
		return strings.Replace(config, `"chat_template": "`, `"chat_template": "Be brief. `, 1)
	})}.withFlags("--served-model-name", tinymodel.Name)
	proxy := setup{}.proxy(t)
	old, prefill, decode := setup{}.join(proxy, "both"), fresh.join(proxy, "prefill"), fresh.join(proxy, "decode")
	proxy.awaitWorkers(old, prefill, decode)
	chat := body{"messages": []body{{"role": "user", "content": "Hi"}}, "temperature": 0, "max_tokens": 4}
	if expectAnswer(proxy, decode.mustPost(chat), chat).differsFrom(old.mustPost(chat)) == nil {
		t.Error("the old template gives the same answer")
	}
	if status := proxy.mustCLI("status"); strings.Count(status, "is in use") != 1 || !strings.Contains(status, old.HTTP+" has template") {
		t.Errorf("the status does not single out %s:\n%s", old.HTTP, status)
	}
}

func TestAPauseOfTheWholeHostCountsAsNoFailure(t *testing.T) {
	t.Parallel()
	c := startCluster(t, holdable, setup{}, "--fallback=false")
	want := setup{}.worker(t).mustPost(beyondHold)
	c.prefill.hold()
	answer := c.proxy.postInBackground(beyondHold)
	c.decode.awaitMetric(1, "baton_kv_transfers_in_flight")
	for _, p := range []*process{c.prefill, c.proxy, c.decode} {
		p.signal(syscall.SIGSTOP)
	}
	// These sleeps are the fault itself. Decode resumes first, so it checks its peer timeout before prefill can answer.
	time.Sleep(kvconnector.DefaultPeerTimeout)
	c.decode.signal(syscall.SIGCONT)
	time.Sleep(time.Second)
	c.proxy.signal(syscall.SIGCONT)
	c.prefill.signal(syscall.SIGCONT)
	c.prefill.release()
	if err := answer().differsFrom(want); err != nil {
		t.Error(err)
	}
	c.proxy.awaitMetric(0, "baton_proxy_broken_pairs")
	c.proxy.awaitMetric(0, "baton_proxy_worker_departures_total")
}
