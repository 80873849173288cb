package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// AttentionConfig describes a layer's attention.
type AttentionConfig struct {
	Heads         int  `json:",omitzero"`
	KVHeads       int  `json:",omitzero"`
	HeadSize      int  `json:",omitzero"`
	AttentionBias bool `json:",omitzero"`
	// QKVBias gives a bias to queries, keys and values, but not to attention's output.
	QKVBias bool `json:",omitzero"`
	// HeadNorm puts an RMSNorm on each query and key head, before it is rotated.
	HeadNorm bool `json:",omitzero"`
	// OutputGate multiplies each head's result by the sigmoid of a further projection, which is saved with the queries'.
	OutputGate bool `json:",omitzero"`
	Rope       Rope `json:",omitzero"`
}

func (a AttentionConfig) queryWidth() int { return a.Heads * a.HeadSize }

func (a AttentionConfig) keyWidth() int { return a.KVHeads * a.HeadSize }

// forHeads marks the layer that projects queries, keys and values.
func (s linearStyle) forHeads(a AttentionConfig) linearStyle {
	s.split = device.Split{Kind: device.ByHeads, KVHeads: a.KVHeads, HeadSize: a.HeadSize}
	return s
}

const maxHeadSize = 4096

// check is for heads that are rotated.
func (a AttentionConfig) check() error {
	if err := checkSizes(map[string]int{"num_key_value_heads": a.KVHeads, "head_dim": a.HeadSize, "num_attention_heads times head_dim": a.queryWidth()}); err != nil {
		return err
	}
	if a.HeadSize > maxHeadSize {
		return configError("head_dim must be at most %d, not %d", maxHeadSize, a.HeadSize)
	}
	return cmp.Or(checkMultiple("num_attention_heads", a.Heads, "num_key_value_heads", a.KVHeads), checkMultiple("head_dim", a.HeadSize, "a rotary pair", 2))
}

// attention is a layer's self-attention, with its projections.
type attention struct {
	device.Attention
	shape    AttentionConfig
	qkv, out device.Linear
	// norms apply before the rotation.
	norms []device.HeadNorm
	gate  *gate // may be nil

	projected device.Buffer // [Heads + 2*KVHeads][HeadSize]
	attended  device.Buffer // [Heads][HeadSize]
}

// attend caches the keys and values of x, and returns what is to go through a.out.
func (a *attention) attend(p *pass, x device.Buffer) device.Buffer {
	p.Linear(a.projected, x, a.qkv)
	for _, norm := range a.norms {
		p.NormHeads(a.projected, norm)
	}
	p.StoreKV(a.projected, a.Attention)
	if a.gate == nil {
		p.stored(a.Layer, a.projected)
	} else {
		p.stored(a.Layer, a.projected, x)
	}
	p.Attend(a.attended, a.projected, a.Attention)
	a.gate.apply(p, a.attended, x)
	return a.attended
}

// add adds the attention of x to the residual stream.
func (a *attention) add(p *pass, x device.Buffer) { p.AddLinear(p.x, a.attend(p, x), a.out) }

// setScale replaces the usual factor on scores, which is 1/sqrt(HeadSize).
func (a *attention) setScale(scale float64) {
	_, ofRope := a.shape.Rope.magnitudes()
	a.Scale = float32(ofRope * scale)
}

// attention completes layer i's attention around its projections.
func (l *loader) attention(i int, shape AttentionConfig, qkv, out device.Linear) *attention {
	kv := device.KVLayer{Heads: shape.KVHeads, HeadSize: shape.HeadSize}
	if windows := l.config.Windows; windows != nil {
		kv.Window = windows[i]
	}
	return &attention{
		Attention: l.cachedAttention(i, shape, kv), shape: shape, qkv: qkv, out: out,
		projected: l.buffer("projected", shape.queryWidth()+2*shape.keyWidth()), attended: l.attended(shape.queryWidth()),
	}
}

// cachedAttention gives layer i its rotation, the usual scale, and its place in the KV cache.
func (l *loader) cachedAttention(i int, shape AttentionConfig, kv device.KVLayer) device.Attention {
	magnitude, ofRope := shape.Rope.magnitudes()
	a := device.Attention{Layer: i, Scale: float32(ofRope / math.Sqrt(float64(shape.HeadSize)))}
	if rope := shape.Rope; rope.Theta != 0 {
		a.Rotary = device.Rotary{Frequencies: l.frequencies(rope.frequencies(shape.HeadSize, l.maxModelLen)), Magnitude: magnitude}
		if rope.QueryGrowth != 0 {
			a.Rotary.QueryGrowth, a.Rotary.QueryPeriod = rope.QueryGrowth, int(rope.OriginalPositions)
		}
	}
	l.cost.KV.Layers, l.cost.Heads = append(l.cost.KV.Layers, kv), max(l.cost.Heads, shape.Heads)
	return a
}

// selfAttention loads attention whose weights are named as Llama's are. values names their projection.
func (l *loader) selfAttention(i int, at string, shape AttentionConfig, values string) *attention {
	at += "self_attn."
	style, queries := linearStyle{bias: shape.AttentionBias || shape.QKVBias}.forHeads(shape), part{at + "q_proj", shape.queryWidth()}
	var outputGate *gate
	if shape.OutputGate { // Each query head is followed by its gates.
		queries.outputs *= 2
		gates := linearStyle{bias: style.bias, split: device.Split{Kind: device.ByHeads, HeadSize: shape.HeadSize}, order: shape.everyOtherHead(1)}
		outputGate = l.gate(gates, queries, shape.queryWidth())
		style.order = append(shape.everyOtherHead(0), device.Run{First: queries.outputs, Count: 2 * shape.keyWidth()})
	}
	qkv := l.linear(style, l.config.HiddenSize, queries, part{at + "k_proj", shape.keyWidth()}, part{at + values, shape.keyWidth()})
	out := l.linear(linearStyle{bias: shape.AttentionBias}, shape.queryWidth(), part{at + "o_proj", l.config.HiddenSize})
	a := l.attention(i, shape, qkv, out)
	a.gate = outputGate
	l.addKVScales(a, at)
	return a
}

func (a AttentionConfig) everyOtherHead(first int) (runs []device.Run) {
	for head := range a.Heads {
		runs = append(runs, device.Run{First: (first + 2*head) * a.HeadSize, Count: a.HeadSize})
	}
	return runs
}

func (l *loader) addKVScales(a *attention, at string) {
	a.KeyScale, a.ValueScale = l.kvScale(at, "k"), l.kvScale(at, "v")
}

// kvScale reads a scale that a checkpoint may have for an FP8 cache. Without one it is 1, as in vLLM.
func (l *loader) kvScale(at, kind string) float32 {
	for _, name := range []string{kind + "_scale", kind + "_proj." + kind + "_scale", kind + "_proj.output_scale", "kv_scale"} {
		if l.cost.KV.Float8 && l.has(at+name) {
			scale := l.scalar(at + name)
			if l.err == nil && scale < 0 {
				l.err = fmt.Errorf("a KV scale in %s is negative", at)
			}
			return scale
		}
	}
	return 1
}

// addHeadNorms reads, if the attention has them, one weight that all query heads share and one for the key heads.
func (l *loader) addHeadNorms(a *attention, at string) {
	if a.shape.HeadNorm {
		a.norms = []device.HeadNorm{l.headNorm(0, a.shape.HeadSize, l.headNormWeights(a.shape, at))}
	}
}

func (l *loader) headNormWeights(shape AttentionConfig, at string) []float32 {
	return slices.Concat(
		slices.Repeat(l.normWeights(at+"self_attn.q_norm", shape.HeadSize), shape.Heads),
		slices.Repeat(l.normWeights(at+"self_attn.k_norm", shape.HeadSize), shape.KVHeads))
}

func (l *loader) headNorm(first, size int, weights []float32) device.HeadNorm {
	return device.HeadNorm{First: first, HeadSize: size, Weight: l.constants(weights), Epsilon: l.config.NormEpsilon}
}
