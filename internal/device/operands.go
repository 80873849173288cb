package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// This file describes what the operations of a [Queue] compute. In these types a
// factor of 0 stands for 1.

// Linear is a fully connected layer: activation(x Weightᵀ + Bias) * Scale.
//
// With a gated weight, only the first half of that product is activated, and
// the result is that half times the second half, element by element.
type Linear struct {
	Weight Matrix
	// Bias is nil, or has a value for each row of Weight.
	Bias       Vector
	Activation Activation
	// Limit belongs to the activations that name it, and is positive.
	Limit float32
	Scale float32
}

// Activation is a function applied to each output of a [Linear].
type Activation int

// The activations.
const (
	Identity Activation = iota
	ReLU
	SiLU
	GELUTanh // the tanh approximation of GELU
	// SoftCap is Limit * tanh(x / Limit).
	SoftCap
	// ClampedSwiGLU is for gated weights alone. With g = min(gate, Limit), and v the
	// value clamped to ±Limit, the result is g * sigmoid(SwiGLUSlope * g) * (v + 1).
	ClampedSwiGLU
)

// SwiGLUSlope belongs to [ClampedSwiGLU].
const SwiGLUSlope = 1.702

// Check refuses a layer that cannot lead from inputs to outputs. Its weight is a
// stack of so many experts, or with 0 a plain matrix.
func (l Linear) Check(inputs, outputs, experts int) error {
	if l.Weight == nil {
		return errors.New("a linear layer has no weight")
	}
	switch shape := l.Weight.Shape(); {
	case shape.Columns != inputs || shape.Outputs() != outputs || shape.Experts != experts:
		return errors.New("a linear layer's weight does not match its buffers")
	case l.Bias != nil && l.Bias.Len() != shape.AllRows():
		return errors.New("a linear layer's bias has the wrong length")
	case l.Activation < Identity || l.Activation > ClampedSwiGLU, l.Activation == ClampedSwiGLU && !shape.Gated,
		l.Activation >= SoftCap && !(l.Limit > 0):
		return fmt.Errorf("a linear layer cannot have activation %d with limit %g", l.Activation, l.Limit)
	}
	return nil
}

// Experts is a mixture of MLPs. A row's result is the sum of weight * Down(Up(x)) over
// the experts that its router chooses, taken in the order of choosing.
type Experts struct {
	Router Router
	// Up and Down have a matrix for each expert.
	Up, Down Linear
}

// Router chooses the experts with the highest ranks, best first. Of equal ranks the
// lower index wins, and NaN ranks as minus infinity.
type Router struct {
	// Logits has an output for each expert, which stays in float32.
	Logits Linear
	Chosen int
	// An expert's weight is the softmax of all logits, and its rank is its logit. With
	// Sigmoid, its weight is the sigmoid of its logit, and its rank is that plus Bias.
	Sigmoid bool
	Bias    Vector // may be nil
	// Groups, if above 1, cuts the experts into equal runs. Only those of the KeptGroups
	// best can be chosen, where a group's rank is the sum of its two highest.
	Groups, KeptGroups int
	// Normalize divides the chosen weights by their sum plus 1e-20.
	Normalize bool
	// Factors is nil, or has a last factor for each expert's weight.
	Factors Vector
}

// The limits of a [Router].
const (
	MaxExperts = 1024
	MaxChosen  = 32
)

// Check refuses a layer that does not fit buffers of these widths.
func (e Experts) Check(outputs, inputs, routed int) error {
	return ExpertShards{e}.Check([]int{outputs}, inputs, routed)
}

func (r Router) check(count, routed int) error {
	if err := cmp.Or(r.CheckChoice(count), r.Logits.Check(routed, count, 0)); err != nil {
		return err
	}
	if r.Logits.Weight.Shape().Gated || r.Bias != nil && (!r.Sigmoid || r.Bias.Len() != count) || r.Factors != nil && r.Factors.Len() != count {
		return errors.New("a router's weights do not match its experts")
	}
	return nil
}

// CheckChoice refuses a router that cannot choose among so many experts.
func (r Router) CheckChoice(experts int) error {
	open := experts
	if r.Groups > 1 {
		if experts%r.Groups != 0 || experts < 2*r.Groups || r.KeptGroups < 1 || r.KeptGroups > r.Groups {
			return fmt.Errorf("%d experts cannot form %d groups of two or more, of which %d are kept", experts, r.Groups, r.KeptGroups)
		}
		open = experts / r.Groups * r.KeptGroups
	}
	if experts > MaxExperts || r.Chosen < 1 || r.Chosen > min(open, MaxChosen) {
		return fmt.Errorf("a router cannot choose %d of %d experts; the limits are %d and %d", r.Chosen, open, MaxChosen, MaxExperts)
	}
	return nil
}

// Norm is RMSNorm, x / sqrt(mean(x²) + Epsilon) * Weight + Bias, or LayerNorm,
// which first subtracts mean(x) from x.
type Norm struct {
	// Centered selects LayerNorm.
	Centered bool
	// Weight and Bias may each be nil.
	Weight, Bias Vector
	Epsilon      float32
}

// HeadNorm is an RMSNorm for each run of HeadSize elements, from column First on.
type HeadNorm struct {
	First, HeadSize int
	// Weight has a value for each element of each head.
	Weight  Vector
	Epsilon float32
}

// Heads returns the number of heads that the norm covers, or 0 if they are not
// whole or do not fit in a row of the given width.
func (n HeadNorm) Heads(width int) int {
	if n.Weight == nil || n.HeadSize < 1 || n.First < 0 || n.Weight.Len() > width-n.First || n.Weight.Len()%n.HeadSize != 0 {
		return 0
	}
	return n.Weight.Len() / n.HeadSize
}

// Attention is one layer's attention. Its heads and window are those of the cache's layer.
type Attention struct {
	Layer  int
	Rotary Rotary
	// A score is Scale * q·k, and then SoftCap * tanh(score / SoftCap) unless that is 0.
	Scale, SoftCap float32
	// Sinks is nil, or has for each query head one more score, whose value is zero.
	Sinks Vector
	// A Float8 cache holds keys / KeyScale and values / ValueScale, rounded to the
	// nearest finite value, ties to even. Other caches have no use for these.
	// A latent layer has KeyScale alone.
	KeyScale, ValueScale float32
}

// Rotary turns elements i and i+n of each query and key head by position*Frequencies[i],
// where n is the number of frequencies. It leaves the elements from 2n on as they are.
// In a latent layer, elements count from the end of the latent.
type Rotary struct {
	// Frequencies is nil for no rotation, and then the other fields do nothing.
	Frequencies Vector
	// Magnitude multiplies the elements that turn.
	Magnitude float32
	// If QueryPeriod is not 0, whole queries are multiplied by [Rotary.QueryScale].
	QueryPeriod int
	QueryGrowth float32
}

// QueryScale is 1 + QueryGrowth * ln(1 + the whole periods before position).
func (r Rotary) QueryScale(position int) float32 {
	if r.QueryPeriod == 0 {
		return 1
	}
	return float32(1 + float64(r.QueryGrowth)*math.Log(float64(1+position/r.QueryPeriod)))
}

// QueryHeads checks the attention against its cache and the width of its rows, and
// returns the number of query heads in those.
func (a Attention) QueryHeads(cache *KVLayout, qkvWidth int) (int, error) {
	if err := cache.CheckLayer(a.Layer); err != nil {
		return 0, err
	}
	layer := cache.Layers[a.Layer]
	if layer.Recurrent() {
		return 0, errors.New("attention cannot use a recurrent layer of the cache")
	}
	if layer.IsLatent() {
		return a.latentQueryHeads(layer, qkvWidth)
	}
	keyWidth, heads := layer.Heads*layer.HeadSize, qkvWidth/layer.HeadSize-2*layer.Heads
	switch {
	case heads < 1 || qkvWidth%keyWidth != 0:
		return 0, errors.New("the queries, keys and values do not match the cache's heads")
	case a.Rotary.Frequencies != nil && 2*a.Rotary.Frequencies.Len() > layer.HeadSize:
		return 0, errors.New("a rotation has more frequencies than a head has pairs")
	case a.Sinks != nil && a.Sinks.Len() != heads:
		return 0, errors.New("attention needs a sink for each query head")
	case !(a.Scale > 0) || !(min(a.SoftCap, a.KeyScale, a.ValueScale) >= 0) || a.Rotary.QueryPeriod < 0:
		return 0, errors.New("attention's scales must be positive")
	}
	return heads, nil
}
