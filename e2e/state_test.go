package e2e

import (
	"net/http"
	"strconv"
	"testing"
)

// These tests are a cross-section of those in state_matrix_test.go.

// latentModel has latent attention, and experts in its second layer.
func latentModel(t *testing.T) setup {
	t.Helper()
	return architecture(t, "DeepseekV3ForCausalLM", `"model_type": "deepseek_v3", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64,
		"num_attention_heads": 8, "num_key_value_heads": 8, "q_lora_rank": 32, "kv_lora_rank": 48, "qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 16,
		"first_k_dense_replace": 1, "n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 32`)
}

// recurrentModel has attention between two recurrent layers, which share a page. Its two KV heads have replicas on four ranks or more.
func recurrentModel(t *testing.T) setup {
	t.Helper()
	return architecture(t, "Qwen3_5ForCausalLM", `"model_type": "qwen3_5_text", "num_hidden_layers": 3, "hidden_size": 64, "intermediate_size": 64,
		"num_attention_heads": 8, "head_dim": 32, "layer_types": ["linear_attention", "full_attention", "linear_attention"],
		"linear_num_key_heads": 8, "linear_num_value_heads": 16, "linear_key_head_dim": 8, "linear_value_head_dim": 8`)
}

// forLatentAndRecurrent runs a subtest for each of the two models.
func forLatentAndRecurrent(t *testing.T, test func(*testing.T, setup)) {
	t.Parallel()
	for name, model := range map[string]setup{"latent": latentModel(t), "recurrent": recurrentModel(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, model)
		})
	}
}

// blocksFor is the size of a pool that has room for so many runs of tokens and recurrent states of the worker's model.
func (p *process) blocksFor(runs, states int) int {
	p.t.Helper()
	return runs + states*int(p.metric("baton_kv_state_blocks"))
}

func (p *process) tightBlocks() int { return p.blocksFor(tightPinned/8+3, 2) }

func (s setup) withBlocks(blocks int) setup {
	return s.withFlags("--num-gpu-blocks-override", strconv.Itoa(blocks))
}

// testTrouble has a prefill worker of two ranks, and decode workers of one.
func testTrouble(t *testing.T, model setup, connector string) {
	model = model.withFlags("--block-size", "8")
	reference := model.worker(t, "--no-enable-prefix-caching")
	work, stream := recordWorkload(reference, 80, 12, 1), reference.mustPost(outgrowsPinned)
	work.sameAnswerThroughTrouble(t, stream, model.withRanks(2).withFlags("--max-num-batched-tokens", "13"), model.tight(reference.tightBlocks()), connector)
}

func TestLatentAndRecurrentModelsAnswerAsOneWorkerDoes(t *testing.T) {
	forLatentAndRecurrent(t, func(t *testing.T, model setup) { testTrouble(t, model, "zmq") })
}

func TestARouterGetsTheRightAnswerFromARecurrentModel(t *testing.T) {
	t.Parallel()
	testOtherRouters(t, recurrentModel(t))
}

func TestADamagedStateIsRecomputedOrNamed(t *testing.T) {
	t.Parallel()
	testDamage(t, recurrentModel(t))
}

// testDamage flips a bit past the middle of a short prompt's hand-off. With recurrent layers, that is in the state.
func testDamage(t *testing.T, model setup) {
	overTCP := setup{}.withFlags("--connector", "zmq")
	p := startPair(t, model, overTCP.withFlags("--send-type", "GET"), overTCP)
	strict := model.worker(t, "--role", "decode", "--connector", "zmq", "--kv-transfer-config", `{"kv_load_failure_policy":"fail"}`)
	link := startRelay(t, "127.0.0.1:0", "127.0.0.1:"+p.kvPort)
	export := func(seed uint64, damageAfter int64) (request, leg body) {
		request, id := completion(seed, 40, 8), strconv.FormatUint(seed, 10)
		p.prefill.mustPost(request.with(prefillLeg(id)))
		if damageAfter > 0 {
			link.damageAt.Store(link.passed.Load() + damageAfter)
		}
		return request, decodeLeg(id, link.port)
	}
	p.expectReference(export(1, 0))
	p.decode.awaitTransfers(1, "ok")
	damageAfter := int64(p.decode.metric("baton_kv_transfer_bytes_total")) * 2 / 3

	request, leg := export(2, damageAfter)
	p.expectReference(request, leg)
	p.decode.awaitLog("WARN", "outcome=recomputed", "checksum differs")
	expectAnswer(p.decode, p.reference.mustPost(request), request) // nothing damaged was cached

	request, leg = export(3, damageAfter)
	if err := strict.post(request.with(leg)).refuses(http.StatusInternalServerError, "checksum differs"); err != nil {
		t.Error(err)
	}
	p.prefill.awaitTransfers(2, "rejected")
	awaitClean(p.prefill, p.decode, strict)
}

// Each pool has room for one state, so every request gets the blocks of the one before.
func TestARequestNeverSeesTheStateThatAnotherLeft(t *testing.T) {
	t.Parallel()
	model := recurrentModel(t)
	requests := []body{completion(1, 1, 4), completion(2, 16, 4), completion(3, 2, 4), completion(4, 17, 4), completion(5, 1, 4)}
	// The reference has them in the other order, so what is left over differs.
	reference, replies := model.worker(t), make([]reply, len(requests))
	for i := len(requests) - 1; i >= 0; i-- {
		replies[i] = reference.mustPost(requests[i])
	}
	small := model.withBlocks(reference.blocksFor(2, 1))
	c := startCluster(t, small, small)
	for _, server := range []*process{c.proxy, c.decode} {
		if err := (exchange{requests, replies}).replay(server, false); err != nil {
			t.Error(err)
		}
	}
	c.decode.awaitTransfers(float64(len(requests)), "ok")
	if err := model.failsToStart(t, "serve --port 0 --load-format dummy --num-gpu-blocks-override 4 "+model.model, "needs 5"); err != nil {
		t.Error(err)
	}
}
