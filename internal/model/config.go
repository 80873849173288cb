package model

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/jsonfile"
)

// Config is a config.json with its defaults filled in and each family's spellings
// made one. It has what families share; what one has alone is in its own type.
//
// The fields that are not zero go into the fingerprint, so a new field whose zero
// means "as before" changes no existing fingerprint.
type Config struct {
	// Architecture is transformers' class name, such as "LlamaForCausalLM".
	Architecture string `json:",omitzero"`
	VocabSize    int    `json:",omitzero"`
	// MaxPositions is the longest sequence that the model supports.
	MaxPositions int `json:",omitzero"`
	Layers       int `json:",omitzero"`

	HiddenSize int `json:",omitzero"`
	// EmbeddingSize differs from HiddenSize only where embeddings are projected.
	EmbeddingSize int `json:",omitzero"`
	// TiedHead says that the embedding table also gives the logits.
	TiedHead bool `json:",omitzero"`

	AttentionConfig
	MLPConfig
	NormEpsilon float32 `json:",omitzero"`

	// Windows is nil, or has for each layer the positions that a token sees, or 0 for all.
	Windows []int `json:",omitzero"`
	// Experts is zero for a dense model.
	Experts ExpertsConfig `json:",omitzero"`

	family family
	// wrapped says that the model is the text part of one that also takes images or sound.
	wrapped bool
	// kimiNames says that the wrapper names its tensors as Kimi K2.5 does.
	kimiNames    bool
	quantization quantization
	// savedAs is the type that the file claims for the weights, or zero.
	savedAs device.DType
}

// DefaultLength is the longest sequence that a worker serves unless it is told otherwise. As in
// vLLM, "longrope" stays within its short factors, since the long ones worsen short sequences.
func (c *Config) DefaultLength() int {
	if c.Rope.Scaling == "longrope" {
		return min(int(c.Rope.OriginalPositions), c.MaxPositions)
	}
	return c.MaxPositions
}

// A family is the architectures that share a network. Its exported fields go into the fingerprint.
type family interface {
	// build asks the loader for each weight, in an order on which the fingerprint depends.
	build(l *loader) network
}

// An architecture is one of transformers' classes.
type architecture struct {
	// modelType is config.json's model_type.
	modelType string
	parse     func(file configFile) (*Config, error)
}

var architectures = map[string]architecture{
	"DeepseekV3ForCausalLM": {"deepseek_v3", parseDeepSeekV3},
	"Gemma2ForCausalLM":     {"gemma2", parseGemma2},
	"Gemma3ForCausalLM":     {"gemma3_text", parseGemma3},
	"Gemma4ForCausalLM":     {"gemma4_text", parseGemma4},
	"Glm4MoeForCausalLM":    {"glm4_moe", parseGLM4MoE},
	"GPT2LMHeadModel":       {"gpt2", parseGPT2},
	"GptOssForCausalLM":     {"gpt_oss", parseGPTOSS},
	"GraniteForCausalLM":    {"granite", parseGranite},
	"GraniteMoeForCausalLM": {"granitemoe", parseGraniteMoE},
	"LlamaForCausalLM":      {"llama", parseLlama},
	"MiniMaxM2ForCausalLM":  {"minimax_m2", parseMiniMaxM2},
	"Ministral3ForCausalLM": {"ministral3", parseMinistral3},
	"MistralForCausalLM":    {"mistral", parseMistral},
	"MixtralForCausalLM":    {"mixtral", parseMixtral},
	"OPTForCausalLM":        {"opt", parseOPT},
	"Phi3ForCausalLM":       {"phi3", parsePhi3},
	"Qwen2ForCausalLM":      {"qwen2", parseQwen2},
	"Qwen3ForCausalLM":      {"qwen3", parseQwen3},
	"Qwen3MoeForCausalLM":   {"qwen3_moe", parseQwen3MoE},
	"Qwen3NextForCausalLM":  {"qwen3_next", parseQwen3Next},
	"Qwen3_5ForCausalLM":    {"qwen3_5_text", parseQwen35},
	"Qwen3_5MoeForCausalLM": {"qwen3_5_moe_text", parseQwen35MoE},
	"SmolLM3ForCausalLM":    {"smollm3", parseSmolLM3},

	"Gemma3ForConditionalGeneration":     {"gemma3", textOf(architecture{"gemma3_text", parseGemma3})},
	"Gemma4ForConditionalGeneration":     {"gemma4", textOf(architecture{"gemma4_text", parseGemma4})},
	"KimiK25ForConditionalGeneration":    {"kimi_k25", parseKimiK25},
	"Kimi_K25ForConditionalGeneration":   {"kimi_k25", parseKimiK25},
	"Mistral3ForConditionalGeneration":   {"mistral3", textOf(architecture{"mistral", parseMistral}, architecture{"ministral3", parseMinistral3})},
	"Qwen3VLForConditionalGeneration":    {"qwen3_vl", textOf(architecture{"qwen3_vl_text", parseQwen3VL})},
	"Qwen3VLMoeForConditionalGeneration": {"qwen3_vl_moe", textOf(architecture{"qwen3_vl_moe_text", parseQwen3VLMoE})},
	"Qwen3_5ForConditionalGeneration":    {"qwen3_5", textOf(architecture{"qwen3_5_text", parseQwen35})},
	"Qwen3_5MoeForConditionalGeneration": {"qwen3_5_moe", textOf(architecture{"qwen3_5_moe_text", parseQwen35MoE})},
}

// ReadConfig parses dir/config.json, and hf_quant_config.json if there is one. A
// feature that would change the model's output and is not implemented is refused by name.
func ReadConfig(dir string) (*Config, error) {
	data, err := os.ReadFile(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, err
	}
	modelOpt, err := os.ReadFile(filepath.Join(dir, modelOptFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := parseConfig(data)
	if err == nil {
		config.quantization, err = parseQuantization(data, modelOpt)
	}
	if err != nil {
		return nil, fmt.Errorf("%s%c%w", filepath.Clean(dir), filepath.Separator, err)
	}
	return config, nil
}

// configFile is the text of a config.json. Its errors, and those of the
// functions that parse it, start with the file's name.
type configFile []byte

func (f configFile) decode(targets ...any) error {
	for _, target := range targets {
		if err := jsonfile.Decode("config.json", f, target); err != nil {
			return err
		}
	}
	return nil
}

func configError(format string, args ...any) error {
	return fmt.Errorf("config.json: "+format, args...)
}

// maxLayers keeps a wrong config from costing much time before it is refused.
const maxLayers = 1024

func parseConfig(file configFile) (*Config, error) {
	var common struct {
		Architectures []string `json:"architectures"`
		ModelType     string   `json:"model_type"`
		DType         string   `json:"dtype"`
		TorchDType    string   `json:"torch_dtype"` // before transformers 5
	}
	if err := file.decode(&common); err != nil {
		return nil, err
	}
	name, err := findArchitecture(common.Architectures, common.ModelType)
	if err != nil {
		return nil, err
	}
	if err := file.refuseCommonKeys(architectures[name].modelType); err != nil {
		return nil, err
	}
	config, err := architectures[name].parse(file)
	if err != nil {
		return nil, err
	}
	if config.Layers > maxLayers {
		return nil, configError("a model may have up to %d layers, not %d", maxLayers, config.Layers)
	}
	if config.NormEpsilon < 0 {
		return nil, configError("the norm's epsilon cannot be negative (%g)", config.NormEpsilon)
	}
	config.Architecture = name
	config.savedAs = cmp.Or(dtypeNames[cmp.Or(common.DType, common.TorchDType)], config.savedAs)
	return config, nil
}

// findArchitecture goes by class name, and by model type only where no class is
// named: a classifier shares its model type with a language model.
func findArchitecture(classes []string, modelType string) (string, error) {
	names := slices.Sorted(maps.Keys(architectures))
	for _, name := range names {
		if slices.Contains(classes, name) || len(classes) == 0 && modelType == architectures[name].modelType {
			return name, nil
		}
	}
	supported := strings.Join(names, ", ")
	if len(classes) == 0 {
		return "", configError("model_type %q is not supported (supported: %s)", modelType, supported)
	}
	if reason, known := refusedArchitectures[classes[0]]; known {
		return "", configError("architecture %q is not supported: %s", classes[0], reason)
	}
	return "", configError("architecture %q is not supported (supported: %s)", classes[0], supported)
}

// checkSizes refuses sizes that are missing, or so large that their products
// could overflow. It is given each size under its key.
func checkSizes(sizes map[string]int) error {
	const limit = 1 << 24
	for _, key := range slices.Sorted(maps.Keys(sizes)) {
		if size := sizes[key]; size < 1 || size > limit {
			return configError("%s must be between 1 and %d, not %d", key, limit, size)
		}
	}
	return nil
}

func checkMultiple(key string, value int, ofKey string, of int) error {
	if value%of != 0 {
		return configError("%s (%d) must be a multiple of %s (%d)", key, value, ofKey, of)
	}
	return nil
}

var activations = map[string]device.Activation{
	"relu":              device.ReLU,
	"silu":              device.SiLU,
	"swish":             device.SiLU,
	"gelu_new":          device.GELUTanh,
	"gelu_fast":         device.GELUTanh,
	"gelu_pytorch_tanh": device.GELUTanh,
}

func parseActivation(key, name string) (device.Activation, error) {
	activation, ok := activations[name]
	if !ok {
		supported := strings.Join(slices.Sorted(maps.Keys(activations)), ", ")
		return 0, configError("%s %q is not supported (supported: %s)", key, name, supported)
	}
	return activation, nil
}
