package pool

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"
)

func withEachConnector(t *testing.T, test func(*testing.T, Connector)) {
	for _, connector := range []Connector{NIXL, Mooncake} {
		t.Run(string(connector), func(t *testing.T) { test(t, connector) })
	}
}

func TestAClientsErrorComesAtOnceAndIsNotRetried(t *testing.T) {
	withEachConnector(t, func(t *testing.T, connector Connector) {
		r := newRig(t, connector)
		r.prefill.follow(refuseWith(http.StatusBadRequest))
		r.decode.stallAfter("")
		r.expect(streamRequest, http.StatusBadRequest, errorJSON(http.StatusBadRequest))

		r.prefill.follow(behave)
		r.decode.follow(endAfter("data: " + errorJSON(http.StatusBadRequest) + "\n\ndata: [DONE]\n\n"))
		r.expect(streamRequest, http.StatusBadRequest, errorJSON(http.StatusBadRequest))
		r.awaitIdle()
		r.awaitMetric(0, "baton_proxy_retries_total")
	})
}

func TestAWorkersFaultIsRetriedBeforeTheFirstToken(t *testing.T) {
	withEachConnector(t, func(t *testing.T, connector Connector) {
		r, retries := newRig(t, connector), 0
		for _, fault := range []script{
			refuseWith(http.StatusInternalServerError), refuseWith(http.StatusTooManyRequests), breakAfter(""), breakAfter("data: {"),
			endAfter(": ping\n\n"), endAfter("data: " + errorJSON(http.StatusInternalServerError) + "\n\ndata: [DONE]\n\n"),
		} {
			r.decode.follow(fault)
			if got := r.expect(streamRequest, http.StatusOK, ""); got.body != streamReply {
				t.Errorf("the stream is %q", got.body)
			}
			retries++
			r.awaitMetric(retries, "baton_proxy_retries_total")
			r.awaitMetric(retries, "baton_proxy_fallbacks_total", `reason="no_decode"`)
		}

		// A decode leg waits for its KV, so it is prefill's failure that must end it.
		r.prefill.follow(breakAfter(""))
		r.decode.follow(func(w http.ResponseWriter, req *http.Request, leg received) {
			if leg.params() != nil {
				<-req.Context().Done()
			}
			behave(w, req, leg)
		})
		r.expect(plainRequest, http.StatusOK, plainReply)
		r.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_prefill"`)

		r.prefill.follow(refuseWith(http.StatusServiceUnavailable))
		r.decode.follow(refuseWith(http.StatusServiceUnavailable))
		r.expect(plainRequest, http.StatusServiceUnavailable, errorJSON(http.StatusServiceUnavailable))
		r.awaitIdle()
	})
}

func TestAPrefillWithNoConnectorIsNeverSilent(t *testing.T) {
	lenient, strict := newRig(t, NIXL), newRig(t, NIXL, noFallback)
	for _, r := range []*rig{lenient, strict} {
		r.prefill.follow(endAfter(`{"kv_transfer_params":null}`))
	}
	lenient.expect(plainRequest, http.StatusOK, plainReply)
	lenient.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="transfer_failed"`)
	strict.expect(plainRequest, http.StatusBadGateway, "NixlConnector")
}

func TestABrokenStreamEndsInAnError(t *testing.T) {
	r := newRig(t, NIXL)
	for _, fault := range []script{endAfter(tokenEvent), breakAfter(tokenEvent + `data: {"choi`)} {
		r.decode.follow(fault)
		got := r.expect(streamRequest, http.StatusOK, tokenEvent+`data: {"error":`)
		if !strings.HasSuffix(got.body, "}}\n\ndata: [DONE]\n\n") {
			t.Errorf("the stream is %q", got.body)
		}
	}
	r.awaitMetric(2, "baton_proxy_requests_total", `finished_reason="error"`)
	r.awaitMetric(0, "baton_proxy_retries_total")
}

func TestAHangUpReachesBothLegs(t *testing.T) {
	r := newRig(t, Mooncake)
	r.prefill.stallAfter("")
	r.decode.stallAfter(tokenEvent)
	ctx, hangUp := context.WithCancel(t.Context())
	r.begin(ctx, streamRequest)
	next(t, r.prefill.legs)
	next(t, r.decode.legs)
	hangUp()
	next(t, r.prefill.hangUps)
	next(t, r.decode.hangUps)
	r.awaitMetric(1, "baton_proxy_requests_total", `finished_reason="abort"`)
	r.awaitIdle()
}

func TestEveryWaitEnds(t *testing.T) {
	stream := func(r *rig) <-chan reply {
		r.decode.stallAfter(tokenEvent)
		pending := r.begin(t.Context(), streamRequest)
		r.awaitMetric(1, "baton_proxy_time_to_first_token_seconds_count")
		return pending
	}
	r := newRig(t, NIXL, func(_ *Config, limits *timeouts) { limits.check, limits.frozen = 2*time.Second, time.Second })
	pending := stream(r)
	r.decode.frozen.Store(true)
	expectReply(t, pending, http.StatusOK, errFrozen.Error())
	r.decode.frozen.Store(false)
	r.decode.follow(behave)
	r.awaitMetric(2, "baton_proxy_vllm_workers")
	r.expect(plainRequest, http.StatusOK, plainReply)

	r = newRig(t, NIXL, noFallback, func(_ *Config, limits *timeouts) { limits.quiet = 10 * time.Millisecond })
	r.prefill.stallAfter("")
	r.expect(plainRequest, http.StatusGatewayTimeout, errQuiet.Error())

	r = newRig(t, NIXL)
	pending = stream(r)
	r.stop()
	expectReply(t, pending, http.StatusOK, "shutting down")
}
