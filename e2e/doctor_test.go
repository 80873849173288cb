package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// configOnly is a model's folder with nothing but a config.json.
func configOnly(t *testing.T, config string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestDoctorAndPlanDescribeAModelFromItsConfig(t *testing.T) {
	t.Parallel()
	const mixtral = `{"model_type": "mixtral", "vocab_size": 32000, "num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, `
	// A layer has 42 million weights of attention, and 8 experts of 3 x 4,096 x 2^22.
	huge := configOnly(t, mixtral+`"intermediate_size": 4194304}`)
	report := reply{chunks: []body{setup{}.runJSON(t, "doctor", "--model", huge, "--kv-cache-dtype", "fp8")}}
	const weights = 32*(41943040+8*4096+8*3*4096<<22) + 2*32000*4096
	if report.field("model", "weight_bytes") != 2.0*weights || report.field("model", "kv_bytes_per_token") != 65536.0 || report.field("model", "fits") == true {
		t.Errorf("got %v", report.field("model"))
	}

	// Eight ranks hold four copies of each of two heads.
	replicated := reply{chunks: []body{setup{}.runJSON(t, "doctor", "--model", configOnly(t, mixtral+`"intermediate_size": 14336, "num_key_value_heads": 2}`), "-tp", "8")}}
	if got := replicated.field("model", "kv_bytes_per_token"); got != 131072.0 {
		t.Errorf("a token takes %v bytes on eight ranks", got)
	}
	if _, stderr, err := (setup{}).run(t, "doctor", "--model", huge, "-tp=0"); err == nil || !strings.Contains(stderr, "must be 1, 2, 4 or 8") {
		t.Errorf("got %v and %s", err, stderr)
	}

	quantized := configOnly(t, mixtral+`"intermediate_size": 14336, "quantization_config": {"quant_method": "fp8"}}`)
	if text := (setup{}).mustRun(t, "doctor", "--model", quantized); !strings.Contains(text, "44 GiB in fp8") || !strings.Contains(text, "has no tokenizer") {
		t.Errorf("got %s", text)
	}
	setup{}.mustRun(t, "plan", quantized, "--gpu", "h100", "--kv-cache-dtype", "fp8", "--layouts", "1P1D", "--num-prompts", "20", "--request-rate", "1", "--goodput", "ttft:1000")

	refused := configOnly(t, mixtral+`"intermediate_size": 14336, "quantization_config": {"quant_method": "gptq"}}`)
	if stdout, _, err := (setup{}).run(t, "doctor", "--model", refused); err == nil || !strings.Contains(stdout, `quant_method "gptq" is not supported`) {
		t.Errorf("got %v and %s", err, stdout)
	}
}

func TestDoctorKnowsLatentKVAndRecurrentState(t *testing.T) {
	t.Parallel()
	latent, recurrent := latentModel(t).model, recurrentModel(t).model
	// A state is 4 blocks of 4 KiB, of which each of 4 ranks holds a half, since the model has 2 KV heads.
	for _, test := range []struct {
		model, ranks       string
		perToken, perState float64
	}{{latent, "1", 256, 0}, {latent, "4", 4 * 256, 0}, {recurrent, "1", 256, 16 << 10}, {recurrent, "4", 2 * 256, 32 << 10}} {
		report := reply{chunks: []body{setup{}.runJSON(t, "doctor", "--model", test.model, "-tp", test.ranks)}}
		state, _ := report.field("model", "state_bytes_per_sequence").(float64) // it is left out if there is none
		if report.field("model", "kv_bytes_per_token") != test.perToken || state != test.perState ||
			report.field("model", "longest_sequence_kv_bytes") != 2048*test.perToken+test.perState {
			t.Errorf("on %s ranks: %v", test.ranks, report.field("model"))
		}
	}
}

func TestTheTextModelInAWrapperServesTextAndRefusesImages(t *testing.T) {
	t.Parallel()
	dir := editedModel(t, "config.json", func(config string) string {
		return `{"architectures": ["Qwen3VLForConditionalGeneration"], "text_config": ` + strings.Replace(config, `"llama"`, `"qwen3_vl_text"`, 1) + `}`
	})
	worker := setup{model: dir}.worker(t, "--load-format", "dummy", "--language-model-only")
	worker.mustPost(chatOf("user", []body{{"type": "text", "text": "Hello"}}))
	image := chatOf("user", []body{{"type": "image_url", "image_url": body{"url": "data:image/png;base64,"}}})
	if err := worker.post(image).refuses(http.StatusBadRequest, "image_url"); err != nil {
		t.Error(err)
	}
}
