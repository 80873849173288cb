package model

import (
	"cmp"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
)

// gpt2 has learned positions and LayerNorm before each sublayer. Its linear layers are saved transposed.
type gpt2 struct{}

func (gpt2) build(l *loader) network {
	c := l.config
	n := &decoder{positions: l.table("transformer.wpe", c.MaxPositions, c.HiddenSize, device.Replicated), finalNorm: l.layerNorm("transformer.ln_f")}
	n.tokens, n.head = l.embeddingsAndHead("transformer.wte")
	conv1D := linearStyle{bias: true, transposed: true}
	for i := range l.layers() {
		at := fmt.Sprintf("transformer.h.%d.", i)
		n.layers = append(n.layers, &preNormLayer[*attention]{
			attentionNorm: l.layerNorm(at + "ln_1"),
			attention: l.attention(i, c.AttentionConfig,
				l.linear(conv1D.forHeads(c.AttentionConfig), c.HiddenSize, part{at + "attn.c_attn", 3 * c.HiddenSize}),
				l.linear(conv1D, c.HiddenSize, part{at + "attn.c_proj", c.HiddenSize})),
			mlpNorm: l.layerNorm(at + "ln_2"),
			mlp:     l.mlp(conv1D, c.MLPSize, at+"mlp.c_proj", part{at + "mlp.c_fc", c.MLPSize}),
		})
	}
	return n
}

func parseGPT2(file configFile) (*Config, error) {
	keys := struct {
		Vocab          int     `json:"vocab_size"`
		Positions      int     `json:"n_positions"`
		Layers         int     `json:"n_layer"`
		Hidden         int     `json:"n_embd"`
		MLP            int     `json:"n_inner"`
		Heads          int     `json:"n_head"`
		Activation     string  `json:"activation_function"`
		Epsilon        float32 `json:"layer_norm_epsilon"`
		Tied           bool    `json:"tie_word_embeddings"`
		Scaled         bool    `json:"scale_attn_weights"`
		ScaledByLayer  bool    `json:"scale_attn_by_inverse_layer_idx"`
		CrossAttention bool    `json:"add_cross_attention"`
	}{Vocab: 50257, Positions: 1024, Activation: "gelu_new", Epsilon: 1e-5, Tied: true, Scaled: true}
	if err := file.decode(&keys); err != nil {
		return nil, err
	}
	switch {
	case !keys.Scaled:
		return nil, configError("scale_attn_weights=false is not supported")
	case keys.ScaledByLayer:
		return nil, configError("scale_attn_by_inverse_layer_idx is not supported")
	case keys.CrossAttention:
		return nil, configError("add_cross_attention is not supported")
	}
	mlp := cmp.Or(keys.MLP, 4*keys.Hidden)
	if err := checkSizes(map[string]int{
		"vocab_size": keys.Vocab, "n_positions": keys.Positions, "n_layer": keys.Layers,
		"n_embd": keys.Hidden, "n_inner": mlp, "n_head": keys.Heads,
	}); err != nil {
		return nil, err
	}
	activation, err := parseActivation("activation_function", keys.Activation)
	if err := cmp.Or(err, checkMultiple("n_embd", keys.Hidden, "n_head", keys.Heads)); err != nil {
		return nil, err
	}
	return &Config{
		VocabSize: keys.Vocab, MaxPositions: keys.Positions, Layers: keys.Layers,
		HiddenSize: keys.Hidden, EmbeddingSize: keys.Hidden, TiedHead: keys.Tied,
		AttentionConfig: AttentionConfig{Heads: keys.Heads, KVHeads: keys.Heads, HeadSize: keys.Hidden / keys.Heads, AttentionBias: true},
		MLPConfig:       MLPConfig{MLPSize: mlp, MLPBias: true, Activation: activation}, NormEpsilon: keys.Epsilon, family: gpt2{},
	}, nil
}
