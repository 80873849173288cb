package frontend

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

func TestFanOut(t *testing.T) {
	var begun sync.Map // prompts, by their first token, whose choice 0 gave an event
	gen := says("ok")
	gen.edit = func(_ context.Context, req *request.Request, _ *request.Event) error {
		begun.Store(req.Prompt[0], true)
		return nil
	}
	gen.refuse = func(req *request.Request) error {
		if _, ok := begun.Load(req.Prompt[0]); req.Choice > 0 && !ok {
			return errors.New("started before the prompt was cached")
		}
		return nil
	}
	f := newFront(t, gen)
	a := f.post(completionsPath, `{"prompt":[[1,1],[2,2,2]],"n":2}`, exchange.IDHeader, "r")
	a.expect("choices.*.index", `[0,1,2,3]`)
	a.expect("choices.*.text", `["ok","ok","ok","ok"]`)
	a.expect("usage", `{"prompt_tokens":5,"completion_tokens":12,"total_tokens":17,"prompt_tokens_details":{"cached_tokens":2}}`)
	got := map[string]string{}
	for _, s := range gen.streams {
		got[s.req.Name] = fmt.Sprint(s.req.Prompt[0], s.req.Choice)
	}
	equal(t, "prompt and choice", got, map[string]string{"cmpl-r-0": "1 0", "cmpl-r-1": "1 1", "cmpl-r-2": "2 0", "cmpl-r-3": "2 1"})
}

func TestRefusalIsAStatusEvenWhenStreaming(t *testing.T) {
	for _, fields := range []string{`"prompt":[[1],[2],[3]]`, `"prompt":[1],"n":3`} {
		gen := says("a long answer")
		gen.refuse = func(req *request.Request) error {
			if req.Name == "cmpl-r-2" {
				return request.Errorf(request.KindUnavailable, "the queue is full")
			}
			return nil
		}
		f := newFront(t, gen)
		a := f.post(completionsPath, `{"stream":true,`+fields+`}`, exchange.IDHeader, "r")
		a.refused(503, "", "the queue is full")
		equal(t, "Retry-After", a.header.Get("Retry-After"), "1")
		equal(t, "closings", f.closings(), []request.FinishReason{request.FinishAbort, request.FinishAbort})
	}
}

func failAt(position int) *script {
	gen := says("hello")
	gen.route.TransferID = kvconnector.NewTransferID()
	gen.edit = func(ctx context.Context, req *request.Request, event *request.Event) error {
		if req.Choice > 0 {
			<-ctx.Done()
		} else if event.Position == position {
			return request.Errorf(request.KindTimeout, "decode went silent")
		}
		return nil
	}
	return gen
}

func TestFailures(t *testing.T) {
	f := newFront(t, failAt(0))
	a := f.post(completionsPath, `{"prompt":"x","stream":true}`)
	a.refused(504, "", "went silent")
	equal(t, "transfer id", a.header.Get("X-Baton-Transfer-Id"), f.gen.route.TransferID.String())

	f = newFront(t, failAt(2))
	a = f.post(completionsPath, `{"prompt":"x","n":2,"stream":true,"stream_options":{"include_usage":true}}`)
	a.expect("*.choices.0.text", `["h","e",null]`)
	a.expect("2.error", `{"message":"decode went silent","type":"GatewayTimeoutError","param":null,"code":504}`)
	equal(t, "closings", f.closings(), []request.FinishReason{request.FinishError, request.FinishAbort})
	equal(t, "logged status", pick(decode(t, f.log.String()), "status"), any(504.0))
	f.post(completionsPath, `{"prompt":"x"}`).refused(504, "", "went silent")

	f.gen.edit = func(_ context.Context, _ *request.Request, event *request.Event) error {
		event.Finish = request.FinishAbort
		return nil
	}
	f.post(completionsPath, `{"prompt":"x"}`).refused(500, "", "abort")
}

func TestTransferParams(t *testing.T) {
	const prefillLeg = `"kv_transfer_params":{"do_remote_decode":true,"remote_block_ids":null,"remote_port":null}`
	const claim = `{"transfer_id":"t","do_remote_decode":false,"do_remote_prefill":true,"remote_host":"h","remote_port":5}`
	id, _ := kvconnector.ParseTransferID("t")
	gen := says("hello")
	gen.route = request.Route{TransferID: id, PrefillRequestID: "p", DecodeRequestID: "d", Handoff: &kvconnector.Params{
		TransferID: id, DoRemotePrefill: true, RemoteHost: "h", RemotePort: 5,
	}}
	worker := newFront(t, gen, func(s *server) { s.AcceptTransferParams = true })

	worker.post(completionsPath, `{"prompt":"x","n":2,"kv_transfer_params":`+claim+`}`).expect("choices.*.text", `["hello","hello"]`)
	if first, second := gen.streams[0].req.Transfer, gen.streams[1].req.Transfer; *first != *gen.route.Handoff || second != nil {
		t.Errorf("the choices got %v and %v", first, second)
	}

	a := worker.post(completionsPath, `{"prompt":"x","max_tokens":9,`+prefillLeg+`}`)
	a.expect("choices.0.text", `"h"`)
	a.expect("kv_transfer_params", claim)
	equal(t, "route headers", a.header.Get("X-Baton-Transfer-Id")+a.header.Get("X-Baton-Prefill-Request-Id")+a.header.Get("X-Baton-Decode-Request-Id"), "tpd")
	worker.post(chatPath, `{`+hello+`,"stream":true,"n":2,`+prefillLeg+`}`).expect("*.kv_transfer_params", `[null,`+claim+`]`)

	worker.post(completionsPath, `{"prompt":"x","kv_transfer_params":{"do_remote_decode":false}}`).expect("choices.0.text", `"hello"`)
	equal(t, "no flag means no transfer", worker.lastRequest().Transfer == nil, true)
	worker.post(completionsPath, `{"prompt":["x","y"],`+prefillLeg+`}`).refused(400, options.TransferField, "one prompt")
	worker.post(completionsPath, `{"prompt":"x","kv_transfer_params":{"do_remote_prefill":true}}`).refused(400, options.TransferField, "transfer_id")

	proxy := newFront(t, says("hello"))
	proxy.post(completionsPath, `{"prompt":"x",`+prefillLeg+`}`).refused(400, options.TransferField, "not accepted")
	proxy.post(completionsPath, `{"prompt":"x","kv_transfer_params":null}`).expect("choices.0.text", `"hello"`)
}
