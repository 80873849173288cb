package model_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

func TestBadQuantizedCheckpointsAreRefused(t *testing.T) {
	const gate, expert = "model.layers.0.mlp.gate_proj.weight", "model.layers.0.block_sparse_moe.experts.1.w2.weight"
	edited := func(name string, edit func(map[string]*savedTensor)) string {
		return editTensors(t, editedCopy(t, name, `{}`), edit)
	}
	withoutFile := editedCopy(t, "fp8-modelopt", `{}`)
	check(t, os.Remove(filepath.Join(withoutFile, "hf_quant_config.json")))

	dev := openCPU(t, 1)
	for want, dir := range map[string]string{
		"no tensor " + gate + "_scale":                          renamed(t, "fp8-modelopt", gate+"_scale", ""),
		"no tensor " + expert + "_scale_2":                      renamed(t, "nvfp4-modelopt", expert+"_scale_2", ""),
		"no tensor " + gate + "_global_scale":                   renamed(t, "fp4-compressed", gate+"_global_scale", ""),
		"no tensor model.layers.1.mlp.experts.down_proj_scales": renamed(t, "mxfp4-gpt-oss", "model.layers.1.mlp.experts.down_proj_scales", ""),
		`such as "` + gate + `_zero_point"`:                     renamed(t, "int4-compressed", gate+"_shape", gate+"_zero_point"),
		"has type F8_E4M3":                                      withoutFile,
		"weight_scale_inv has shape [1 2], but":                 editedCopy(t, "fp8-blocks", `{"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 32]}}`),
		gate + ": it holds NaN":                                 edited("fp8-modelopt", func(saved map[string]*savedTensor) { saved[gate].data[5] = 0xff }),
		gate + "_scale has a scale that is not finite":          edited("fp4-compressed", func(saved map[string]*savedTensor) { saved[gate+"_scale"].data[1] = 0x7f }),
		gate + "_global_scale cannot be 0":                      edited("fp4-compressed", func(saved map[string]*savedTensor) { clear(saved[gate+"_global_scale"].data) }),
		"must be quantized alike": edited("fp8-modelopt", func(saved map[string]*savedTensor) {
			saved[gate].DType, saved[gate].data = "BF16", make([]byte, 2*len(saved[gate].data))
		}),
	} {
		_, err := model.Load(dir, dev, model.Options{})
		wantError(t, err, want)
	}
}

func TestTheQuantizationOptionMustAgreeWithTheCheckpoint(t *testing.T) {
	for _, c := range []struct{ name, option, want, wantError string }{
		{"nvfp4-modelopt", "modelopt_fp4", "nvfp4", ""},
		{"fp4-compressed", "", "mxfp4+nvfp4", ""},
		{"llama-tied", "int8", "int8", ""},
		{"llama-tied", "fp8", "", "this one is not quantized"},
		{"fp8-blocks", "int8", "", "quantized with fp8"},
	} {
		d, err := model.Describe(tiny(c.name), model.Options{Quantization: c.option})
		if c.wantError != "" {
			wantError(t, err, c.wantError)
		} else if err != nil || d.Quantization != c.want {
			t.Errorf("%+v: got %+v and the error %v", c, d, err)
		}
	}
}

func TestTheJSONFilesAloneGiveTheCost(t *testing.T) {
	dev := openCPU(t, 1)
	for _, name := range tinyModels {
		described, err := model.Describe(tiny(name), model.Options{})
		check(t, err)
		loaded := load(t, tiny(name), dev, model.Options{}).Description()
		if described.Layers != loaded.Layers || described.Experts != loaded.Experts || described.WeightBytes() != loaded.WeightBytes() {
			t.Errorf("%s: described as %+v, but loaded as %+v", name, described.Cost, loaded.Cost)
		}
	}

	// Two layers of 5 experts, each with 3 x 64 x 32 weights of 4 bits and a 16-bit scale for every 32.
	d, err := model.Describe(tiny("mxfp4-gpt-oss"), model.Options{KVDType: "fp8"})
	check(t, err)
	if want := (model.Share{Weights: 61440, Bytes: 34560}); d.Experts != want || math.Abs(d.ExpertsInUse(2)-0.84) > 1e-9 {
		t.Errorf("the experts take %+v, want %+v, and two tokens use %g of them", d.Experts, want, d.ExpertsInUse(2))
	}
	// One layer has a window of 9. A token takes 2 heads of 8, for keys and for values.
	if got := d.KVBytes(100); got != (9+100)*32 {
		t.Errorf("100 tokens take %d bytes of KV", got)
	}
}

func TestFloat8KV(t *testing.T) {
	// In the second, rounding also changes the experts of some tokens.
	for name, tolerance := range map[string]float64{"fp8-modelopt": 0.15, "fp8-deepseek-v3": 0.35} {
		t.Run(name, func(t *testing.T) { checkFloat8KV(t, name, tolerance) })
	}
}

func checkFloat8KV(t *testing.T, name string, tolerance float64) {
	dev, tokens := openCPU(t, 1), readJSON[[]int32](t, tiny(name), "tokens.json")
	whole, small := load(t, tiny(name), dev, model.Options{}), load(t, tiny(name), dev, model.Options{KVDType: "fp8"})
	if a, b := newCache(t, whole, 1, 16).Layout(), newCache(t, small, 1, 16).Layout(); a.BlockBytes() != 2*b.BlockBytes() {
		t.Errorf("a block takes %d bytes, and %d in FP8", a.BlockBytes(), b.BlockBytes())
	}
	want, got := allLogits(t, whole, tokens), allLogits(t, small, tokens)
	if off := relativeError(got, want); !(off > 0 && off < tolerance) {
		t.Errorf("the logits are off by %g of their size", off)
	}

	unscaled := load(t, editTensors(t, editedCopy(t, name, `{}`), func(saved map[string]*savedTensor) {
		for tensor := range saved {
			if strings.HasSuffix(tensor, "k_scale") || strings.HasSuffix(tensor, "v_scale") {
				delete(saved, tensor)
			}
		}
	}), dev, model.Options{KVDType: "fp8"})
	if sameBits(allLogits(t, unscaled, tokens), got) || unscaled.Fingerprint() == small.Fingerprint() {
		t.Error("the checkpoint's KV scales make no difference")
	}
}

func TestAModelOptCheckpointWithOnlyKVScalesIsNotQuantized(t *testing.T) {
	dir := editedCopy(t, "llama-tied", `{}`)
	check(t, os.WriteFile(filepath.Join(dir, "hf_quant_config.json"), []byte(`{"quantization": {"quant_algo": null, "kv_cache_quant_algo": "FP8"}}`), 0o600))
	if got := load(t, dir, openCPU(t, 1), model.Options{}).Quantization(); got != model.Unquantized {
		t.Errorf("its quantization is %q", got)
	}
}
