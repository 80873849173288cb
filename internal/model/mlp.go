package model

import "github.com/baton-serving/baton/internal/device"

// MLPConfig describes a layer's dense MLP.
type MLPConfig struct {
	MLPSize    int               `json:",omitzero"`
	MLPBias    bool              `json:",omitzero"`
	Activation device.Activation `json:",omitzero"`
}

// A feedForward is the part of a layer that treats each token by itself.
type feedForward = sublayer

// mlp is two linear layers, with an activation in the first.
type mlp struct {
	up, down device.Linear
	// gate may be nil. It scales a row before down, which then has no bias.
	gate  *gate
	inner device.Buffer
}

// expand returns what is to go through m.down.
func (m *mlp) expand(p *pass, x device.Buffer) device.Buffer {
	p.Linear(m.inner, x, m.up)
	m.gate.apply(p, m.inner, x)
	return m.inner
}

func (m *mlp) add(p *pass, x device.Buffer) { p.AddLinear(p.x, m.expand(p, x), m.down) }

// mlp loads an MLP of the given size, whose first layer has this style and these parts.
func (l *loader) mlp(style linearStyle, size int, down string, up ...part) *mlp {
	c := l.config
	style.bias, style.activation = c.MLPBias, c.Activation
	return &mlp{
		up:    l.linear(style, c.HiddenSize, up...),
		down:  l.linear(linearStyle{bias: c.MLPBias, transposed: style.transposed}, size, part{down, c.HiddenSize}),
		inner: l.buffer("inner", size),
	}
}

// gatedMLP loads an MLP whose weights are named as Llama's are.
func (l *loader) gatedMLP(at string, size int) *mlp {
	return l.mlp(linearStyle{gated: true}, size, at+"down_proj", part{at + "gate_proj", size}, part{at + "up_proj", size})
}
