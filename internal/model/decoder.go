package model

import (
	"fmt"

	"github.com/baton-serving/baton/internal/device"
)

// A decoder is embeddings, layers, a norm and a head.
type decoder struct {
	tokens device.Matrix
	// embeddingScale multiplies the embeddings, unless it is 0.
	embeddingScale float32
	// positions is nil, or is added to the embeddings.
	positions device.Matrix
	layers    []layer
	finalNorm device.Norm
	head      device.Linear
}

// A layer adds to the residual stream.
type layer interface {
	forward(p *pass)
}

// A sublayer is one part of a layer.
type sublayer interface {
	// add adds the result for x to the residual stream.
	add(p *pass, x device.Buffer)
}

func (n *decoder) forward(p *pass) {
	p.Embed(p.x, n.tokens)
	if n.embeddingScale != 0 {
		p.Scale(p.x, n.embeddingScale)
	}
	if n.positions != nil {
		p.AddPositions(p.x, n.positions, 0)
	}
	for _, layer := range n.layers {
		layer.forward(p)
	}
	p.Norm(p.normed, p.x, n.finalNorm)
	p.Linear(p.logits, p.normed, n.head)
}

// decoder loads a network whose weights are named as Llama's are. newLayer is given
// each layer's index, and the start of its names.
func (l *loader) decoder(newLayer func(i int, at string) layer) *decoder {
	n := &decoder{finalNorm: l.rmsNorm("model.norm")}
	n.tokens, n.head = l.embeddingsAndHead("model.embed_tokens")
	for i := range l.layers() {
		n.layers = append(n.layers, newLayer(i, fmt.Sprintf("model.layers.%d.", i)))
	}
	return n
}

// preNormLayer has a norm before its attention, of whichever kind, and one before its MLP.
type preNormLayer[A sublayer] struct {
	attentionNorm device.Norm
	attention     A
	mlpNorm       device.Norm
	mlp           feedForward
}

func (n *preNormLayer[A]) forward(p *pass) {
	p.Norm(p.normed, p.x, n.attentionNorm)
	n.attention.add(p, p.normed)
	p.Norm(p.normed, p.x, n.mlpNorm)
	n.mlp.add(p, p.normed)
}

// newPreNormLayer loads a layer up to its MLP, which is left to the caller.
func newPreNormLayer[A sublayer](l *loader, at string, loadAttention func() A) *preNormLayer[A] {
	return &preNormLayer[A]{
		attentionNorm: l.rmsNorm(at + "input_layernorm"),
		attention:     loadAttention(),
		mlpNorm:       l.rmsNorm(at + "post_attention_layernorm"),
	}
}

// preNormLayer is [newPreNormLayer] with the usual attention.
func (l *loader) preNormLayer(i int, at string, shape AttentionConfig) *preNormLayer[*attention] {
	return newPreNormLayer(l, at, func() *attention { return l.selfAttention(i, at, shape, "v_proj") })
}
