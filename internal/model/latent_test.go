package model_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

func TestALatentModelKeepsOneVectorForEachTokenOnEveryRank(t *testing.T) {
	dir := editedCopy(t, "deepseek-v3", `{"model_type": "kimi_k2", "num_attention_heads": 64, "num_hidden_layers": 61,
		"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128}`)
	d, err := model.Describe(dir, model.Options{})
	check(t, err)
	const want = 61 * (512 + 64) * 2
	d.KV.Blocks, d.KV.BlockSize = 1, 16
	layout, err := d.KV.Layout()
	check(t, err)
	if d.KVBytes(1) != want || d.RankKVBytes(8, 1) != want || layout.BlockBytes() != 16*want {
		t.Errorf("a token takes %d bytes, %d on one of 8 ranks and %d in a block; want %d", d.KVBytes(1), d.RankKVBytes(8, 1), layout.BlockBytes()/16, want)
	}
	if got, want := d.AttentionFLOPs(10), float64(61*10*64*2*(576+512)); got != want {
		t.Errorf("attention takes %g operations, want %g", got, want)
	}
}

// The saved tokens fit one span of the CPU's softmax. Over several, threads share the spans of a short step.
func TestThreadsShareALongLatentContextWithoutChangingABit(t *testing.T) {
	const length, blockSize = 420, 128
	dir := editedCopy(t, "deepseek-v3", `{"max_position_embeddings": 512}`)
	tokens := slices.Repeat(readJSON[[]int32](t, dir, "tokens.json"), 10)[:length]
	want := allLogits(t, load(t, dir, openCPU(t, 1), model.Options{}), tokens)

	m := load(t, dir, openCPU(t, 3), model.Options{})
	blocks := blockRange(0, blocksFor(t, m, length, blockSize))
	kv, vocab, start := newCache(t, m, len(blocks), blockSize), m.Config().VocabSize, 0
	for _, end := range []int{185, 191, 192, 193, 377, 390, 391, length} {
		got, err := m.Logits(kv, &model.Batch{Sequences: []model.Sequence{{Tokens: tokens[start:end], Start: start, Blocks: blocks, LogitRows: end - start}}})
		check(t, err)
		if !slices.Equal(got, want[start*vocab:end*vocab]) {
			t.Errorf("the logits of positions %d to %d differ", start, end-1)
		}
		start = end
	}
}

func TestKimisLayersHaveOtherNames(t *testing.T) {
	dev := openCPU(t, 1)
	want := load(t, tiny("int4-kimi-k25"), dev, model.Options{}).Fingerprint()
	for _, start := range []string{"language_model.model.blocks.", "language_model.layers."} {
		dir := editTensors(t, editedCopy(t, "int4-kimi-k25", `{}`), func(saved map[string]*savedTensor) {
			for name, tensor := range maps.Clone(saved) {
				delete(saved, name)
				saved[strings.Replace(name, "language_model.model.layers.", start, 1)] = tensor
			}
			if saved[start+"0.input_layernorm.weight"] == nil {
				t.Fatal("nothing was renamed")
			}
		})
		if load(t, dir, dev, model.Options{}).Fingerprint() != want {
			t.Errorf("names that start with %s are not read alike", start)
		}
	}
}

// Kimi K2.5's configs name the layers that are not quantized as its checkpoints do.
func TestKimisIgnoredLayersCountAsUnquantized(t *testing.T) {
	d, err := model.Describe(editedCopy(t, "int4-kimi-k25", `{"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4",
		"ignore": ["language_model.lm_head", "language_model.model.layers.0*", "language_model.model.layers.1.self_attn*", "*shared_experts*"]}}`), model.Options{})
	check(t, err)
	if d.Layers.Bytes != 2*d.Layers.Weights || d.Head.Bytes != 2*d.Head.Weights || d.Experts.Bytes >= d.Experts.Weights {
		t.Errorf("got layers of %+v, a head of %+v and experts of %+v; want only the experts quantized", d.Layers, d.Head, d.Experts)
	}
}
