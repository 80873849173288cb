package devicetest

import (
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/device"
)

// A deltaNet is a recurrent layer on the device, with the values of its weights.
type deltaNet struct {
	device.DeltaNet
	heads                               int
	convolution, decay, decayBias, norm []float64
}

// advance takes state, which is [heads][State], through one token, and returns that token's outputs.
func (d deltaNet) advance(state, inputs, rates []float64) (out []float64) {
	for head := range d.heads {
		own, ownInputs, ownRates := state[head*d.State():][:d.State()], inputs[head*d.Inputs():], rates[head*d.Rates():]
		convolved := d.convolve(head, own[d.KeySize*d.Outputs():], ownInputs[:d.Channels()])
		query := withLength(convolved[:d.KeySize], 1/math.Sqrt(float64(d.KeySize)))
		key := withLength(convolved[d.KeySize:][:d.KeySize], 1)
		for i := range d.Values {
			index, matrix := head*d.Values+i, own[i*d.KeySize*d.ValueSize:][:d.KeySize*d.ValueSize]
			decay := math.Exp(d.decay[index] * math.Log1p(math.Exp(ownRates[d.Values+i]+d.decayBias[index])))
			for j := range matrix {
				matrix[j] *= decay
			}
			surprise := slices.Clone(convolved[2*d.KeySize+i*d.ValueSize:][:d.ValueSize])
			addTo(surprise, recall(matrix, key), -1)
			for row, k := range key {
				addTo(matrix[row*d.ValueSize:][:d.ValueSize], surprise, k*sigmoid(ownRates[i]))
			}
			for j, x := range normRow(recall(matrix, query), d.norm, nil, false, float64(d.Epsilon)) {
				out = append(out, x*activate(device.SiLU, 0, ownInputs[d.Channels()+i*d.ValueSize+j]))
			}
		}
	}
	return out
}

// convolve also moves the token's channels into the tail.
func (d deltaNet) convolve(head int, tail, channels []float64) []float64 {
	window, sums := slices.Concat(tail, channels), make([]float64, len(channels))
	for i, x := range window {
		sums[i%len(sums)] += x * d.convolution[head*len(window)+i]
	}
	copy(tail, window[len(channels):])
	for i, sum := range sums {
		sums[i] = activate(device.SiLU, 0, sum)
	}
	return sums
}

func withLength(x []float64, length float64) []float64 {
	scaled := make([]float64, len(x))
	addTo(scaled, x, length/math.Sqrt(dot(x, x)+1e-6))
	return scaled
}

// recall is matrixᵀ key.
func recall(matrix, key []float64) []float64 {
	sum := make([]float64, len(matrix)/len(key))
	for row, k := range key {
		addTo(sum, matrix[row*len(sum):], k)
	}
	return sum
}
