package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
)

const (
	generationFile = "generation_config.json"
	// neutralDefaults is vLLM's word for sampling defaults that are not the model's.
	neutralDefaults = "vllm"
	eosKey          = "eos_token_id"
	lengthKey       = "max_new_tokens"
)

// samplingKeys are those of generation_config.json that give a request its defaults.
var samplingKeys = []string{
	"frequency_penalty", lengthKey, "min_p", "presence_penalty", "repetition_penalty", "skip_special_tokens", "temperature", "top_k", "top_p",
}

// GenerationConfig chooses the defaults of requests. The zero value keeps the model's.
type GenerationConfig struct {
	// Source is "auto", "vllm", or a folder with a generation_config.json.
	Source    string
	Overrides JSONObject
}

func (g GenerationConfig) validate() error {
	_, err := g.applyTo(map[string][]byte{})
	return err
}

// applyTo edits the generation_config.json among a model's files. It returns the
// limit on every request's output, or 0 for none.
func (g GenerationConfig) applyTo(files map[string][]byte) (maxNewTokens int, err error) {
	keys := JSONObject{}
	switch g.Source {
	case "", Auto:
		if len(g.Overrides) == 0 {
			return 0, nil
		}
		err = jsonfile.DecodeIfPresent(files, generationFile, &keys)
	case neutralDefaults:
		err = jsonfile.DecodeIfPresent(files, generationFile, &keys)
		maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return key != eosKey })
	default:
		if keys, err = readObject(filepath.Join(g.Source, generationFile)); err != nil {
			err = fmt.Errorf("--generation-config must be auto, vllm or a folder with a %s: %w", generationFile, err)
		}
	}
	if err != nil {
		return 0, err
	}
	for _, key := range slices.Sorted(maps.Keys(g.Overrides)) {
		if !slices.Contains(samplingKeys, key) {
			return 0, fmt.Errorf("--override-generation-config cannot set %.100q; it sets %s", key, strings.Join(samplingKeys, ", "))
		}
	}
	keys = keys.with(g.Overrides)
	files[generationFile] = keys.raw()
	// As in vLLM, the model's own max_new_tokens is only a default, and the operator's is a limit too.
	if slices.Contains([]string{"", Auto, neutralDefaults}, g.Source) {
		keys = g.Overrides
	}
	if keys.has(lengthKey) && (json.Unmarshal(keys[lengthKey], &maxNewTokens) != nil || maxNewTokens < 1) {
		return 0, fmt.Errorf("%s must be a whole number of at least 1, got %.40s", lengthKey, keys[lengthKey])
	}
	return maxNewTokens, nil
}

func readObject(path string) (keys JSONObject, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = jsonfile.Decode(path, data, &keys)
	}
	return keys, err
}
