package e2e

import (
	"fmt"
	"strconv"
	"testing"
)

// windowedExperts is a mixture of experts whose first layer has a window and whose second has none.
func windowedExperts(t *testing.T, window int) setup {
	t.Helper()
	return architecture(t, "GptOssForCausalLM", fmt.Sprintf(`"model_type": "gpt_oss", "num_hidden_layers": 2, "hidden_size": 64, "head_dim": 32,
		"intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1, "num_local_experts": 4, "num_experts_per_tok": 2,
		"max_position_embeddings": 16384, "sliding_window": %d`, window))
}

// unevenLayers has two window groups, and a full group whose layers share pages.
func unevenLayers(t *testing.T) setup {
	t.Helper()
	return architecture(t, "Gemma4ForCausalLM", `"model_type": "gemma4_text", "num_hidden_layers": 6, "hidden_size": 64, "head_dim": 32,
		"intermediate_size": 64, "hidden_size_per_layer_input": 0, "sliding_window": 12, "hidden_act": "gelu_pytorch_tanh",
		"layer_types": ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention", "sliding_attention", "full_attention"],
		"global_head_dim": 32, "attention_k_eq_v": true, "num_global_key_value_heads": 1`)
}

// With a window of tightWindow, windowedExperts is tight in 12 blocks of the full group and 6 of the other.
const tightWindow, tightWindowedBlocks = 8, 18

func TestWindowedExpertsAnswerAsOneWorkerDoes(t *testing.T) {
	for _, kvDType := range []string{"auto", "fp8"} {
		t.Run(kvDType, func(t *testing.T) {
			t.Parallel()
			s := windowedExperts(t, tightWindow).withFlags("--block-size", "8", "--kv-cache-dtype", kvDType)
			reference := s.worker(t)
			work, stream := recordWorkload(reference, 80, 12, 1), reference.mustPost(outgrowsPinned)
			for _, connector := range []string{"zmq", "shm"} {
				t.Run(connector, func(t *testing.T) {
					work.sameAnswerThroughTrouble(t, stream, s.withFlags("--max-num-batched-tokens", "13", "--threads", "2"), s.tight(tightWindowedBlocks), connector)
				})
			}
		})
	}
}

// The interpreter is slow, so this has only FP8 KV.
func TestGPUWindowedExpertsAnswerAsOneWorkerDoes(t *testing.T) {
	t.Parallel()
	testTroubleOnGPUs(t, windowedExperts(t, tightWindow).withFlags("--kv-cache-dtype", "fp8"), tightWindowedBlocks)
}

func TestOtherGroupingsOfLayersGiveTheSameAnswerSplit(t *testing.T) {
	for name, s := range map[string]setup{
		"every layer has a window": architecture(t, "MistralForCausalLM", `"sliding_window": 21`),
		"layers differ in size":    unevenLayers(t),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			work := recordWorkload(s.worker(t), 200, 20, 1)
			prefill, decode := batchedDifferently(s.withFlags("--connector", "zmq"))
			if err := work.sameAnswer(startCluster(t, prefill, decode), "zmq"); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWindowsHalveTheKVThatIsMovedAndHeld(t *testing.T) {
	t.Parallel()
	const (
		promptTokens, layers, bytesPerLayerAndToken = 8192, 2, 2 * 32 * 2
		fullBytes, fullBlocks                       = promptTokens * layers * bytesPerLayerAndToken, promptTokens / blockTokens * layers
		mostPercent                                 = 55
	)
	// Decode could not hold more than that share if it tried.
	s := windowedExperts(t, 128).withFlags("--dtype", "bfloat16", "--max-num-batched-tokens", "256")
	c := startCluster(t, s, s.withFlags("--num-gpu-blocks-override", strconv.Itoa(fullBlocks*mostPercent/100)))
	request := completion(1, promptTokens, 4)
	got := c.proxy.mustPost(request)
	awaitClean(c.prefill, c.decode)
	if imported := c.decode.promptTokens("transfer"); imported != promptTokens {
		t.Fatalf("decode imported %v tokens", imported)
	}
	// Every block that decode held is now cached, but for the partial last one of each group.
	moved := 100 * c.decode.metric("baton_kv_transfer_bytes_total") / fullBytes
	held := 100 * (c.decode.metric("baton_kv_blocks", `state="cached"`) + layers) / fullBlocks
	t.Logf("%.1f%% of the full KV was moved, and %.1f%% held", moved, held)
	if min(moved, held) <= 50 || max(moved, held) >= mostPercent {
		t.Error("that is not between a half and 55%")
	}
	expectAnswer(c.prefill, got, request)
}

func TestAStreamNeverGoesOnWithAnotherKVDType(t *testing.T) {
	t.Parallel()
	fp8 := setup{}.withFlags("--kv-cache-dtype", "fp8")
	c := startCluster(t, fp8, fp8.holdable())
	other := setup{}.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, other)
	c.proxy.awaitLog("WARN", "will not be paired")
	if err := c.interrupt(t, (*process).kill).differsFrom(c.prefill.mustPost(longStream)); err != nil {
		t.Error(err)
	}
	c.proxy.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_decode"`)
	if tokens := other.metric("vllm:prompt_tokens_total"); tokens != 0 {
		t.Errorf("the worker with 16-bit KV took %v prompt tokens", tokens)
	}
}
