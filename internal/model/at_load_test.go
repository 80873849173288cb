package model_test

import (
	"math/rand/v2"
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

func TestInt8AndInt4LogitsAreCloseToTheUnquantizedOnes(t *testing.T) {
	dev := openCPU(t, 2)
	// With experts, a small error may change a choice, and so make a large one.
	for _, name := range []string{"llama-tied", "llama-untied", "qwen3-yarn", "opt-postnorm", "gpt2", "gemma3", "phi3"} {
		t.Run(name, func(t *testing.T) {
			tokens := readJSON[[]int32](t, tiny(name), "tokens.json")
			whole := load(t, tiny(name), dev, model.Options{DType: "float32"})
			want, fingerprints := allLogits(t, whole, tokens), map[[32]byte]bool{whole.Fingerprint(): true}
			for format, limit := range map[string]float64{model.Int8: 0.1, model.Int4: 0.4} {
				quantized := load(t, tiny(name), dev, model.Options{DType: "float32", Quantization: format})
				if off := relativeError(allLogits(t, quantized, tokens), want); !(off > 0 && off < limit) {
					t.Errorf("in %s the logits are off by %g of their size", format, off)
				}
				fingerprints[quantized.Fingerprint()] = true
			}
			if len(fingerprints) != 3 {
				t.Error("two of the three have one fingerprint")
			}
		})
	}
}

func TestInt8AndInt4BatchInvariance(t *testing.T) {
	for seed, name := range []string{"llama-untied", "opt-postnorm", "gpt2", "qwen3-moe", "gpt-oss", "gemma4-moe-wrapped", "deepseek-v3", "qwen3-next"} {
		t.Run(name, func(t *testing.T) {
			random, opts := rand.New(rand.NewPCG(uint64(seed), 0)), model.Options{Quantization: []string{model.Int4, model.Int8}[seed%2]}
			alone, m := load(t, tiny(name), openCPU(t, 1), opts), load(t, tiny(name), openCPU(t, 3), opts)
			kv, whole := scatteredSequences(t, m, random, 8<<(seed%5))
			var want [][]float32
			for _, s := range whole {
				want = append(want, allLogits(t, alone, s.Tokens))
			}
			checkInRandomSteps(t, m, kv, random, whole, want)
		})
	}
}

// GPT-2 saves its matrices transposed, and these take several reads.
func TestInt8HalvesTheWeightsAndTheRoomAskedFor(t *testing.T) {
	dir, dev := editedCopy(t, "gpt2", `{"n_embd": 384, "n_inner": 1536}`), openCPU(t, 1)
	var asked int64
	whole := load(t, dir, dev, model.Options{Dummy: true}).WeightBytes()
	quantized := load(t, dir, dev, model.Options{
		Dummy: true, Quantization: model.Int8, CheckRoom: func(bytes int64) error { asked = bytes; return nil },
	}).WeightBytes()
	if quantized > whole*53/100 || asked > quantized || asked < quantized*95/100 {
		t.Errorf("%d bytes became %d, and room was asked for %d", whole, quantized, asked)
	}
}

func TestInt4KeepsTheSensitiveMatricesInInt8(t *testing.T) {
	dir := editedCopy(t, "llama-untied", `{"num_hidden_layers": 17, "hidden_size": 128, "intermediate_size": 256, "vocab_size": 256,
		"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}`)
	const tables, qkv, rest, int8Block, int4Block = 2 * 256 * 128, 256 * 128, (128 + 3*256) * 128, 66, 36
	d, err := model.Describe(dir, model.Options{Quantization: model.Int4})
	check(t, err)
	if want := int64((tables+17*qkv+rest)*int8Block+16*rest*int4Block) / 64; d.WeightBytes() != want || d.Quantization != "int4" {
		t.Errorf("the weights take %d bytes in %s, want %d", d.WeightBytes(), d.Quantization, want)
	}
}

func TestInt4KeepsTheLatentProjectionsInInt8(t *testing.T) {
	dir := editedCopy(t, "deepseek-v3", `{"num_hidden_layers": 1, "first_k_dense_replace": 1, "hidden_size": 128, "intermediate_size": 256,
		"num_attention_heads": 2, "num_key_value_heads": 2, "q_lora_rank": 64, "kv_lora_rank": 48, "qk_rope_head_dim": 16, "qk_nope_head_dim": 48, "v_head_dim": 64}`)
	const qkv, expansion, rest, int8Block, int4Block = (64+48+16)*128 + 2*64*64, 2 * (48 + 64) * 48, (128 + 3*256) * 128, 66, 36
	d, err := model.Describe(dir, model.Options{Quantization: model.Int4})
	check(t, err)
	if want := int64(qkv*int8Block+rest*int4Block)/64 + 2*expansion; d.Layers.Bytes != want {
		t.Errorf("the layer takes %d bytes, want %d", d.Layers.Bytes, want)
	}
}

func TestAnUnknownQuantizationIsNamed(t *testing.T) {
	_, err := model.Load(tiny("gpt2"), openCPU(t, 1), model.Options{Quantization: "awq"})
	wantError(t, err, `"awq" is not one of none, int8, int4`)
}
