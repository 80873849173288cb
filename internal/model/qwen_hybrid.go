package model

import (
	"cmp"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// qwenHybrid is Qwen3-Next, Qwen3.5 and Qwen3.6. Most of their layers have Gated DeltaNet in place of attention.
type qwenHybrid struct {
	Delta deltaKeys
	// Recurrent has an entry for each layer.
	Recurrent []bool
	// These are for a model with experts. Every token also goes through an MLP of SharedSize.
	Sparse     sparseKeys `json:",omitzero"`
	SharedSize int        `json:",omitzero"`

	// fused is as [loader.deltaNet] takes it.
	fused bool
}

func (f *qwenHybrid) build(l *loader) network {
	l.normOffset = 1
	l.optional = append(l.optional, "mtp.", "model.visual.") // a predictor of further tokens, and the rest of a wrapper
	return l.decoder(func(i int, at string) layer {
		if f.Recurrent[i] {
			n := newPreNormLayer(l, at, func() *deltaNet { return l.deltaNet(i, at+"linear_attn.", f.Delta, f.fused) })
			n.mlp = f.feedForward(l, i, at+"mlp.")
			return n
		}
		n := l.preNormLayer(i, at, l.config.AttentionConfig)
		l.addHeadNorms(n.attention, at)
		n.mlp = f.feedForward(l, i, at+"mlp.")
		return n
	})
}

func (f *qwenHybrid) feedForward(l *loader, i int, at string) feedForward {
	if l.config.Experts.Count == 0 || !f.Sparse.hasExperts(i) {
		return l.gatedMLP(at, l.config.MLPSize)
	}
	m := l.mixture(usualExperts, at+"gate", at+"experts.")
	m.shared = l.gatedMLP(at+"shared_expert.", f.SharedSize)
	m.shared.gate = l.gate(linearStyle{small: true, split: device.Split{Kind: device.Replicated}}, part{at + "shared_expert_gate", 1}, 1)
	return m
}

// Qwen3.5 has a position for each axis of an image. Text has the same on all, which is plain rotation.
func parseQwen35(file configFile) (*Config, error) {
	return new(qwenHybrid).parse(file, sharedKeys{KVHeads: new(4)})
}

// Every layer of Qwen3.5 MoE has experts, whatever mlp_only_layers says.
func parseQwen35MoE(file configFile) (*Config, error) {
	f := &qwenHybrid{Sparse: sparseKeys{SparseStep: 1}}
	c, err := f.parseWithExperts(file, ExpertsConfig{Count: 256, Chosen: 8, Size: 512, Normalize: true})
	// transformers and vLLM read this differently.
	return c, cmp.Or(err, file.refuse(only("norm_topk_prob", true)))
}

func parseQwen3Next(file configFile) (*Config, error) {
	f := &qwenHybrid{Sparse: sparseKeys{SparseStep: 1}, fused: true}
	c, err := f.parseWithExperts(file, ExpertsConfig{Count: 512, Chosen: 10, Size: 512, Normalize: true})
	if err := cmp.Or(err, file.decode(&f.Sparse)); err != nil {
		return nil, err
	}
	return c, checkSizes(map[string]int{"decoder_sparse_step": f.Sparse.SparseStep})
}

func (f *qwenHybrid) parseWithExperts(file configFile, e ExpertsConfig) (*Config, error) {
	keys := struct {
		SharedSize int `json:"shared_expert_intermediate_size"`
	}{512}
	c, err := f.parse(file, sharedKeys{KVHeads: new(2), MLP: 5632})
	if err := cmp.Or(err, file.decode(&keys)); err != nil {
		return nil, err
	}
	f.SharedSize = keys.SharedSize
	return c, cmp.Or(c.setQwenExperts(file, e), checkSizes(map[string]int{"shared_expert_intermediate_size": f.SharedSize}))
}

func (f *qwenHybrid) parse(file configFile, defaults sharedKeys) (*Config, error) {
	defaults.Positions, defaults.HeadSize, defaults.rope.partial = 32768, 256, 0.25
	f.Delta = deltaKeys{KeyHeads: 16, ValueHeads: 32, KeySize: 128, ValueSize: 128, Taps: 4}
	keys := struct {
		biasKeys
		Types    []string `json:"layer_types"`
		Interval int      `json:"full_attention_interval"`
	}{Interval: 4}
	c, err := defaults.parse(file, f, &keys, &f.Delta)
	if err != nil {
		return nil, err
	}
	c.HeadNorm, c.OutputGate, c.AttentionBias = true, true, keys.Attention
	silu := []any{"silu", "swish"}
	if err := cmp.Or(f.Delta.check(), checkSizes(map[string]int{"full_attention_interval": keys.Interval}), file.refuse(
		refusedKey{"hidden_act", silu, " unless it is silu"}, refusedKey{"output_gate_type", silu, " unless it is silu"},
		// Only vLLM reads these.
		only("attn_output_gate", true), only("layer_scale", false), only("qkv_bias", false), refusedKey{name: "dual_chunk_attention_config"},
	)); err != nil {
		return nil, err
	}
	f.Recurrent, err = layersOfType(linearAttention, keys.Types, c.Layers, func(layer int) bool { return (layer+1)%keys.Interval != 0 })
	if err == nil && !slices.Contains(f.Recurrent, false) {
		err = configError("a model needs at least one layer of %s", fullAttention)
	}
	return c, err
}
