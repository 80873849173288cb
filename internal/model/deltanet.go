package model

import (
	"cmp"
	"math"

	"github.com/baton-serving/baton/internal/device"
)

// deltaKeys are the keys of config.json that describe a layer of Gated DeltaNet.
type deltaKeys struct {
	KeyHeads   int `json:"linear_num_key_heads"`
	ValueHeads int `json:"linear_num_value_heads"`
	KeySize    int `json:"linear_key_head_dim"`
	ValueSize  int `json:"linear_value_head_dim"`
	Taps       int `json:"linear_conv_kernel_dim"`
}

func (k deltaKeys) shape() device.DeltaShape {
	return device.DeltaShape{KeySize: k.KeySize, ValueSize: k.ValueSize, Values: k.ValueHeads / k.KeyHeads, Taps: k.Taps}
}

func (k deltaKeys) check() error {
	const maxKeyHeads = 1024
	if err := checkSizes(map[string]int{
		"linear_num_key_heads": k.KeyHeads, "linear_num_value_heads": k.ValueHeads,
		"linear_key_head_dim": k.KeySize, "linear_value_head_dim": k.ValueSize, "linear_conv_kernel_dim": k.Taps,
	}); err != nil {
		return err
	}
	if k.KeyHeads > maxKeyHeads {
		return configError("linear_num_key_heads must be at most %d, not %d", maxKeyHeads, k.KeyHeads)
	}
	err := k.shape().Check()
	if err != nil {
		err = configError("%w", err)
	}
	return cmp.Or(checkMultiple("linear_num_value_heads", k.ValueHeads, "linear_num_key_heads", k.KeyHeads), err)
}

// byKeyHead reorders rows that are saved kind after kind, such as all queries and then all keys.
// It is given the rows of each kind that belong to one key head.
func (k deltaKeys) byKeyHead(sizes ...int) (order []device.Run) {
	for head := range k.KeyHeads {
		first := 0
		for _, size := range sizes {
			order, first = append(order, device.Run{First: first + head*size, Count: size}), first+k.KeyHeads*size
		}
	}
	return order
}

// deltaNet is a layer's Gated DeltaNet, with its projections.
type deltaNet struct {
	device.DeltaNet
	in, toRates, out device.Linear

	projected device.Buffer // [key heads][Inputs]
	rates     device.Buffer // [key heads][Rates]
	recalled  device.Buffer // [key heads][Outputs]
}

// add adds the layer's result for x to the residual stream.
func (d *deltaNet) add(p *pass, x device.Buffer) {
	p.Linear(d.projected, x, d.in)
	p.Linear(d.rates, x, d.toRates)
	p.Recur(d.recalled, d.projected, d.rates, d.DeltaNet)
	p.stored(d.Layer, d.recalled)
	p.AddLinear(p.x, d.recalled, d.out)
}

// deltaNet loads layer i's, and gives it its place in the cache. fused says that its projections
// are saved as two matrices, in a device's order, and not as four.
func (l *loader) deltaNet(i int, at string, keys deltaKeys, fused bool) *deltaNet {
	s, heads, hidden := keys.shape(), keys.KeyHeads, l.config.HiddenSize
	d := &deltaNet{
		DeltaNet: device.DeltaNet{
			Layer: i, DeltaShape: s, Convolution: l.constants(l.convolution(at+"conv1d.weight", keys)),
			Decay: l.constants(l.decays(at+"A_log", keys.ValueHeads)), DecayBias: l.constants(l.values(at+"dt_bias", keys.ValueHeads)),
			// Unlike the model's other norms, this one is saved with no offset.
			Norm: l.constants(l.values(at+"norm.weight", s.ValueSize)), Epsilon: l.config.NormEpsilon,
		},
		projected: l.buffer("projected", heads*s.Inputs()), rates: l.buffer("rates", heads*s.Rates()), recalled: l.attended(heads * s.Outputs()),
	}
	in, rates := linearStyle{split: s.Split(s.Inputs())}, linearStyle{split: s.Split(s.Rates()), small: true}
	if fused {
		d.in = l.linear(in, hidden, part{at + "in_proj_qkvz", heads * s.Inputs()})
		d.toRates = l.linear(rates, hidden, part{at + "in_proj_ba", heads * s.Rates()})
	} else {
		in.order, rates.order = keys.byKeyHead(s.KeySize, s.KeySize, s.Outputs(), s.Outputs()), keys.byKeyHead(s.Values, s.Values)
		d.in = l.linear(in, hidden, part{at + "in_proj_qkv", heads * s.Channels()}, part{at + "in_proj_z", heads * s.Outputs()})
		d.toRates = l.linear(rates, hidden, part{at + "in_proj_b", keys.ValueHeads}, part{at + "in_proj_a", keys.ValueHeads})
	}
	d.out = l.linear(linearStyle{}, heads*s.Outputs(), part{at + "out_proj", hidden})
	l.recurrent, l.cost.KV.Layers = s, append(l.cost.KV.Layers, device.KVLayer{Heads: heads, State: s.State()})
	return d
}

// convolution reads weights that are saved as [queries, keys and values][taps].
func (l *loader) convolution(name string, keys deltaKeys) []float32 {
	s := keys.shape()
	saved := l.values(name, keys.KeyHeads*s.Channels(), 1, s.Taps)
	if saved == nil {
		return nil
	}
	byHead := device.Pick(saved, keys.byKeyHead(s.KeySize*s.Taps, s.KeySize*s.Taps, s.Outputs()*s.Taps))
	weights, size := make([]float32, len(saved)), s.Channels()*s.Taps
	for first := 0; first < len(saved); first += size {
		transpose(weights[first:][:size], byHead[first:][:size], s.Taps, 1)
	}
	return weights
}

// decays reads rates that are saved as the logarithms of their sizes.
func (l *loader) decays(name string, heads int) []float32 {
	rates := l.values(name, heads)
	for i, logarithm := range rates {
		rates[i] = -float32(math.Exp(float64(logarithm)))
	}
	return rates
}
