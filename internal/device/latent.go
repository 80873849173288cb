package device

import "errors"

// This file describes multi-head latent attention (MLA) in its absorbed form. A layer caches one
// vector for each token: the latent, and then a rotated key. Every query head is scored against that
// whole vector, and sums the latents. A [HeadLinear] before attention takes each query into the
// latent's space, and one after it takes each sum to the head's values.
//
// Prompts take this form too. Expanding the latents to keys and values would round differently,
// and the bits would then depend on whether a token was computed as prompt or as output.

// IsLatent reports whether the layer keeps one vector that is both its key and its value.
func (l KVLayer) IsLatent() bool { return l.Latent != 0 }

// ValueSize is the width of what attention gives for one query head.
func (l KVLayer) ValueSize() int {
	if l.IsLatent() {
		return l.Latent
	}
	return l.HeadSize
}

// HeadValues counts what one head keeps of a token.
func (l KVLayer) HeadValues() int {
	if l.IsLatent() {
		return l.HeadSize
	}
	return 2 * l.HeadSize
}

// latentQueryHeads is [Attention.QueryHeads] for a latent layer, whose rows have nothing but queries.
func (a Attention) latentQueryHeads(layer KVLayer, width int) (int, error) {
	switch {
	case width < layer.HeadSize || width%layer.HeadSize != 0:
		return 0, errors.New("the queries do not match the cache's latent head")
	case a.Rotary.Frequencies != nil && 2*a.Rotary.Frequencies.Len() != layer.HeadSize-layer.Latent:
		return 0, errors.New("a rotation needs a frequency for each pair that follows the latent")
	case a.Sinks != nil || a.SoftCap != 0 || a.ValueScale != 0 || a.Rotary.QueryPeriod != 0:
		return 0, errors.New("latent attention has no sinks, soft cap, value scale or query growth")
	case !(a.Scale > 0) || !(a.KeyScale >= 0):
		return 0, errors.New("attention's scales must be positive")
	}
	return width / layer.HeadSize, nil
}

// CheckStore refuses to store in a layer with the operation of the other kind. keyWidth is that of
// the key of [Queue.StoreLatent], or 0 for [Queue.StoreKV].
func (l KVLayer) CheckStore(keyWidth int) error {
	switch {
	case l.IsLatent() != (keyWidth > 0):
		return errors.New("StoreLatent is for latent layers, and StoreKV for the others")
	case l.IsLatent() && keyWidth != l.HeadSize:
		return errors.New("the key does not match the cache's latent head")
	}
	return nil
}

// HeadLinear multiplies each head of a row by a matrix of its own. A head of the input is the
// matrix's inputs and then Kept more elements. A head of the output is the product, and then those elements.
type HeadLinear struct {
	// Weight is a stack with an "expert" for each head, split [ByExperts]. It is neither gated nor quantized.
	Weight Matrix
	Kept   int
}

// Check refuses a layer that cannot lead from inputs to outputs.
func (l HeadLinear) Check(inputs, outputs int) error {
	if l.Weight == nil {
		return errors.New("a product of heads has no weight")
	}
	switch shape := l.Weight.Shape(); {
	case shape.Experts == 0 || shape.Split.Kind != ByExperts || shape.Gated || shape.Code != Unquantized:
		return errors.New("a product of heads needs a plain matrix for each head")
	case l.Kept < 0 || l.Kept > inputs || inputs != shape.Experts*(shape.Columns+l.Kept) || outputs != shape.Experts*(shape.Rows+l.Kept):
		return errors.New("a product of heads does not match its buffers")
	}
	return nil
}
