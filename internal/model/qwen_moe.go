package model

import (
	"cmp"
	"slices"
)

// qwen3MoE is Qwen3 with experts in place of most MLPs.
type qwen3MoE struct {
	sparseKeys
	style expertsStyle
}

// sparseKeys say that only every SparseStep-th layer has experts, and none of DenseLayers.
type sparseKeys struct {
	SparseStep  int   `json:"decoder_sparse_step"`
	DenseLayers []int `json:"mlp_only_layers,omitempty"`
}

func (k sparseKeys) hasExperts(layer int) bool {
	return (layer+1)%k.SparseStep == 0 && !slices.Contains(k.DenseLayers, layer)
}

// setQwenExperts completes e, which has the family's defaults, from the keys of Qwen's configs.
func (c *Config) setQwenExperts(file configFile, e ExpertsConfig) error {
	keys := struct {
		Size      *int  `json:"moe_intermediate_size"`
		Normalize *bool `json:"norm_topk_prob"`
	}{&e.Size, &e.Normalize}
	if err := file.decode(&keys); err != nil {
		return err
	}
	return c.setExperts(file, e)
}

func (f *qwen3MoE) build(l *loader) network {
	c := l.config
	return l.decoder(func(i int, at string) layer {
		n := l.preNormLayer(i, at, c.AttentionConfig)
		l.addHeadNorms(n.attention, at)
		if f.hasExperts(i) {
			n.mlp = l.mixture(f.style, at+"mlp.gate", at+"mlp.experts.")
		} else {
			n.mlp = l.gatedMLP(at+"mlp.", c.MLPSize)
		}
		return n
	})
}

func parseQwen3MoE(file configFile) (*Config, error) {
	f := &qwen3MoE{style: usualExperts}
	return f.parse(file, sharedKeys{Positions: 32768, KVHeads: new(4)}, ExpertsConfig{Count: 128, Chosen: 8, Size: 768})
}

func parseQwen3VLMoE(file configFile) (*Config, error) {
	f := &qwen3MoE{style: usualExperts}
	// The releases are transposed, and what transformers saves is not.
	f.style.transposed, f.style.mayBePlain = true, true
	c, err := f.parse(file, sharedKeys{Positions: 128000, KVHeads: new(16), rope: qwen3VLRope}, ExpertsConfig{Count: 60, Chosen: 4, Size: 1408, Normalize: true})
	return c, cmp.Or(err, file.refuse(only("norm_topk_prob", true)))
}

func (f *qwen3MoE) parse(file configFile, defaults sharedKeys, e ExpertsConfig) (*Config, error) {
	f.SparseStep = 1
	c, err := parseQwen3Like(file, defaults, f)
	if err := cmp.Or(err, file.decode(f)); err != nil {
		return nil, err
	}
	return c, cmp.Or(
		checkSizes(map[string]int{"decoder_sparse_step": f.SparseStep}), c.setQwenExperts(file, e),
		// transformers and vLLM read these two differently.
		file.refuse(only("shared_expert_intermediate_size", 0.0), only("use_sliding_window", false)))
}
