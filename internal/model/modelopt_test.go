package model_test

import (
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

func TestModelOptMayNameAFormatForEachLayer(t *testing.T) {
	const mixed = `{"quantization_config": {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "quantized_layers": {
		"model.layers.0.self_attn.o_proj": {"quant_algo": "FP8"},
		"model.layers.0.block_sparse_moe.experts": {"quant_algo": "W4A16_NVFP4", "group_size": 16},
		"model.layers.1.block_sparse_moe.experts.3.w1": {"quant_algo": "NVFP4"}}}}`
	dev, tokens := openCPU(t, 1), []int32{3, 1, 4, 1, 5}
	for _, name := range []string{"fp8-modelopt", "nvfp4-modelopt"} {
		want := allLogits(t, load(t, tiny(name), dev, model.Options{}), tokens)
		if !sameBits(allLogits(t, load(t, editedCopy(t, name, mixed), dev, model.Options{}), tokens), want) {
			t.Errorf("%s: the logits differ", name)
		}
	}

	uniform, err := model.Describe(tiny("nvfp4-modelopt"), model.Options{})
	check(t, err)
	got, err := model.Describe(editedCopy(t, "nvfp4-modelopt", mixed), model.Options{})
	check(t, err)
	if got.Quantization != "fp8+nvfp4" || got.Experts != uniform.Experts || got.Layers.Bytes == uniform.Layers.Bytes {
		t.Errorf("got %s with experts of %+v and layers of %+v; with NVFP4 alone they are %+v and %+v", got.Quantization, got.Experts, got.Layers, uniform.Experts, uniform.Layers)
	}
}
