package pool

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-serving/baton/internal/api/exchange"
)

func expectFields(t *testing.T, leg received, want string) {
	t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(want), &fields); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(fields, leg.fields, cmp.Transformer("text", func(raw json.RawMessage) string { return string(raw) })); diff != "" {
		t.Errorf("the leg's body (-want +got):\n%s", diff)
	}
}

func TestNIXLLegsKeepEveryByte(t *testing.T) {
	r := newRig(t, NIXL)
	const kept = `"prompt":"<\u00e9>","seed":9223372036854775807,"novel":{"x":1.10},"request_id":"mine"`
	const edited = `"max_completion_tokens":9,"min_tokens":5,"stream":true,"stream_options":{"include_usage":true}`
	got := r.expect(`{`+kept+`,"kv_transfer_params":null,`+edited+`}`, http.StatusOK, streamReply)
	prefill, decode := next(t, r.prefill.legs), next(t, r.decode.legs)
	expectFields(t, prefill, `{`+kept+`,"max_tokens":1,"max_completion_tokens":1,"min_tokens":1,"stream":false,"kv_transfer_params":`+nixlPrefillParams+`}`)
	expectFields(t, decode, `{`+kept+`,`+edited+`,"kv_transfer_params":`+pullParams+`}`)
	for _, header := range []http.Header{got.header, prefill.header, decode.header} {
		if id := header.Get(exchange.IDHeader); id != "mine" {
			t.Errorf("the id is %q", id)
		}
	}
	if key := decode.header.Get("Authorization"); key != "Bearer worker-key" {
		t.Errorf("the worker was sent %q", key)
	}
	r.expect(plainRequest, http.StatusOK, plainReply)
	r.awaitMetric(2, "baton_proxy_requests_total", `finished_reason="length"`)
	r.awaitMetric(1, "baton_proxy_time_to_first_token_seconds_count")
	r.awaitMetric(1, "baton_proxy_inter_token_latency_seconds_count")
	r.awaitIdle()
}

func TestMooncakeLegsMeetUnderAFreshID(t *testing.T) {
	r := newRig(t, Mooncake)
	// Neither leg is answered until the other has arrived.
	meet := make(chan struct{})
	r.prefill.follow(func(w http.ResponseWriter, req *http.Request, leg received) { meet <- struct{}{}; behave(w, req, leg) })
	r.decode.follow(func(w http.ResponseWriter, req *http.Request, leg received) { <-meet; behave(w, req, leg) })
	ids := map[string]bool{}
	for restarts := range int64(2) {
		engine := fmt.Sprint("engine-", restarts)
		r.prefill.engine.Store(restarts)
		r.await("the proxy knows "+engine, func() bool {
			r.pool.mu.Lock()
			defer r.pool.mu.Unlock()
			return r.pool.workers[0].info.engines["0"] == engine
		})
		id := r.expect(`{"prompt":"a","request_id":"same"}`, http.StatusOK, plainReply).header.Get(transferIDHeader)
		ids[id] = true
		want := []map[string]any{
			{"do_remote_decode": true, "do_remote_prefill": false, "transfer_id": id},
			{"do_remote_decode": false, "do_remote_prefill": true, "transfer_id": id, "remote_bootstrap_addr": r.prefill.URL, "remote_engine_id": engine},
		}
		if diff := cmp.Diff(want, []map[string]any{next(t, r.prefill.legs).params(), next(t, r.decode.legs).params()}); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	if len(ids) != 2 {
		t.Errorf("the transfer ids are %v", ids)
	}
	r.awaitIdle()
}

func TestSeveralPromptsAreServedWhole(t *testing.T) {
	r := newRig(t, NIXL, noFallback)
	r.expect(`{"prompt":["a","b"]}`, http.StatusOK, plainReply)
	expectFields(t, next(t, r.decode.legs), `{"prompt":["a","b"]}`)
	r.awaitMetric(1, "baton_proxy_vllm_unsplit_requests_total")
}

func TestKVNeverCrossesBetweenMakes(t *testing.T) {
	other := newFakeWorker(t, "baton")
	r := newRig(t, NIXL, func(cfg *Config, _ *timeouts) { cfg.Decode = []string{other.URL} })
	r.expect(plainRequest, http.StatusOK, plainReply)
	expectFields(t, next(t, other.legs), plainRequest)
	r.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_prefill"`)
}

func TestBadRequestsReachNoWorker(t *testing.T) {
	r := newRig(t, NIXL)
	for body, words := range map[string]string{
		`{"kv_transfer_params":{"remote_host":"127.0.0.1"}}`: "arranges each hand-off",
		`{"kv_transfer_\u0070arams":{}}`:                     "arranges each hand-off",
		`{"prompt":`:                                         "not valid JSON",
		`[]`:                                                 "must be a JSON object",
		`{"request_id":"a\nb"}`:                              "printable ASCII",
		`{"a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + `}`: "64 levels",
	} {
		r.expect(body, http.StatusBadRequest, words)
	}
	if sent := len(r.prefill.legs) + len(r.decode.legs); sent > 0 {
		t.Errorf("%d legs were sent", sent)
	}
}

func TestAPromptFollowsItsPrefixAndLoadSpreads(t *testing.T) {
	prefill, decode := newFakeWorker(t, "vllm"), newFakeWorker(t, "vllm")
	r := newRig(t, NIXL, func(cfg *Config, _ *timeouts) {
		cfg.Prefill, cfg.Decode = append(cfg.Prefill, prefill.URL), append(cfg.Decode, decode.URL)
	})
	decode.stallAfter(tokenEvent)
	r.decode.stallAfter(tokenEvent)
	const requests = 12
	for i := range requests {
		r.begin(t.Context(), fmt.Sprintf(`{"prompt":"%s%d","stream":true}`, strings.Repeat("shared ", 100), i))
		r.awaitMetric(i+1, "baton_proxy_time_to_first_token_seconds_count")
	}
	if most := max(len(prefill.legs), len(r.prefill.legs)); most != requests {
		t.Errorf("one prefill worker got %d of %d prompts that start alike", most, requests)
	}
	if least := min(len(decode.legs), len(r.decode.legs)); least < requests/2-1 {
		t.Errorf("one decode worker got only %d of %d streams", least, requests)
	}
}

func TestWorkerURLs(t *testing.T) {
	workers, err := listWorkers(Config{Connector: Mooncake, Prefill: []string{"[::1]:81=9", " https://p/v1/"}, Decode: []string{"http://[::1]:81"}})
	var got []string
	for _, w := range workers {
		got = append(got, fmt.Sprint(w.role, " ", w.url, " ", w.bootstrap))
	}
	if want := []string{"both http://[::1]:81 http://[::1]:9", "prefill https://p http://p:8998"}; err != nil || !cmp.Equal(want, got) {
		t.Errorf("got %q, %v", got, err)
	}
	for text, want := range map[string]string{"ftp://p": "not a URL", "": "not a URL", "p=9": "bootstrap port", "http://a:b@p": "password"} {
		if _, err := listWorkers(Config{Connector: NIXL, Prefill: []string{text}, Decode: []string{"d"}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want one with %q", text, err, want)
		}
	}
}
