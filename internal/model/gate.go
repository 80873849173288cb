package model

import "github.com/baton-serving/baton/internal/device"

// A gate multiplies a part's rows by the sigmoid of a projection of the part's input.
type gate struct {
	projection device.Linear
	gates      device.Buffer
}

// apply does nothing if g is nil.
func (g *gate) apply(p *pass, gated, x device.Buffer) {
	if g != nil {
		p.Linear(g.gates, x, g.projection)
		p.Gate(gated, g.gates)
	}
}

// gate loads so many gates: one for each column, or one for all.
func (l *loader) gate(style linearStyle, saved part, width int) *gate {
	return &gate{projection: l.linear(style, l.config.HiddenSize, saved), gates: l.buffer("gates", width)}
}
