package model

import "github.com/baton-serving/baton/internal/device"

// Unquantized, Int8 and Int4 are values of [Options.Quantization].
const (
	Unquantized = "none"
	Int8        = "int8"
	Int4        = "int4"
)

// MadeAtLoad reports whether a value of [Options.Quantization] quantizes the weights as they load.
func MadeAtLoad(quantization string) bool { return quantization == Int8 || quantization == Int4 }

// atLoadVersion goes into the fingerprint of such a model. It rises with any change to how
// its weights or their inputs are rounded, and leaves other models as they are.
const atLoadVersion = "2"

// keptLayersShare is the share of the layers, at the end, that [Int4] keeps in 8 bits: one in so many.
const keptLayersShare = 16

// takesInt4 reports whether a matrix that is quantized at load gets 4 bits and not 8. Those that keep 8
// are a small part of a model, and at 4 bits would cause most of its error: the tables and the head,
// the products for queries, keys and values, and the last layers.
func (l *loader) takesInt4(share *Share, shape device.MatrixShape) bool {
	inLayer := share == &l.cost.Layers || share == &l.cost.Experts
	forHeads := shape.Split.Kind == device.ByHeads || shape.Split.Kind == device.Replicated // latent attention narrows its inputs on every rank
	sensitive := !inLayer || forHeads || l.config.Layers-l.layer <= l.config.Layers/keptLayersShare
	return l.atLoad == Int4 && shape.MadeAtLoad() && shape.Columns%2 == 0 && !sensitive
}
