package model

import (
	"cmp"
	"math"
	"slices"
)

// ropeRules are a family's defaults for its Rope, and what else it may have.
type ropeRules struct {
	// defaults stand for the keys that a config leaves out. Its scaling applies only
	// to a config that has no word on scaling.
	defaults ropeParameters
	// partial, unless it is 0, lets only part of a head turn, and is that part by default.
	// longRope allows that scaling alone. transformers and vLLM disagree on both for
	// families that were not made with them.
	partial  float64
	longRope bool
	// scalesScores applies mscale_all_dim to whole heads, as DeepSeek does.
	scalesScores bool
	// layerType picks the parameters of a family that has some for each type of layer.
	layerType string
}

// ropeKeys are the keys of config.json that describe a Rope. Transformers 5
// moved all of them into rope_parameters.
type ropeKeys struct {
	Theta             float64        `json:"rope_theta"`
	SlidingTheta      float64        `json:"rope_local_base_freq"`
	Partial           float64        `json:"partial_rotary_factor"`
	Elements          int            `json:"rotary_dim"`
	OriginalPositions float64        `json:"original_max_position_embeddings"`
	Scaling           ropeParameters `json:"rope_scaling"`
	Parameters        ropeParameters `json:"rope_parameters"`
}

type ropeParameters struct {
	Type              string  `json:"rope_type"`
	OldType           string  `json:"type"`
	Theta             float64 `json:"rope_theta"`
	Partial           float64 `json:"partial_rotary_factor"`
	Factor            float64 `json:"factor"`
	OriginalPositions float64 `json:"original_max_position_embeddings"`

	// llama3
	LowFrequency  float64 `json:"low_freq_factor"`
	HighFrequency float64 `json:"high_freq_factor"`

	// yarn
	BetaSlow        float64 `json:"beta_slow"`
	BetaFast        float64 `json:"beta_fast"`
	Truncate        *bool   `json:"truncate"`
	AttentionFactor float64 `json:"attention_factor"`
	MScale          float64 `json:"mscale"`
	MScaleAllDim    float64 `json:"mscale_all_dim"`

	// Only vLLM reads this, and only for latent attention.
	AppliesYarn *bool `json:"apply_yarn_scaling"`

	QueryGrowth float32 `json:"llama_4_scaling_beta"`

	// longrope
	ShortFactors *[]float64 `json:"short_factor"`
	LongFactors  *[]float64 `json:"long_factor"`
	ShortMScale  float64    `json:"short_mscale"`
	LongMScale   float64    `json:"long_mscale"`

	// These hold the parameters, where they differ by type of layer.
	Full    *ropeParameters `json:"full_attention"`
	Sliding *ropeParameters `json:"sliding_attention"`
}

// merge returns the parameters that a config and its family's defaults come to.
func (rules ropeRules) merge(keys ropeKeys, headSize int) ropeParameters {
	switch none := new(ropeParameters); rules.layerType {
	case slidingAttention:
		keys = ropeKeys{Theta: keys.SlidingTheta, Parameters: *cmp.Or(keys.Parameters.Sliding, none)}
	case fullAttention:
		keys.Parameters = *cmp.Or(keys.Parameters.Full, none)
	}
	p := cmp.Or(keys.Scaling, keys.Parameters, rules.defaults)
	p.Theta = cmp.Or(cmp.Or(keys.Scaling, keys.Parameters).Theta, keys.Theta, keys.Parameters.Theta, rules.defaults.Theta, 10000)
	p.Partial = cmp.Or(p.Partial, keys.Parameters.Partial, keys.Partial, float64(keys.Elements)/float64(headSize), rules.partial, 1)
	p.OriginalPositions = cmp.Or(keys.OriginalPositions, p.OriginalPositions)
	p.Type = cmp.Or(p.Type, p.OldType)
	return p
}

func (rules ropeRules) parse(file configFile, positions, headSize int) (Rope, error) {
	var keys ropeKeys
	if err := file.decode(&keys); err != nil {
		return Rope{}, err
	}
	if byType := (ropeParameters{Full: keys.Parameters.Full, Sliding: keys.Parameters.Sliding}); rules.layerType != "" && keys.Parameters != byType {
		return Rope{}, configError("rope_parameters must be given under %s and %s", fullAttention, slidingAttention)
	}
	p := rules.merge(keys, headSize)
	rope, turning := Rope{Theta: p.Theta}, int(p.Partial*float64(headSize)+1e-6) // rotary_dim comes back whole
	switch {
	case p.Partial != 1 && (rules.partial == 0 || turning < 2 || turning > headSize || turning%2 != 0):
		return Rope{}, configError("partial_rotary_factor %g is not supported", p.Partial)
	case p.Full != nil || p.Sliding != nil:
		return Rope{}, configError("rope_parameters for each type of layer are not supported")
	case rope.Theta < 0:
		return Rope{}, configError("rope_theta must be positive, not %g", rope.Theta)
	case p.Type == "" && p.Factor != 0:
		return Rope{}, configError("rope scaling has a factor but names no rope_type")
	case p.QueryGrowth != 0 && (p.Type != "yarn" || rules.defaults.QueryGrowth == 0):
		return Rope{}, configError("llama_4_scaling_beta is not supported here")
	case p.Type == "proportional":
		rope.StillPairs = (headSize - turning) / 2
		p.Type, p.Factor = "linear", cmp.Or(p.Factor, 1)
	case turning < headSize:
		rope.Elements = turning
	}
	if p.Type == "" || p.Type == "default" {
		return rope, nil
	}
	p.OriginalPositions = cmp.Or(p.OriginalPositions, float64(positions))
	var err error
	if rules.longRope {
		err = p.completeLongRope(&rope, positions, turning/2)
	} else {
		err = p.completeScaling(&rope, positions)
	}
	if err == nil && rules.scalesScores {
		err = p.completeHeadMagnitude(&rope)
	}
	return rope, err
}

func (p ropeParameters) completeHeadMagnitude(rope *Rope) error {
	if p.AppliesYarn != nil && !*p.AppliesYarn {
		return configError("apply_yarn_scaling is not supported unless it is true")
	}
	// Given one alone, transformers and DeepSeek's own code assume different values for the other.
	if min(p.MScale, p.MScaleAllDim) < 0 || (p.MScale == 0) != (p.MScaleAllDim == 0) && (p.MScale != 1 || p.Type != "yarn") {
		return configError("rope scaling needs both mscale and mscale_all_dim to be positive, or neither")
	}
	rope.HeadMagnitude = float64(float32(p.yarnMagnitude(p.MScaleAllDim))) // rounded as in setMagnitude
	return nil
}

func (p ropeParameters) yarnMagnitude(weight float64) float64 {
	return 1 + weight*math.Log(max(p.Factor, 1))/10
}

func (p ropeParameters) completeScaling(rope *Rope, positions int) (err error) {
	rope.Scaling, rope.Factor = p.Type, p.Factor
	switch p.Type {
	case "linear":
		err = checkSizes(map[string]int{"factor times max_position_embeddings": rope.reach(positions)})
	case "llama3":
		rope.OriginalPositions, rope.LowFrequency, rope.HighFrequency = p.OriginalPositions, p.LowFrequency, p.HighFrequency
		if p.OriginalPositions < 0 || p.LowFrequency <= 0 || p.HighFrequency <= p.LowFrequency {
			err = configError("rope scaling %q needs original_max_position_embeddings and 0 < low_freq_factor < high_freq_factor", p.Type)
		}
	case "yarn":
		rope.OriginalPositions, rope.QueryGrowth = p.OriginalPositions, p.QueryGrowth
		err = p.completeYarn(rope, positions)
	default:
		return configError("rope scaling %q is not supported (supported: default, linear, llama3, yarn)", p.Type)
	}
	if p.Factor <= 0 {
		return configError("rope scaling %q needs a positive factor", p.Type)
	}
	return err
}

func (p ropeParameters) completeLongRope(rope *Rope, positions, pairs int) error {
	sound := func(factors *[]float64) bool {
		return factors != nil && len(*factors) == pairs && slices.Min(*factors) > 0
	}
	switch {
	case p.Type != "longrope" && p.Type != "su" && p.Type != "yarn": // the last two are its older names
		return configError("rope scaling %q is not supported (supported: default, longrope)", p.Type)
	case !sound(p.ShortFactors) || !sound(p.LongFactors) || p.OriginalPositions <= 1:
		return configError(`rope scaling "longrope" needs original_max_position_embeddings, and %d positive numbers in short_factor and in long_factor`, pairs)
	case p.ShortMScale != 0 || p.LongMScale != 0:
		return configError("short_mscale and long_mscale are not supported")
	}
	rope.Scaling, rope.OriginalPositions, rope.ShortFactors, rope.LongFactors = "longrope", p.OriginalPositions, *p.ShortFactors, *p.LongFactors
	stretch := max(cmp.Or(p.Factor, float64(positions)/p.OriginalPositions), 1)
	rope.setMagnitude(cmp.Or(p.AttentionFactor, math.Sqrt(1+math.Log(stretch)/math.Log(p.OriginalPositions))))
	return nil
}

// setMagnitude rounds, so that the last bit of a processor's logarithm stays out of the fingerprint.
func (r *Rope) setMagnitude(magnitude float64) { r.Magnitude = float64(float32(magnitude)) }

func (p ropeParameters) completeYarn(rope *Rope, positions int) error {
	rope.LowFrequency, rope.HighFrequency = cmp.Or(p.BetaSlow, 1), cmp.Or(p.BetaFast, 32)
	if rope.LowFrequency < 0 || rope.HighFrequency < rope.LowFrequency || rope.Theta <= 1 {
		return configError(`rope scaling "yarn" needs 0 < beta_slow <= beta_fast and a rope_theta above 1`)
	}
	rope.Truncate = p.Truncate == nil || *p.Truncate

	suggested := p.yarnMagnitude(1)
	if p.MScale > 0 && p.MScaleAllDim > 0 {
		suggested = p.yarnMagnitude(p.MScale) / p.yarnMagnitude(p.MScaleAllDim)
	}
	rope.setMagnitude(cmp.Or(p.AttentionFactor, suggested))
	return checkSizes(map[string]int{"factor times original_max_position_embeddings": rope.reach(positions)})
}
