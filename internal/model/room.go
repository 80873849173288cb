package model

import (
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// checkRoom adds up the model's matrices without allocating or reading any.
func (m *Model) checkRoom(weights source, check func(bytes int64) error) error {
	l := &loader{model: m, source: weights, onlyLists: true}
	architectures[m.config.Architecture].build(m.config, l)
	if l.err != nil {
		return l.err
	}
	var total int64
	for _, f := range l.fills {
		total += m.bytesOf(f)
	}
	return check(total)
}

// recheckRoom has some of the fills ask first whether they and all later ones fit.
func (m *Model) recheckRoom(fills []fill, check func(bytes int64) error) {
	const interval = 256 << 20
	var toCome, checked int64
	for i, f := range slices.Backward(fills) {
		toCome += m.bytesOf(f)
		if toCome-checked >= interval {
			bytes := toCome
			fills[i].before, checked = func() error { return check(bytes) }, bytes
		}
	}
}

func (m *Model) bytesOf(f fill) int64 {
	const scaleBytes = 2
	weights := int64(f.shape[0]) * int64(f.shape[1])
	if m.quantization == Int8 {
		return weights + weights/device.Int8Group*scaleBytes
	}
	return weights * int64(m.dtype.Size())
}
