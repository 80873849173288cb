package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/jsonfile"
)

// modelOptFile is where NVIDIA's ModelOpt describes a checkpoint, if config.json does not.
const modelOptFile = "hf_quant_config.json"

// quantization is how a checkpoint says that it is quantized. The zero value means that it is not.
type quantization struct {
	method  string
	schemes []*scheme
}

// quantizationMethods has vLLM's names for each method.
var quantizationMethods = map[string]string{
	"fp8": "fp8", "mxfp4": "mxfp4", "compressed-tensors": "compressed-tensors", "modelopt": "modelopt", "modelopt_fp4": "modelopt",
}

func (q quantization) name() string {
	var names []string
	for _, s := range q.schemes {
		names = append(names, s.name)
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), "+"), Unquantized)
}

// allow refuses a user's choice that the checkpoint contradicts.
func (q quantization) allow(choice string) error {
	switch {
	case choice == "" || choice == Unquantized || quantizationMethods[choice] == q.method:
		return nil
	case q.method == "":
		return fmt.Errorf("quantization %q is read from a checkpoint, and this one is not quantized; only int8 and int4 are made at load", choice)
	}
	return fmt.Errorf("quantization %q was asked for, but the checkpoint is quantized with %s; leave the option out", choice, q.method)
}

// quantizationKeys are those of every method. Keys about activations are not read, since
// activations are not quantized here.
type quantizationKeys struct {
	Method string `json:"quant_method"`
	// Methods differ in their name for the layers that are not quantized.
	NotConverted []string `json:"modules_to_not_convert"`
	IgnoredLayer []string `json:"ignored_layers"`
	Ignore       []string `json:"ignore"`
	Excluded     []string `json:"exclude_modules"`

	// fp8
	Block  []int  `json:"weight_block_size"`
	Layout string `json:"fmt"`

	// modelopt
	modelOptFormat
	KVAlgorithm string `json:"kv_cache_quant_algo"`
	// Layers has the algorithm of each layer, if Algorithm is [mixedPrecision].
	Layers map[string]modelOptFormat `json:"quantized_layers"`
	// Inner holds the keys in hf_quant_config.json.
	Inner *quantizationKeys `json:"quantization"`

	// compressed-tensors
	Format     string                       `json:"format"`
	Groups     map[string]quantizationGroup `json:"config_groups"`
	Transforms map[string]any               `json:"transform_config"`
	Sparsity   struct {
		Format string `json:"format"`
	} `json:"sparsity_config"`
}

// quantizationGroup is some layers of a compressed-tensors checkpoint.
type quantizationGroup struct {
	Targets []string `json:"targets"`
	Weights *struct {
		Bits      int    `json:"num_bits"`
		Type      string `json:"type"`
		Symmetric *bool  `json:"symmetric"`
		Strategy  string `json:"strategy"`
		GroupSize int    `json:"group_size"`
		Block     []int  `json:"block_structure"`
		Order     any    `json:"actorder"`
	} `json:"weights"`
}

// parseQuantization reads config.json, and else modelOpt, which may be nil. Its errors start with the file's name.
func parseQuantization(file configFile, modelOpt []byte) (quantization, error) {
	type holder struct {
		Quantization json.RawMessage `json:"quantization_config"`
		Compression  json.RawMessage `json:"compression_config"`
	}
	var config struct {
		holder
		Text holder `json:"text_config"`
	}
	if err := file.decode(&config); err != nil {
		return quantization{}, err
	}
	name, text := modelOptFile, modelOpt
	for _, found := range []json.RawMessage{config.Text.Quantization, config.Compression, config.Quantization} {
		if len(bytes.Trim(found, "{} \t\r\n")) > 0 && string(found) != "null" {
			name, text = "config.json: quantization_config", found
		}
	}
	if text == nil {
		return quantization{}, nil
	}
	keys := &quantizationKeys{}
	if err := jsonfile.Decode(name, text, keys); err != nil {
		return quantization{}, err
	}
	// ModelOpt names no algorithm for a checkpoint that has only the scales of its KV.
	own := cmp.Or(keys.Inner, keys)
	if own.Algorithm == "" && own.KVAlgorithm != "" && len(own.Groups) == 0 {
		return quantization{}, nil
	}
	q, err := own.parse()
	if err != nil {
		return q, fmt.Errorf("%s: %w", name, err)
	}
	return q, nil
}

func (keys *quantizationKeys) parse() (q quantization, err error) {
	q.method = quantizationMethods[keys.Method]
	if keys.Algorithm != "" && (keys.Method == "" || q.method != "") {
		q.method = "modelopt"
	}
	var only *scheme
	targets, ignored := "Linear", slices.Concat(keys.NotConverted, keys.IgnoredLayer, keys.Ignore, keys.Excluded)
	switch q.method {
	case "fp8":
		only, err = keys.fp8Scheme()
		ignored = append(ignored, headName)
	case "mxfp4":
		only, targets = mxfp4Scheme("_blocks", "_scales"), "experts"
		only.wholeGroups = only.group
	case "modelopt":
		if strings.EqualFold(keys.Algorithm, mixedPrecision) {
			q.schemes, err = mixedSchemes(keys.Layers)
		} else {
			only, err = keys.scheme()
		}
	case "compressed-tensors":
		q.schemes, err = keys.compressedSchemes()
	default:
		err = fmt.Errorf("quant_method %.100q is not supported (supported: compressed-tensors, fp8, modelopt, mxfp4)", keys.Method)
	}
	if err != nil {
		return q, err
	}
	if only != nil {
		q.schemes = []*scheme{only}
		only.targets, _ = layerPatterns(targets)
	}
	patterns, err := layerPatterns(ignored...)
	for _, s := range q.schemes {
		s.ignored = patterns
	}
	return q, err
}

func (keys *quantizationKeys) fp8Scheme() (*scheme, error) {
	if !slices.Contains([]string{"", "e4m3", "float8_e4m3fn"}, keys.Layout) {
		return nil, fmt.Errorf("fmt %.100q is not supported (supported: e4m3)", keys.Layout)
	}
	if keys.Block == nil {
		return fp8Scheme(0, 0), nil
	}
	return fp8Blocks("weight_block_size", keys.Block)
}

func fp8Blocks(key string, block []int) (*scheme, error) {
	if len(block) != 2 || block[0] < 1 || block[0] > maxGroup {
		return nil, fmt.Errorf("%s must be two sizes from 1 to %d", key, maxGroup)
	}
	return fp8Scheme(block[0], block[1]), checkGroup(key, block[1])
}

const maxGroup = 1 << 16

func checkGroup(key string, columns int) error {
	if columns < 1 || columns > maxGroup || columns%device.MinGroup != 0 {
		return fmt.Errorf("%s must give groups of a multiple of %d columns, up to %d, not %d", key, device.MinGroup, maxGroup, columns)
	}
	return nil
}

func (keys *quantizationKeys) compressedSchemes() (schemes []*scheme, err error) {
	formats := []string{"float-quantized", "naive-quantized", "pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mixed-precision"}
	switch {
	case len(keys.Transforms) > 0:
		return nil, errors.New("transform_config is not supported")
	case cmp.Or(keys.Sparsity.Format, "dense") != "dense":
		return nil, fmt.Errorf("sparsity_config's format %.100q is not supported", keys.Sparsity.Format)
	case len(keys.Groups) > 0 && !slices.Contains(formats, keys.Format):
		return nil, fmt.Errorf("format %.100q is not supported (supported: %s)", keys.Format, strings.Join(formats, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(keys.Groups)) {
		group := keys.Groups[name]
		if group.Weights == nil {
			continue
		}
		s, err := group.scheme()
		if err == nil {
			s.targets, err = layerPatterns(group.Targets...)
		}
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", name, err)
		}
		schemes = append(schemes, s)
	}
	return schemes, nil
}

func (g quantizationGroup) scheme() (*scheme, error) {
	w := g.Weights
	if w.Symmetric != nil && !*w.Symmetric {
		return nil, errors.New("weights that are not symmetric are not supported")
	}
	if w.Order == true || w.Order == "group" || w.Order == "dynamic" {
		return nil, fmt.Errorf("actorder %v is not supported", w.Order)
	}
	kind := fmt.Sprintf("%s%d by %s", w.Type, w.Bits, w.Strategy)
	switch {
	case kind == "float8 by tensor":
		return fp8Scheme(0, 0), nil
	case kind == "float8 by channel":
		return fp8Scheme(1, 0), nil
	case kind == "float8 by block":
		return fp8Blocks("block_structure", w.Block)
	case kind == "int4 by channel":
		return int4Scheme(0), nil
	case kind == "int4 by group":
		return int4Scheme(w.GroupSize), checkGroup("group_size", w.GroupSize)
	case kind == "float4 by tensor_group" && w.GroupSize == 16:
		return nvfp4Scheme(packedSuffix, "_global_scale", true), nil
	case kind == "float4 by group" && w.GroupSize == 32:
		return mxfp4Scheme(packedSuffix, "_scale"), nil
	}
	return nil, fmt.Errorf("weights in %.100q with group_size %d are not supported (supported: FP8, NVFP4, MXFP4 and 4-bit integers)", kind, w.GroupSize)
}
