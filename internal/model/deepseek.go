package model

import (
	"cmp"

	"github.com/baton-serving/baton/internal/device"
)

// deepSeekV3 is DeepSeek V3, V3.1 and R1, and Kimi K2. It has latent attention, and GLM's experts.
type deepSeekV3 struct {
	Attention latentConfig
	sigmoidExperts
}

func (f *deepSeekV3) build(l *loader) network {
	l.skipDraftLayers(f.draftLayers)
	return l.decoder(func(i int, at string) layer {
		n := newPreNormLayer(l, at, func() *latentAttention { return l.latentAttention(i, at+"self_attn.", f.Attention) })
		n.mlp = f.feedForward(l, i, at+"mlp.")
		return n
	})
}

func parseDeepSeekV3(file configFile) (*Config, error) {
	f := &deepSeekV3{sigmoidExperts: sigmoidExperts{DenseLayers: 3, SharedExperts: 1, RoutedScale: 2.5}}
	keys := struct {
		// These are pointers because null means none, whatever the default.
		QueryRank   *int  `json:"q_lora_rank"`
		Interleaved *bool `json:"rope_interleave"`

		Latent    int  `json:"kv_lora_rank"`
		Still     int  `json:"qk_nope_head_dim"`
		Rotated   int  `json:"qk_rope_head_dim"`
		ValueSize int  `json:"v_head_dim"`
		Bias      bool `json:"attention_bias"`
	}{QueryRank: new(1536), Interleaved: new(true), Latent: 512, Still: 128, Rotated: 64, ValueSize: 128}
	if err := file.decode(&keys); err != nil {
		return nil, err
	}
	f.Attention = latentConfig{
		QueryRank: *cmp.Or(keys.QueryRank, new(0)), Latent: keys.Latent, Still: keys.Still, Rotated: keys.Rotated, ValueSize: keys.ValueSize,
		Interleaved: *cmp.Or(keys.Interleaved, new(false)),
	}
	if err := cmp.Or(file.refuse(
		refusedKey{"index_topk", nil, ": " + needsSparseAttention},
		// Only the code in the models' repositories reads these two.
		only("topk_method", "noaux_tc"), only("moe_layer_freq", 1.0),
		only("head_dim", float64(keys.Rotated)), refusedKey{"sliding_window", nil, ""},
	), f.Attention.check(keys.QueryRank != nil)); err != nil {
		return nil, err
	}

	c, err := sharedKeys{Positions: 4096, HeadSize: keys.Rotated, rope: ropeRules{scalesScores: true}}.parse(file, f)
	if err != nil {
		return nil, err
	}
	if c.Heads > device.MaxExperts {
		return nil, configError("latent attention may have up to %d heads, not %d", device.MaxExperts, c.Heads)
	}
	// The shared fields describe the absorbed form.
	c.KVHeads, c.HeadSize, c.Rope.Elements, c.AttentionBias = 1, keys.Latent+keys.Rotated, keys.Rotated, keys.Bias
	return c, f.parse(file, c, ExpertsConfig{Count: 256, Chosen: 8, Size: 2048, Groups: 8, KeptGroups: 4})
}

func (s latentConfig) check(hasQueryRank bool) error {
	sizes := map[string]int{"kv_lora_rank": s.Latent, "qk_nope_head_dim": s.Still, "qk_rope_head_dim": s.Rotated, "v_head_dim": s.ValueSize}
	if hasQueryRank {
		sizes["q_lora_rank"] = s.QueryRank
	}
	if max(s.Latent, s.Still, s.Rotated, s.ValueSize) > maxHeadSize {
		return configError("kv_lora_rank, qk_nope_head_dim, qk_rope_head_dim and v_head_dim must each be at most %d", maxHeadSize)
	}
	return cmp.Or(checkSizes(sizes), checkMultiple("qk_rope_head_dim", s.Rotated, "a rotary pair", 2))
}

func parseKimiK25(file configFile) (*Config, error) {
	c, err := textOf(architecture{"deepseek_v3", parseDeepSeekV3}, architecture{"kimi_k2", parseDeepSeekV3})(file)
	if err != nil {
		return nil, err
	}
	c.kimiNames = true
	return c, nil
}
