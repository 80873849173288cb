package model

import "cmp"

// phi3 is Phi-3 and Phi-4: Llama with its projections saved together.
type phi3 struct{}

func (phi3) build(l *loader) network {
	c := l.config
	return l.decoder(func(i int, at string) layer {
		qkv := l.linear(linearStyle{}.forHeads(c.AttentionConfig), c.HiddenSize, part{at + "self_attn.qkv_proj", c.queryWidth() + 2*c.keyWidth()})
		out := l.linear(linearStyle{}, c.queryWidth(), part{at + "self_attn.o_proj", c.HiddenSize})
		n := &preNormLayer[*attention]{
			attentionNorm: l.rmsNorm(at + "input_layernorm"),
			attention:     l.attention(i, c.AttentionConfig, qkv, out),
			mlpNorm:       l.rmsNorm(at + "post_attention_layernorm"),
			mlp:           l.mlp(linearStyle{gated: true}, c.MLPSize, at+"mlp.down_proj", part{at + "mlp.gate_up_proj", 2 * c.MLPSize}),
		}
		l.addKVScales(n.attention, at+"self_attn.")
		return n
	})
}

func parsePhi3(file configFile) (*Config, error) {
	var windows windowKeys
	c, err := sharedKeys{Positions: 4096, Epsilon: 1e-5, rope: ropeRules{partial: 1, longRope: true}}.parse(file, phi3{}, &windows)
	if err != nil {
		return nil, err
	}
	return c, cmp.Or(windows.apply(c, everyLayer), file.refuse(only("attention_bias", false), only("mlp_bias", false), only("lm_head_bias", false)))
}
