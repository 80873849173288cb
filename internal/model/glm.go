package model

// glm4MoE is GLM-4.5 to 4.7. Half of each head turns.
type glm4MoE struct{ sigmoidExperts }

func (f *glm4MoE) build(l *loader) network {
	l.skipDraftLayers(f.draftLayers)
	return l.decoder(func(i int, at string) layer {
		n := l.preNormLayer(i, at, l.config.AttentionConfig)
		l.addHeadNorms(n.attention, at)
		n.mlp = f.feedForward(l, i, at+"mlp.")
		return n
	})
}

func parseGLM4MoE(file configFile) (*Config, error) {
	f := &glm4MoE{sigmoidExperts{DenseLayers: 1, SharedExperts: 1, RoutedScale: 1}}
	var keys struct {
		HeadNorm bool `json:"use_qk_norm"`
		Bias     bool `json:"attention_bias"`
	}
	c, err := sharedKeys{Positions: 131072, KVHeads: new(8), Epsilon: 1e-5, rope: ropeRules{partial: 0.5}}.parse(file, f, &keys)
	if err != nil {
		return nil, err
	}
	c.HeadNorm, c.QKVBias = keys.HeadNorm, keys.Bias
	return c, f.parse(file, c, ExpertsConfig{Count: 128, Chosen: 8, Size: 1408, Groups: 1, KeptGroups: 1})
}
