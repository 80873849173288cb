package model

import (
	"cmp"
	"fmt"

	"github.com/baton-serving/baton/internal/device"
)

// optPositionOffset is the row of OPT's position table that holds position 0.
const optPositionOffset = 2

// opt has learned positions and LayerNorm before or after each sublayer. Its
// embeddings may be narrower than its layers, with a projection at each end.
type opt struct {
	// PostNorm puts each norm after its residual sum, not before its sublayer.
	PostNorm    bool `json:",omitzero"`
	NoFinalNorm bool `json:",omitzero"`
}

type optNetwork struct {
	opt
	decoder
	projectIn, projectOut device.Linear
	embedded              device.Buffer // [EmbeddingSize]; nil without projections
}

func (n *optNetwork) forward(p *pass) {
	if n.embedded != nil {
		p.Embed(n.embedded, n.tokens)
		p.Linear(p.x, n.embedded, n.projectIn)
	} else {
		p.Embed(p.x, n.tokens)
	}
	p.AddPositions(p.x, n.positions, optPositionOffset)
	for _, layer := range n.layers {
		layer.forward(p)
	}
	if !n.NoFinalNorm {
		p.Norm(p.x, p.x, n.finalNorm)
	}
	if n.embedded != nil {
		p.Linear(n.embedded, p.x, n.projectOut)
		p.Linear(p.logits, n.embedded, n.head)
	} else {
		p.Linear(p.logits, p.x, n.head)
	}
}

// postNormLayer has each norm after its sublayer.
type postNormLayer preNormLayer[*attention]

func (n *postNormLayer) forward(p *pass) {
	n.attention.add(p, p.x)
	p.Norm(p.x, p.x, n.attentionNorm)
	n.mlp.add(p, p.x)
	p.Norm(p.x, p.x, n.mlpNorm)
}

func (f opt) build(l *loader) network {
	c := l.config
	n := &optNetwork{opt: f}
	n.positions = l.table("model.decoder.embed_positions", c.MaxPositions+optPositionOffset, c.HiddenSize, device.Replicated)
	n.tokens, n.head = l.embeddingsAndHead("model.decoder.embed_tokens")
	if c.EmbeddingSize != c.HiddenSize {
		n.projectIn = l.linear(linearStyle{}, c.EmbeddingSize, part{"model.decoder.project_in", c.HiddenSize})
		n.projectOut = l.linear(linearStyle{}, c.HiddenSize, part{"model.decoder.project_out", c.EmbeddingSize})
		n.embedded = l.buffer("embedded", c.EmbeddingSize)
	}
	if f.NoFinalNorm {
		l.optional = append(l.optional, c.spellings("model.decoder.final_layer_norm.")...)
	} else {
		n.finalNorm = l.layerNorm("model.decoder.final_layer_norm")
	}
	style := linearStyle{bias: c.AttentionBias}
	for i := range l.layers() {
		at := fmt.Sprintf("model.decoder.layers.%d.", i)
		parts := &preNormLayer[*attention]{
			attentionNorm: l.layerNorm(at + "self_attn_layer_norm"),
			attention: l.attention(i, c.AttentionConfig,
				l.linear(style.forHeads(c.AttentionConfig), c.HiddenSize,
					part{at + "self_attn.q_proj", c.HiddenSize}, part{at + "self_attn.k_proj", c.HiddenSize}, part{at + "self_attn.v_proj", c.HiddenSize}),
				l.linear(style, c.HiddenSize, part{at + "self_attn.out_proj", c.HiddenSize})),
			mlpNorm: l.layerNorm(at + "final_layer_norm"),
			mlp:     l.mlp(linearStyle{}, c.MLPSize, at+"fc2", part{at + "fc1", c.MLPSize}),
		}
		if f.PostNorm {
			n.layers = append(n.layers, (*postNormLayer)(parts))
		} else {
			n.layers = append(n.layers, parts)
		}
	}
	return n
}

func parseOPT(file configFile) (*Config, error) {
	keys := struct {
		Vocab       int    `json:"vocab_size"`
		Positions   int    `json:"max_position_embeddings"`
		Layers      int    `json:"num_hidden_layers"`
		Hidden      int    `json:"hidden_size"`
		Embedding   int    `json:"word_embed_proj_dim"`
		MLP         int    `json:"ffn_dim"`
		Heads       int    `json:"num_attention_heads"`
		Activation  string `json:"activation_function"`
		Tied        bool   `json:"tie_word_embeddings"`
		Bias        bool   `json:"enable_bias"`
		PreNorm     bool   `json:"do_layer_norm_before"`
		NoFinalNorm bool   `json:"_remove_final_layer_norm"`
		AffineNorms bool   `json:"layer_norm_elementwise_affine"`
	}{Vocab: 50272, Positions: 2048, Activation: "relu", Tied: true, Bias: true, PreNorm: true, AffineNorms: true}
	if err := file.decode(&keys); err != nil {
		return nil, err
	}
	if !keys.AffineNorms {
		return nil, configError("layer_norm_elementwise_affine=false is not supported")
	}
	embedding := cmp.Or(keys.Embedding, keys.Hidden)
	if err := checkSizes(map[string]int{
		"vocab_size": keys.Vocab, "max_position_embeddings": keys.Positions, "num_hidden_layers": keys.Layers,
		"hidden_size": keys.Hidden, "word_embed_proj_dim": embedding, "ffn_dim": keys.MLP, "num_attention_heads": keys.Heads,
	}); err != nil {
		return nil, err
	}
	activation, err := parseActivation("activation_function", keys.Activation)
	if err := cmp.Or(err, checkMultiple("hidden_size", keys.Hidden, "num_attention_heads", keys.Heads)); err != nil {
		return nil, err
	}
	return &Config{
		VocabSize: keys.Vocab, MaxPositions: keys.Positions, Layers: keys.Layers,
		HiddenSize: keys.Hidden, EmbeddingSize: embedding, TiedHead: keys.Tied,
		AttentionConfig: AttentionConfig{Heads: keys.Heads, KVHeads: keys.Heads, HeadSize: keys.Hidden / keys.Heads, AttentionBias: keys.Bias},
		MLPConfig:       MLPConfig{MLPSize: keys.MLP, MLPBias: keys.Bias, Activation: activation}, NormEpsilon: 1e-5,
		family: opt{PostNorm: !keys.PreNorm, NoFinalNorm: !keys.PreNorm || keys.NoFinalNorm},
	}, nil
}
