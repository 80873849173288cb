package sampler

import (
	"math"
	"math/bits"
	"slices"
)

var ruledOut = float32(math.Inf(-1))

func (in Input) restricts() bool {
	return in.Allowed != nil || len(in.Banned) > 0 || len(in.Sampling.LogitBias) > 0
}

// restrict returns raw with bias added and tokens ruled out, in a buffer that the next call reuses.
func (s *Sampler) restrict(raw []float32, in Input) []float32 {
	logits := s.biasAndMask(raw, in)
	for _, token := range in.Banned {
		if token >= 0 && int(token) < len(logits) {
			logits[token] = ruledOut
		}
	}
	if len(in.Banned) > 0 && !slices.ContainsFunc(logits, func(logit float32) bool { return logit != ruledOut }) {
		return s.biasAndMask(raw, in)
	}
	return logits
}

func (s *Sampler) biasAndMask(raw []float32, in Input) []float32 {
	s.restricted = slices.Grow(s.restricted[:0], len(raw))[:len(raw)]
	if in.Allowed == nil {
		copy(s.restricted, raw)
	} else {
		copyAllowed(s.restricted, raw, in.Allowed)
	}
	for _, bias := range in.Sampling.LogitBias {
		s.restricted[bias.Token] += bias.Bias
	}
	return s.restricted
}

var allRuledOut = slices.Repeat([]float32{ruledOut}, 64)

// copyAllowed takes a word of the mask at a time. Most words are nearly empty or
// nearly full, so it copies the usual case and then visits only the exceptions.
func copyAllowed(dst, raw []float32, allowed []uint64) {
	for start := 0; start < len(raw); start += 64 {
		logits := raw[start:min(start+64, len(raw))]
		var exceptions uint64
		if start/64 < len(allowed) {
			exceptions = allowed[start/64]
		}
		usual, exceptional := allRuledOut, logits
		if bits.OnesCount64(exceptions) > 32 {
			usual, exceptional, exceptions = logits, allRuledOut, ^exceptions
		}
		copy(dst[start:], usual)
		for exceptions &= math.MaxUint64 >> (64 - len(logits)); exceptions != 0; exceptions &= exceptions - 1 {
			i := bits.TrailingZeros64(exceptions)
			dst[start+i] = exceptional[i]
		}
	}
}
