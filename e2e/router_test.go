package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
)

// In these tests the test is the router: it drives both legs over HTTP.

func prefillLeg(transferID any) body {
	return body{"kv_transfer_params": body{"do_remote_decode": true, "do_remote_prefill": false, "transfer_id": transferID, "remote_host": nil}}
}

func decodeLeg(transferID, port string) body {
	return body{"kv_transfer_params": body{"do_remote_prefill": true, "transfer_id": transferID, "remote_host": "localhost", "remote_port": port}}
}

// pair is two workers and no proxy.
type pair struct {
	reference, prefill, decode *process
	kvPort                     string
}

// startPair gives prefill and decode their own flags beside those of the model.
func startPair(t *testing.T, model, prefill, decode setup) pair {
	t.Helper()
	p := pair{kvPort: freePort(t), reference: model.launchWorker(t), decode: model.withFlags(decode.flags...).launchWorker(t, "--role", "decode")}
	p.prefill = model.withFlags(prefill.flags...).worker(t, "--role", "prefill", "--kv-port", p.kvPort)
	p.reference.ready()
	p.decode.ready()
	return p
}

// expectReference sends decode its leg of request, which must get the answer of a colocated worker.
func (p pair) expectReference(request, leg body) {
	p.decode.t.Helper()
	expectAnswer(p.decode, p.reference.mustPost(request), request.with(leg))
}

func TestOtherRouters(t *testing.T) {
	t.Parallel()
	testOtherRouters(t, setup{})
}

func testOtherRouters(t *testing.T, model setup) {
	p := startPair(t, model, setup{}, setup{})

	// One leg after the other, with prefill's id. One claim serves every choice.
	request := completion(1, 64, 8).with(body{"n": 3, "temperature": 1, "seed": 5})
	handoff := p.prefill.mustPost(request.with(prefillLeg(nil))).handoff()
	p.expectReference(request, handoff)
	p.prefill.awaitTransfers(1, "ok")
	if imported := p.decode.promptTokens("transfer"); imported != 63 {
		t.Errorf("decode imported %v tokens, want all but the last", imported)
	}
	// A recurrent state serves only the first, and the others do not compute the prompt in silence.
	unsplit := 2 * min(p.decode.metric("baton_kv_state_blocks"), 1)
	if computed := p.decode.promptTokens("computed"); (computed >= 64) != (unsplit > 0) {
		t.Errorf("decode computed %v prompt tokens", computed)
	}
	p.decode.awaitMetric(unsplit, "baton_unsplit_requests_total")

	// The same hand-off again is not served from stale KV.
	p.expectReference(request, handoff)
	p.decode.awaitTransfers(1, "recomputed")

	// Both legs at once, decode first; meanwhile the id cannot be used again.
	request = completion(2, 70, 8)
	decoded := p.decode.postInBackground(request.with(decodeLeg("two", p.kvPort)))
	p.decode.awaitMetric(1, "vllm:num_requests_waiting")
	reused := p.decode.post(completion(3, 70, 8).with(decodeLeg("two", p.kvPort)))
	p.prefill.mustPost(request.with(prefillLeg("two")))
	if err := errors.Join(
		reused.refuses(http.StatusBadRequest, "already been used"),
		p.prefill.post(request.with(prefillLeg("two"))).refuses(http.StatusBadRequest, "already been used"),
		decoded().differsFrom(p.reference.mustPost(request)),
	); err != nil {
		t.Error(err)
	}

	// A claim with another prompt gets its own answer, and leaves the export to its owner.
	p.prefill.mustPost(completion(4, 70, 1).with(prefillLeg("four")))
	p.expectReference(completion(5, 70, 8), decodeLeg("four", p.kvPort))
	p.decode.awaitLog("WARN", "prompt digest differs")
	p.expectReference(completion(4, 70, 8), decodeLeg("four", p.kvPort))
	p.decode.awaitTransfers(3, "ok")

	// No parameters: served whole, and counted. The wrong leg: refused.
	unsplit = p.decode.metric("baton_unsplit_requests_total")
	p.expectReference(completion(6, 10, 2), nil)
	p.decode.awaitMetric(unsplit+1, "baton_unsplit_requests_total")
	if err := p.decode.post(request.with(prefillLeg("six"))).refuses(http.StatusBadRequest, "role is decode"); err != nil {
		t.Error(err)
	}
	awaitClean(p.prefill, p.decode)
}

func TestDecodeDialsOnlyAllowedPeers(t *testing.T) {
	t.Parallel()
	_, port := listen(t, "127.0.0.1:0")
	decode := setup{}.worker(t, "--role", "decode", "--kv-peers", "127.9.9.0/24")
	if err := decode.post(completion(1, 5, 2).with(decodeLeg("t", port))).refuses(http.StatusBadRequest, "--kv-peers"); err != nil {
		t.Error(err)
	}
}

func TestAnUnclaimedExportExpires(t *testing.T) {
	t.Parallel()
	testExpiry(t, setup{}, smallPool)
}

// testExpiry takes a pool that has room for just one prompt of 100 tokens.
func testExpiry(t *testing.T, model, pool setup) {
	p := startPair(t, model, pool.withLease(1), setup{})
	p.prefill.mustPost(completion(1, 100, 1).with(prefillLeg("late")))
	p.prefill.mustPost(completion(2, 100, 1)) // it needs the very blocks that the export holds
	p.prefill.awaitTransfers(1, "expired")
	p.expectReference(completion(1, 100, 8), decodeLeg("late", p.kvPort))
	p.decode.awaitTransfers(1, "recomputed")
	awaitClean(p.prefill, p.decode)
}

func TestDamagedAndStalledLinks(t *testing.T) {
	t.Parallel()
	overTCP := setup{}.withFlags("--connector", "zmq")
	p := startPair(t, setup{}, overTCP, overTCP)
	link := startRelay(t, "127.0.0.1:0", "127.0.0.1:"+p.kvPort)

	// One flipped bit.
	link.damageAt.Store(100_000)
	p.prefill.mustPost(completion(1, 400, 1).with(prefillLeg("damaged")))
	p.expectReference(completion(1, 400, 8), decodeLeg("damaged", link.port))
	p.decode.awaitLog("WARN", "outcome=recomputed", "checksum differs")
	p.prefill.awaitTransfers(1, "rejected")

	// The client leaves while the KV is held up, and the rest of it comes late.
	stallAt := link.passed.Load() + 100_000
	link.stallAt.Store(stallAt)
	p.prefill.mustPost(completion(2, 400, 1).with(prefillLeg("stalled")))
	ctx, leave := context.WithCancel(t.Context())
	go func() { p.decode.open(ctx, completion(2, 400, 8).with(decodeLeg("stalled", link.port))).finish() }()
	eventually(t, func() error {
		if passed := link.passed.Load(); passed < stallAt {
			return fmt.Errorf("%d bytes have passed", passed)
		}
		return nil
	})
	leave()
	awaitClean(p.prefill, p.decode)
	unrelated := completion(3, 400, 100).with(streamed)
	running := p.decode.open(t.Context(), unrelated)
	link.stallAt.Store(0)
	if err := running.finish().differsFrom(p.reference.mustPost(unrelated)); err != nil {
		t.Error(err)
	}

	// The link is still good.
	p.prefill.mustPost(completion(4, 400, 1).with(prefillLeg("after")))
	p.expectReference(completion(4, 400, 8), decodeLeg("after", link.port))
	p.decode.awaitTransfers(1, "ok")
}

func TestMismatchedWorkersNameTheField(t *testing.T) {
	t.Parallel()
	strict := setup{}.withFlags("--kv-transfer-config", `{"kv_load_failure_policy":"fail"}`)
	kvPort := freePort(t)
	prefill := setup{}.worker(t, "--role", "prefill", "--kv-port", kvPort)
	for field, flags := range map[string][]string{
		"dtype differs":             {"--dtype", "float16"},
		"block size differs":        {"--block-size", "32"},
		"model fingerprint differs": {"--load-format", "dummy"},
	} {
		decode := strict.withFlags(flags...).worker(t, "--role", "decode")
		prefill.mustPost(completion(1, 40, 1).with(prefillLeg(field)))
		if err := decode.post(completion(1, 40, 8).with(decodeLeg(field, kvPort))).refuses(http.StatusInternalServerError, field); err != nil {
			t.Error(err)
		}
		decode.awaitTransfers(1, "rejected")
		awaitClean(prefill, decode)
	}
}

func TestADeadPrefillIsAnErrorByADeadline(t *testing.T) {
	t.Parallel()
	_, silent := listen(t, "127.0.0.1:0")
	decode := setup{}.worker(t, "--role", "decode", "--kv-transfer-config", `{"kv_load_failure_policy":"fail"}`)
	if err := decode.post(completion(1, 40, 8).with(decodeLeg("t", silent))).refuses(http.StatusGatewayTimeout, "has been silent"); err != nil {
		t.Error(err)
	}
	awaitClean(decode)
}

func TestARefusedDecodeLegFreesItsExport(t *testing.T) {
	t.Parallel()
	// The lease outlasts the test, so only decode can free the blocks.
	prefill := setup{}.withLease(3600).launchWorker(t, "--role", "prefill")
	decode, guarded := setup{}.launchWorker(t, "--role", "decode"), setup{}.worker(t, "--role", "decode", "--kv-peers", "127.9.9.0/24")
	handoff := prefill.ready().mustPost(completion(1, 40, 1).with(prefillLeg(nil))).handoff()
	for _, worker := range []*process{guarded, decode.ready()} {
		if err := worker.post(completion(1, 40, 1_000_000).with(handoff)).refuses(http.StatusBadRequest, "context length"); err != nil {
			t.Fatal(err)
		}
	}
	prefill.awaitTransfers(1, "aborted")
	decode.awaitTransfers(1, "aborted")
	guarded.awaitTransfers(0, "aborted")
	awaitClean(prefill, decode)
}

func TestARouterMayGiveOneWorkerBothLegs(t *testing.T) {
	t.Parallel()
	both, request := setup{}.worker(t, "--role", "both", "--no-enable-prefix-caching"), completion(1, 100, 5)
	handoff := both.mustPost(request.with(prefillLeg("own"))).handoff()
	expectAnswer(both, setup{}.worker(t).mustPost(request), request.with(handoff))
	both.awaitTransfers(2, "ok")
	awaitClean(both)
}
