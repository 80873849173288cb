package model

import (
	"cmp"
	"math"

	"github.com/baton-serving/baton/internal/device"
)

// latentConfig gives the sizes of multi-head latent attention.
type latentConfig struct {
	// QueryRank is the width that queries are projected through, or 0 if they are projected at once.
	QueryRank int
	Latent    int
	// A query or key head has Still elements that do not turn, and then Rotated that do.
	Still, Rotated, ValueSize int
	// Interleaved says that the checkpoint turns each even element with the one after it.
	Interleaved bool
}

// latentNormEpsilon is that of the two norms inside the attention, whatever rms_norm_eps says, as in transformers.
const latentNormEpsilon = 1e-6

// latentAttention is a layer's latent attention in the absorbed form, with its projections.
//
// The two projections that narrow x are replicated, so ranks exchange no more than in other attention.
type latentAttention struct {
	device.Attention
	// toRank has no weight if there is no query rank.
	toRank, toQueries, toKey, out device.Linear
	rankNorm                      device.Norm
	latentNorm                    device.HeadNorm
	absorb, toValues              device.HeadLinear

	narrowed device.Buffer // [QueryRank]
	queries  device.Buffer // [Heads][Still + Rotated]
	absorbed device.Buffer // [Heads][Latent + Rotated]
	key      device.Buffer // [Latent + Rotated]
	sums     device.Buffer // [Heads][Latent]
	values   device.Buffer // [Heads][ValueSize]
}

func (a *latentAttention) add(p *pass, x device.Buffer) {
	p.Linear(a.key, x, a.toKey)
	p.NormHeads(a.key, a.latentNorm)
	if a.toRank.Weight != nil {
		p.Linear(a.narrowed, x, a.toRank)
		p.Norm(a.narrowed, a.narrowed, a.rankNorm)
		x = a.narrowed
	}
	p.Linear(a.queries, x, a.toQueries)
	p.LinearHeads(a.absorbed, a.queries, a.absorb)
	p.StoreLatent(a.absorbed, a.key, a.Attention)
	p.stored(a.Layer, a.absorbed)
	p.Attend(a.sums, a.absorbed, a.Attention)
	p.LinearHeads(a.values, a.sums, a.toValues)
	p.AddLinear(p.x, a.values, a.out)
}

// latentAttention loads the attention of layer i, whose weights are named as DeepSeek's are.
func (l *loader) latentAttention(i int, at string, s latentConfig) *latentAttention {
	c, querySize := l.config, s.Still+s.Rotated
	narrowing := linearStyle{bias: c.AttentionBias, split: device.Split{Kind: device.Replicated}}
	a := &latentAttention{
		Attention: l.cachedAttention(i, c.AttentionConfig, device.KVLayer{Heads: 1, HeadSize: c.HeadSize, Latent: s.Latent}),
		queries:   l.buffer("queries", c.Heads*querySize), absorbed: l.buffer("absorbed", c.queryWidth()), key: l.buffer("key", c.HeadSize),
		sums: l.buffer("sums", c.Heads*s.Latent), values: l.attended(c.Heads * s.ValueSize),
	}
	_, ofRope := c.Rope.magnitudes()
	a.Scale, a.KeyScale = float32(ofRope/math.Sqrt(float64(querySize))), l.kvScale(at, "k")

	queries := "q_proj"
	if s.QueryRank > 0 {
		a.toRank, a.narrowed = l.linear(narrowing, c.HiddenSize, part{at + "q_a_proj", s.QueryRank}), l.buffer("narrowed", s.QueryRank)
		a.rankNorm = device.Norm{Weight: l.constants(l.normWeights(at+"q_a_layernorm", s.QueryRank)), Epsilon: latentNormEpsilon}
		queries = "q_b_proj"
	}
	byHeads := linearStyle{split: device.Split{Kind: device.ByHeads, HeadSize: querySize}}
	a.toQueries = l.linear(s.pairing(byHeads, c.Heads, s.Still), cmp.Or(s.QueryRank, c.HiddenSize), part{at + queries, c.Heads * querySize})
	a.toKey = l.linear(s.pairing(narrowing, 1, s.Latent), c.HiddenSize, part{at + "kv_a_proj_with_mqa", c.HeadSize})
	a.latentNorm = device.HeadNorm{HeadSize: s.Latent, Weight: l.constants(l.normWeights(at+"kv_a_layernorm", s.Latent)), Epsilon: latentNormEpsilon}

	// Each head has the rows that expand the latent to its key, and then those for its value.
	expansion := l.fills(linearStyle{}, s.Latent, part{at + "kv_b_proj", c.Heads * (s.Still + s.ValueSize)})
	a.absorb = device.HeadLinear{Weight: l.headMatrices(expansion, device.Run{Count: s.Still}, true), Kept: s.Rotated}
	a.toValues = device.HeadLinear{Weight: l.headMatrices(expansion, device.Run{First: s.Still, Count: s.ValueSize}, false)}
	a.out = l.linear(linearStyle{bias: c.AttentionBias}, c.Heads*s.ValueSize, part{at + "o_proj", c.HiddenSize})
	return a
}

// pairing orders a projection's outputs for [device.Rotary]. Each of its heads has so many still
// elements before those that turn. Queries and keys are reordered alike, so no score changes.
func (s latentConfig) pairing(style linearStyle, heads, still int) linearStyle {
	for head := 0; s.Interleaved && head < heads; head++ {
		first := head * (still + s.Rotated)
		turning := device.Run{First: first + still, Count: s.Rotated}
		style.order, style.interleaved = append(style.order, device.Run{First: first, Count: still}, turning), append(style.interleaved, turning)
	}
	return style
}

// headMatrices makes a stack of the same rows of each head of a saved matrix. It is never quantized,
// because scales that run along the saved rows would cut across those of a transposed matrix.
func (l *loader) headMatrices(saved []fill, rows device.Run, transposes bool) device.Matrix {
	if l.err != nil {
		return nil
	}
	heads, whole := l.config.Heads, saved[0]
	whole.stored = device.Quantization{}
	fills := make([]fill, heads)
	for head := range fills {
		fills[head] = whole
		fills[head].taken, fills[head].transposes = device.Run{First: head*whole.rows/heads + rows.First, Count: rows.Count}, transposes
	}
	matrix := l.matrix(&l.cost.Layers, device.MatrixShape{Experts: heads, Split: device.Split{Kind: device.ByExperts}}, fills)
	l.layerWeights = append(l.layerWeights, matrix)
	return matrix
}
