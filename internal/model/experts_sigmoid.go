package model

import (
	"cmp"

	"github.com/baton-serving/baton/internal/device"
)

// sigmoidExperts are the MLPs of GLM and DeepSeek. After a few dense layers they have
// experts, with a sigmoid router and a shared expert.
type sigmoidExperts struct {
	DenseLayers   int     `json:"first_k_dense_replace"`
	SharedExperts int     `json:"n_shared_experts"`
	RoutedScale   float32 `json:"routed_scaling_factor"`

	draftLayers int
}

func (f *sigmoidExperts) feedForward(l *loader, i int, at string) feedForward {
	c := l.config
	if i < f.DenseLayers {
		return l.gatedMLP(at, c.MLPSize)
	}
	experts := l.mixture(usualExperts, at+"gate", at+"experts.")
	experts.Router.Bias = l.constants(l.values(at+"gate.e_score_correction_bias", c.Experts.Count))
	experts.Down.Scale = f.RoutedScale
	if f.SharedExperts > 0 {
		experts.shared = l.gatedMLP(at+"shared_experts.", f.SharedExperts*c.Experts.Size)
	}
	return experts
}

// parse completes f and c.Experts. f and e have the family's defaults.
func (f *sigmoidExperts) parse(file configFile, c *Config, e ExpertsConfig) error {
	keys := struct {
		Size        int  `json:"moe_intermediate_size"`
		Groups      int  `json:"n_group"`
		KeptGroups  int  `json:"topk_group"`
		Normalize   bool `json:"norm_topk_prob"`
		DraftLayers int  `json:"num_nextn_predict_layers"`
	}{e.Size, e.Groups, e.KeptGroups, true, 1}
	if err := file.decode(f, &keys); err != nil {
		return err
	}
	if f.RoutedScale <= 0 || f.SharedExperts < 0 || f.SharedExperts > device.MaxChosen {
		return configError("routed_scaling_factor must be positive, and n_shared_experts from 0 to %d", device.MaxChosen)
	}
	f.draftLayers = keys.DraftLayers
	e.Size, e.Groups, e.KeptGroups, e.Sigmoid, e.Normalize = keys.Size, keys.Groups, keys.KeptGroups, true, keys.Normalize
	return cmp.Or(file.refuse(only("scoring_func", "sigmoid")), c.setExperts(file, e))
}
