package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// modelOptFormat is how NVIDIA's ModelOpt describes the weights of a checkpoint, or of one layer.
type modelOptFormat struct {
	Algorithm string `json:"quant_algo"`
	GroupSize int    `json:"group_size"`
}

// mixedPrecision is the algorithm of a checkpoint that names one for each layer.
const mixedPrecision = "MIXED_PRECISION"

func (f modelOptFormat) scheme() (*scheme, error) {
	switch strings.ToUpper(f.Algorithm) {
	case "FP8":
		return fp8Scheme(0, 0), nil
	case "FP8_PER_CHANNEL_PER_TOKEN":
		return fp8Scheme(1, 0), nil
	case "FP8_PB_WO":
		return fp8Scheme(128, 128), nil
	case "NVFP4", "W4A16_NVFP4":
		s := nvfp4Scheme("", "_scale_2", false)
		if cmp.Or(f.GroupSize, s.group) != s.group {
			return nil, fmt.Errorf("NVFP4 with group_size %d is not supported", f.GroupSize)
		}
		return s, nil
	}
	return nil, fmt.Errorf("quant_algo %.100q is not supported (supported: FP8, FP8_PER_CHANNEL_PER_TOKEN, FP8_PB_WO, NVFP4, W4A16_NVFP4, or a mix of these)", f.Algorithm)
}

// mixedSchemes returns a scheme for each format that some layer has.
func mixedSchemes(layers map[string]modelOptFormat) (schemes []*scheme, err error) {
	if len(layers) == 0 {
		return nil, errors.New("quant_algo " + mixedPrecision + " lists no quantized_layers")
	}
	known := map[modelOptFormat]*scheme{}
	for _, name := range slices.Sorted(maps.Keys(layers)) {
		format := layers[name]
		if known[format] == nil {
			s, err := format.scheme()
			if err != nil {
				return nil, fmt.Errorf("%.100q: %w", name, err)
			}
			s.listed, known[format], schemes = map[string]bool{}, s, append(schemes, s)
		}
		known[format].listed[listedName(name)] = true
	}
	return schemes, nil
}
