package worker

import (
	"encoding/json"
	"errors"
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
)

// samplingKeys are those of generation_config.json that give a request its defaults.
var samplingKeys = []string{
	"frequency_penalty", "max_new_tokens", "min_p", "presence_penalty", "repetition_penalty", "skip_special_tokens", "temperature", "top_k", "top_p",
}

// GenerationConfig chooses the defaults of requests. The zero value keeps the model's.
type GenerationConfig struct {
	// Source is "auto", "vllm", or a folder with a generation_config.json.
	Source    string
	Overrides JSONObject
}

func (g GenerationConfig) validate() error { return g.applyTo(map[string][]byte{}) }

// applyTo edits the generation_config.json among a model's files.
func (g GenerationConfig) applyTo(files map[string][]byte) (err error) {
	keys := JSONObject{}
	switch g.Source {
	case "", Auto:
		if len(g.Overrides) == 0 {
			return nil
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
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(g.Overrides)) {
		if !slices.Contains(samplingKeys, key) {
			return fmt.Errorf("--override-generation-config cannot set %.100q; it sets %s", key, strings.Join(samplingKeys, ", "))
		}
	}
	keys = keys.with(g.Overrides)
	if g.limitsOutput(keys) {
		return errors.New("max_new_tokens in --override-generation-config, or in the folder of --generation-config, would limit every request, and that is not supported")
	}
	files[generationFile], err = json.Marshal(keys)
	return err
}

// limitsOutput reports whether max_new_tokens is more than a default. As in vLLM, it is when the operator gave it.
func (g GenerationConfig) limitsOutput(keys JSONObject) bool {
	if slices.Contains([]string{"", Auto, neutralDefaults}, g.Source) {
		keys = g.Overrides
	}
	return keys.has("max_new_tokens")
}

func readObject(path string) (keys JSONObject, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = jsonfile.Decode(path, data, &keys)
	}
	return keys, err
}
