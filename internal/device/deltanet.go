package device

import (
	"errors"
	"fmt"
)

// DeltaShape gives the sizes of a Gated DeltaNet layer. Everything in such a layer
// is laid out key head after key head, so ranks share it without any exchange.
type DeltaShape struct {
	// KeySize is that of a query and a key, and ValueSize that of a value.
	KeySize, ValueSize int
	// Values is the number of value heads that share a key head.
	Values int
	// Taps is the number of tokens that the convolution sees, the latest included.
	Taps int
}

// The limits of a [DeltaShape].
const (
	MaxDeltaHeadSize = 256
	MaxDeltaValues   = 16
	MaxDeltaTaps     = 8
)

// Channels counts what is convolved of one key head: its query, its key and its values.
func (s DeltaShape) Channels() int { return 2*s.KeySize + s.Outputs() }

// Inputs is the width of one key head in a projected row: its channels, and then an output gate for each element of its values.
func (s DeltaShape) Inputs() int { return s.Channels() + s.Outputs() }

// Rates is the width of one key head in a row of rates: b for each value head, and then a for each.
func (s DeltaShape) Rates() int { return 2 * s.Values }

// Outputs is the width of one key head in an output row.
func (s DeltaShape) Outputs() int { return s.Values * s.ValueSize }

// State is the [KVLayer.State] of one key head. It is the matrices [Values][KeySize][ValueSize],
// and then the convolution's tail: the inputs [Taps-1][Channels] of the latest tokens, oldest first.
func (s DeltaShape) State() int { return s.KeySize*s.Outputs() + (s.Taps-1)*s.Channels() }

// Split shares rows that have so many columns for each key head.
func (DeltaShape) Split(columns int) Split { return Split{Kind: ByHeads, HeadSize: columns} }

// Check refuses a shape that no device has kernels for.
func (s DeltaShape) Check() error {
	if min(s.KeySize, s.ValueSize, s.Values, s.Taps) < 1 || max(s.KeySize, s.ValueSize) > MaxDeltaHeadSize || s.Values > MaxDeltaValues || s.Taps > MaxDeltaTaps {
		return fmt.Errorf("a recurrent layer cannot have the shape %+v; the limits are heads of %d, %d value heads for a key head and %d taps",
			s, MaxDeltaHeadSize, MaxDeltaValues, MaxDeltaTaps)
	}
	return nil
}

// DeltaNet is one layer of Gated DeltaNet, between its projections. For each token in turn, each channel
// becomes SiLU of its causal convolution, in which tokens before the first are zero. The query q and
// the key k are divided by sqrt(their sum of squares + 1e-6), and q by sqrt(KeySize) too. Then each
// value head, with its value v, gate z, rates a and b, and matrix S, computes in float32
//
//	S   = S * exp(Decay * softplus(a + DecayBias))
//	S   = S + k ⊗ sigmoid(b) * (v - Sᵀ k)
//	out = RMSNorm(Sᵀ q) * Norm * SiLU(z)
//
// Prompts take this form too. The chunked form would round differently, and the bits
// would then depend on whether a token was computed as prompt or as output.
type DeltaNet struct {
	Layer int
	DeltaShape
	// Convolution is [key head][Taps][Channels], with the weights for the oldest token first.
	Convolution Vector
	// Decay and DecayBias have a value for each value head. Decay is negative.
	Decay, DecayBias Vector
	// Norm has ValueSize weights, which all heads share.
	Norm    Vector
	Epsilon float32
}

// KeyHeads checks the layer against its cache and the widths of its rows, and returns the number of key heads in those.
func (d DeltaNet) KeyHeads(cache *KVLayout, outputs, inputs, rates int) (int, error) {
	if err := errors.Join(cache.CheckLayer(d.Layer), d.Check()); err != nil {
		return 0, err
	}
	heads := cache.Layers[d.Layer].Heads
	has := func(v Vector, length int) bool { return v != nil && v.Len() == length }
	switch {
	case cache.Layers[d.Layer].State != d.State():
		return 0, errors.New("a recurrent layer's state does not match the cache's")
	case outputs != heads*d.Outputs() || inputs != heads*d.Inputs() || rates != heads*d.Rates():
		return 0, errors.New("a recurrent layer's buffers do not match the cache's heads")
	case !has(d.Convolution, heads*d.Taps*d.Channels()) || !has(d.Decay, heads*d.Values) || !has(d.DecayBias, heads*d.Values) || !has(d.Norm, d.ValueSize):
		return 0, errors.New("a recurrent layer's weights do not match its heads")
	}
	return heads, nil
}
