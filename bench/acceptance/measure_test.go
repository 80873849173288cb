package main

import (
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

func TestOnlyKVThatMovedCounts(t *testing.T) {
	const (
		ok, recomputed     = `baton_kv_transfers_total{outcome="ok"}`, `baton_kv_transfers_total{outcome="recomputed"}`
		byNCCL, byZMQ      = `baton_kv_transfer_bytes_total{connector="nccl"}`, `baton_kv_transfer_bytes_total{connector="zmq"}`
		imported, computed = `baton_prompt_tokens_total{source="transfer"}`, `baton_prompt_tokens_total{source="computed"}`
	)
	prefill, decode := clusterapi.Worker{Role: "prefill"}, clusterapi.Worker{Role: "decode"}
	before := counters{prefill: {ok: 1, byZMQ: 10}, decode: {ok: 1, byZMQ: 10, imported: 5}}
	for complaint, after := range map[string]clusterapi.Series{
		"":                          {ok: 3, byZMQ: 10, byNCCL: 800, imported: 205},
		"1 of 2 hand-offs":          {ok: 2, recomputed: 1, byZMQ: 10, byNCCL: 400, imported: 105, computed: 100},
		"no KV moved":               {ok: 3, byZMQ: 10, imported: 5},
		"computed 50 prompt tokens": {ok: 3, byZMQ: 10, byNCCL: 800, imported: 155, computed: 50},
		"sent 800 bytes":            {ok: 3, byZMQ: 10, byNCCL: 700, imported: 205},
	} {
		moved := movementBetween(before, counters{prefill: {ok: 3, byZMQ: 10, byNCCL: 800, computed: 200}, decode: after})
		err := moved.check(2)
		if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) || strings.Join(moved.Connectors, "+") != "nccl" {
			t.Errorf("%+v: %v, want %q", moved, err, complaint)
		}
	}
}

func TestLatency(t *testing.T) {
	at := func(seconds ...time.Duration) (answer []token) {
		for _, s := range seconds {
			answer = append(answer, token{at: s * time.Second})
		}
		return answer
	}
	got := latencyOf([][]token{at(10, 15, 16, 17), at(20, 27, 27, 33), at(90), nil})
	if want := (latency{FirstToken: 20, SecondToken: 6, InterToken: 2}); got != want {
		t.Errorf("latency = %+v, want %+v", got, want)
	}
	for reference, passes := range map[latency]bool{{10, 1, 1}: true, {9, 6, 2}: false, {20, 6, 0.9}: false} {
		if err := got.checkSlowdown(reference, 2); (err == nil) != passes || got.checkSlowdown(reference, 0) != nil {
			t.Errorf("against %+v: %v", reference, err)
		}
	}
}

func TestStreams(t *testing.T) {
	const two = `data:{"choices":[{"text":"ab","logprobs":{"tokens":["a","b"],"token_logprobs":[-1,-2],"top_logprobs":[{"a":-1},{"b":-2}]}}]}` + "\n\n"
	answer, err := readStream(strings.NewReader(": ping\n"+two+`data: {"choices":[{"text":"","logprobs":null}]}`+"\ndata: [DONE]\n"), time.Now())
	if err != nil || len(answer) != 2 || answer[1].label != "b" || answer[1].logprob != -2 || answer[1].id != nil {
		t.Errorf("answer = %+v, %v", answer, err)
	}
	for stream, complaint := range map[string]string{
		two: "without [DONE]",
		two + `data: {"error":{"message":"a worker died"}}`: "a worker died",
		`data: {"choices":[{"text":"a"}]}`:                  "came without tokens",
	} {
		if _, err := readStream(strings.NewReader(stream), time.Now()); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%q: %v, want %q", stream, err, complaint)
		}
	}
}
