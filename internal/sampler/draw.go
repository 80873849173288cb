package sampler

import "math"

// draw picks among the tokens that min-p, top-k and top-p leave. peak is the largest logit.
func (s *Sampler) draw(logits []float32, peak float32, in Input) int32 {
	p := in.Sampling
	how := weighing{peak: peak, coldness: 1 / p.Temperature, least: uint64(math.Ceil(p.MinP * peakWeight))}
	pointIn := func(total uint64) uint64 { return uniform(p.Seed, in.Choice, len(in.Output), total) }
	nucleusOf := func(total uint64) uint64 { return min(total, uint64(math.Ceil(p.TopP*float64(total)))) }

	var pool []candidate
	var total uint64
	if p.TopK > 0 && p.TopK < len(logits) {
		pool = s.topK(logits, p.TopK)
		total = s.weighPool(pool, logits, how)
	} else {
		var weights []uint64
		weights, total = s.weigh(logits, how)
		if p.TopP >= 1 {
			return int32(fallsOn(weights, pointIn(total)))
		}
		// Tokens that weigh less than this cannot, all together, fill what top-p leaves out.
		slight := float64(total-nucleusOf(total)) / float64(len(logits))
		pool = s.atLeast(float32(float64(peak)+math.Log(slight/peakWeight)*p.Temperature), logits, weights)
		if totalWeight(pool) < nucleusOf(total) { // the floor was rounded up too far
			pool = s.atLeast(float32(math.Inf(-1)), logits, weights)
		}
	}
	if p.TopP < 1 {
		pool, _ = keepBest(pool, nucleusOf(total))
	}
	s.weights = s.weights[:0]
	for _, c := range pool {
		s.weights = append(s.weights, c.weight)
	}
	return pool[fallsOn(s.weights, pointIn(totalWeight(pool)))].token
}

// weighPool gives candidates their weights, and returns the sum.
func (s *Sampler) weighPool(pool []candidate, logits []float32, how weighing) uint64 {
	s.poolLogits = s.poolLogits[:0]
	for _, c := range pool {
		s.poolLogits = append(s.poolLogits, logits[c.token])
	}
	weights, total := s.weigh(s.poolLogits, how)
	for i, weight := range weights {
		pool[i].weight = weight
	}
	return total
}

// fallsOn lays weights end to end, and returns the one that covers point.
func fallsOn(weights []uint64, point uint64) int {
	i := 0
	for ; point >= weights[i]; i++ {
		point -= weights[i]
	}
	return i
}
