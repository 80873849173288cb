package scriptedmodel

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

type tensor struct {
	shape  []int
	values []float32
}

func zeros(rows, columns int) tensor {
	return tensor{[]int{rows, columns}, make([]float32, rows*columns)}
}

func (t tensor) row(i int) []float32 { return t.values[i*t.shape[1]:][:t.shape[1]] }

// safetensors is the content of a file that holds tensors.
func safetensors(tensors map[string]tensor) []byte {
	var data []byte
	entries := object{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		start := len(data)
		for _, value := range tensors[name].values {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(value))
		}
		entries[name] = object{"dtype": "F32", "shape": tensors[name].shape, "data_offsets": []int{start, len(data)}}
	}
	header := encode(entries)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)
}
