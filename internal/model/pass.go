package model

import (
	"github.com/baton-serving/baton/internal/device"
)

// A network is the weights of one architecture and the order of its operations.
type network interface {
	// forward queues the work that leads from the step's tokens to p.logits.
	forward(p *pass)
}

// A pass is what a network computes with: the queue, and the buffers that lead from
// one part to the next. They have a row for each token.
type pass struct {
	device.Queue
	layers    int
	layerDone func(layer int) // may be nil

	x      device.Buffer // [HiddenSize], the residual stream
	normed device.Buffer // [HiddenSize]
	logits device.Buffer // [VocabSize]
}

// stored follows a layer's last write to the cache. After the last layer's, what remains serves
// only the logits, so other rows are dropped from the residual stream and from the buffers in use.
func (p *pass) stored(layer int, inUse ...device.Buffer) {
	if done := p.layerDone; done != nil {
		p.Notify(func() { done(layer) })
	}
	if layer == p.layers-1 {
		p.KeepLogitRows(append([]device.Buffer{p.x}, inUse...)...)
	}
}
