package model

import (
	"cmp"
	"math"
)

// Rope describes rotary position embeddings. The zero Rope means none.
type Rope struct {
	Theta float64 `json:",omitzero"`
	// Scaling is "", "linear", "llama3", "yarn" or "longrope".
	Scaling string  `json:",omitzero"`
	Factor  float64 `json:",omitzero"`

	// With "llama3" and "yarn", waves that turn fewer than LowFrequency times
	// within OriginalPositions are slowed by Factor, those that turn more than
	// HighFrequency times are kept, and those between are blended.
	OriginalPositions float64 `json:",omitzero"`
	LowFrequency      float64 `json:",omitzero"`
	HighFrequency     float64 `json:",omitzero"`

	// "yarn" widens its blend to whole pairs if Truncate is set, and lengthens
	// queries and keys by Magnitude.
	Truncate  bool    `json:",omitzero"`
	Magnitude float64 `json:",omitzero"`
	// HeadMagnitude lengthens whole queries and keys, also the elements that do not turn.
	HeadMagnitude float64 `json:",omitzero"`

	// Elements is the number of a head's leading elements that form pairs, or 0 for all.
	Elements int `json:",omitzero"`
	// StillPairs is the number of last pairs that do not turn.
	StillPairs int `json:",omitzero"`
	// "longrope" slows each pair by one of these, and has a Magnitude too.
	ShortFactors []float64 `json:",omitzero"`
	LongFactors  []float64 `json:",omitzero"`
	// QueryGrowth is that of [device.Rotary], whose period is OriginalPositions.
	QueryGrowth float32 `json:",omitzero"`
}

// frequencies returns the angle per position of each pair of a head's elements, for a
// worker whose sequences have up to length tokens.
func (r Rope) frequencies(headSize, length int) []float32 {
	elements := cmp.Or(r.Elements, headSize)
	frequencies := make([]float32, elements/2)
	for i := range len(frequencies) - r.StillPairs {
		frequency := math.Pow(r.Theta, -float64(2*i)/float64(elements))
		switch r.Scaling {
		case "linear":
			frequency /= r.Factor
		case "llama3":
			turns := r.OriginalPositions * frequency / (2 * math.Pi)
			frequency *= r.blend((turns - r.LowFrequency) / (r.HighFrequency - r.LowFrequency))
		case "yarn":
			first, last := r.yarnRamp(float64(elements))
			frequency *= r.blend((last - float64(i)) / (last - first))
		case "longrope":
			frequency /= r.pairFactors(length)[i]
		}
		frequencies[i] = float32(frequency)
	}
	return frequencies
}

// pairFactors depends on the worker's limit, as in vLLM, and not on a sequence's own
// length, as in transformers: keys that are in the cache cannot be turned again.
func (r Rope) pairFactors(length int) []float64 {
	if float64(length) > r.OriginalPositions {
		return r.LongFactors
	}
	return r.ShortFactors
}

// blend goes from 1/Factor to 1 as kept goes from 0 to 1.
func (r Rope) blend(kept float64) float64 {
	kept = min(max(kept, 0), 1)
	return kept + (1-kept)/r.Factor
}

// yarnRamp returns the pairs between which YaRN blends. It is linear in the
// pair's index, where Llama 3's is linear in the frequency.
func (r Rope) yarnRamp(headSize float64) (first, last float64) {
	pairThatTurns := func(times float64) float64 {
		return headSize / 2 * math.Log(r.OriginalPositions/(2*math.Pi*times)) / math.Log(r.Theta)
	}
	first, last = pairThatTurns(r.HighFrequency), pairThatTurns(r.LowFrequency)
	if r.Truncate {
		first, last = math.Floor(first), math.Ceil(last)
	}
	if first, last = max(first, 0), min(last, headSize-1); first == last {
		last += 0.001
	}
	return first, last
}

// magnitudes divides Magnitude between the elements that turn and the scores. If
// all turn, lengthening both query and key is a factor on their product.
func (r Rope) magnitudes() (elements float32, scores float64) {
	magnitude, ofHeads := cmp.Or(r.Magnitude, 1), cmp.Or(r.HeadMagnitude, 1)
	if r.Elements > 0 {
		return float32(magnitude), ofHeads * ofHeads
	}
	return 1, magnitude * magnitude * ofHeads * ofHeads
}

// reach is the length to which scaling stretches a model whose config has that many
// positions. People add scaling to a config and leave max_position_embeddings as it was.
func (r Rope) reach(positions int) int {
	switch r.Scaling {
	case "linear":
		return int(min(float64(positions)*r.Factor, math.MaxInt32))
	case "yarn":
		return int(min(r.OriginalPositions*r.Factor, math.MaxInt32))
	}
	return positions
}
