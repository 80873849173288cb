package pool

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/route"
)

// named takes pairs of a name and further fields.
func named(pairs ...string) (events string) {
	for pair := range slices.Chunk(pairs, 2) {
		events += fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", pair[0], pair[0], pair[1])
	}
	return events
}

// namedDialects have vLLM's events, for two tokens that reach the limit.
var namedDialects = []struct {
	route                  route.Route
	limit, idField         string
	opening, token, ending string
	whole, shapedError     string
}{
	{
		route: route.CreateResponse, limit: "max_output_tokens", idField: `"request_id":"resp_mine"`,
		opening: named("response.created", `,"response":{"incomplete_details":null}`, "response.in_progress", ""),
		token:   named("response.output_text.delta", `,"delta":"event: error\n"`),
		ending:  named("response.output_text.done", "", "response.incomplete", `,"response":{"incomplete_details":{"reason":"max_output_tokens"}}`),
		whole:   `{"incomplete_details":{"reason":"max_output_tokens"}}`, shapedError: `"message":"no","type":"invalid_request_error"`,
	},
	{
		route: route.Messages, limit: "max_tokens", idField: `"request_id":"mine"`,
		opening: named("message_start", `,"message":{"stop_reason":null}`),
		token:   named("content_block_delta", `,"delta":{"type":"thinking_delta","thinking":"a"}`),
		ending: named("content_block_delta", `,"delta":{"type":"signature_delta"}`, "content_block_stop", "",
			"message_delta", `,"delta":{"stop_reason":"max_tokens"}`, "message_stop", ""),
		whole: `{"stop_reason":"max_tokens"}`, shapedError: `"type":"error"`,
	},
}

// decodeWith answers a prefill leg as usual.
func decodeWith(answer script) script {
	return func(w http.ResponseWriter, r *http.Request, leg received) {
		if leg.params()["do_remote_decode"] == true {
			behave(w, r, leg)
		} else {
			answer(w, r, leg)
		}
	}
}

func TestResponsesAndMessagesAreHandedOffAndMeasured(t *testing.T) {
	for _, d := range namedDialects {
		r, stream := newRig(t, NIXL), d.opening+d.token+d.token+d.ending
		r.path = d.route.Path
		r.decode.follow(endAfter(stream))
		got := r.expect(`{"request_id":"mine","stream":true,"`+d.limit+`":9}`, http.StatusOK, "")
		assert.Equal(t, got.body, stream)
		expectFields(t, next(t, r.prefill.legs), `{`+d.idField+`,"stream":false,"`+d.limit+`":1,"min_tokens":1,"kv_transfer_params":`+nixlPrefillParams+`}`)
		expectFields(t, next(t, r.decode.legs), `{`+d.idField+`,"stream":true,"`+d.limit+`":9,"kv_transfer_params":`+pullParams+`}`)

		r.decode.follow(func(w http.ResponseWriter, _ *http.Request, _ received) { fmt.Fprint(w, d.whole) })
		r.expect(`{}`, http.StatusOK, d.whole)
		r.awaitMetric(2, "baton_proxy_requests_total", `finished_reason="length"`)
		r.awaitMetric(1, "baton_proxy_time_to_first_token_seconds_count")
		r.awaitMetric(1, "baton_proxy_inter_token_latency_seconds_count")
		r.awaitIdle()
	}
}

func TestNamedStreamsFailInTheirOwnShape(t *testing.T) {
	for _, d := range namedDialects {
		r, stream := newRig(t, NIXL), d.opening+d.token+d.ending
		r.path = d.route.Path
		r.prefill.follow(decodeWith(endAfter(stream)))

		// Opening events are no answer yet, so another worker can still give one.
		r.decode.follow(breakAfter(d.opening))
		assert.Equal(t, r.expect(`{"stream":true}`, http.StatusOK, "").body, stream)
		r.awaitMetric(1, "baton_proxy_retries_total")

		r.decode.follow(endAfter(d.opening + named("error", `,"error":{"type":"invalid_request_error","message":"no"}`)))
		r.expect(`{"stream":true}`, http.StatusBadRequest, d.shapedError)
		r.decode.follow(refuseWith(http.StatusBadRequest))
		r.expect(`{}`, http.StatusBadRequest, d.shapedError)

		r.decode.follow(breakAfter(d.opening + d.token + "event: cut\n"))
		got := r.expect(`{"stream":true}`, http.StatusOK, d.token+"event: error\ndata: {")
		assert.Check(t, !strings.Contains(got.body, "[DONE]"), got.body)
		r.awaitIdle()
	}
}

func TestStatefulRequestsReachNoWorker(t *testing.T) {
	r := newRig(t, NIXL)
	r.path = route.CreateResponse.Path
	for field, value := range map[string]string{"previous_response_id": `"resp_1"`, "background": "true", "conversation": `"c"`, "tools": `[{"type":"web_search"}]`} {
		r.expect(`{"input":"a","`+field+`":`+value+`}`, http.StatusBadRequest, field)
	}
	r.path = route.Messages.Path
	r.expect(`{"messages":[],"thread":{"type":"create"}}`, http.StatusBadRequest, "thread_unsupported_request")
	assert.Equal(t, len(r.prefill.legs)+len(r.decode.legs), 0)
}

func TestTokensAreCountedByOneWorker(t *testing.T) {
	r := newRig(t, NIXL)
	r.path = route.CountTokens.Path
	r.expect(`{"messages":[]}`, http.StatusOK, plainReply)
	assert.Equal(t, len(r.prefill.legs)+len(r.decode.legs), 1)
	r.awaitMetric(0, "baton_proxy_requests_total")
}

func TestPromptsAreComparedFromTheirSystemText(t *testing.T) {
	long := `"` + strings.Repeat("rule ", 200) + `"`
	for dialect, names := range map[route.Dialect][2]string{route.Responses: {"instructions", "input"}, route.Anthropic: {"system", "messages"}} {
		firstPiece := func(system, turn string) any {
			return newRouteQuery(&relay{dialect: dialects[dialect], body: object{names[0]: []byte(system), names[1]: []byte(turn)}}).prefix[0]
		}
		assert.Equal(t, firstPiece(long, `"a"`), firstPiece(long, `"b"`))
		assert.Check(t, firstPiece(`"a"`, long) != firstPiece(`"b"`, long))
	}
}

func TestEachTenantsSaltIsItsOwn(t *testing.T) {
	r := newRig(t, NIXL)
	r.serve(exchange.NewKeys("ann", "bob"))
	salts := map[string]bool{}
	for _, r.key = range []string{"ann", "bob", "ann"} {
		for _, body := range []string{plainRequest, `{"prompt":"hello","cache_salt":"same"}`} {
			r.expect(body, http.StatusOK, plainReply)
			salt := string(next(t, r.prefill.legs).fields[saltField])
			assert.Equal(t, string(next(t, r.decode.legs).fields[saltField]), salt)
			salts[salt] = true
		}
	}
	assert.Check(t, len(salts) == 4 && !salts[""] && !salts[`"same"`], salts)
	r.expect(`{"prompt":"hello","cache_salt":""}`, http.StatusBadRequest, saltField)
}

// However a stream is cut on its way, the client gets only whole events.
func FuzzEventsArriveWhole(f *testing.F) {
	for _, d := range namedDialects {
		f.Add(d.opening + d.token + d.ending + "event: cut\n")
		f.Add(strings.ReplaceAll(d.opening+d.token, "\n", "\r\n"))
	}
	f.Fuzz(func(t *testing.T, stream string) {
		arrivals := bufio.NewScanner(iotest.OneByteReader(strings.NewReader(stream)))
		arrivals.Buffer(nil, maxReplyBytes)
		x := &relay{Exchange: &exchange.Exchange{}, dialect: dialects[route.Responses]}
		arrivals.Split(x.readyEvents)
		var passed string
		for arrivals.Scan() {
			passed += arrivals.Text()
			assert.Equal(t, string(wholeEvents([]byte(passed))), passed)
		}
		assert.Check(t, strings.HasPrefix(stream, passed))
	})
}
