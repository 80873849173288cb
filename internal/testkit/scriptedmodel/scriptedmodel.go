// Package scriptedmodel writes a Llama checkpoint that thinks, calls a tool and
// uses its result, for tests that can neither download a model nor wait for one.
// Its weights are computed, and workers load it like any other folder.
//
// The chat template picks one of a few scripts, by the tools and by the results
// that it is given:
//
//   - With a tool named "weather" and no result yet, the model says [Preamble] and
//     calls the tool for Oslo. Its reasoning holds [Decoy], a call for Lima.
//   - If the result of that call has the word "sleet", it says [Answer].
//   - Otherwise it says [Guess].
//
// Where a grammar forbids prose, the last two give {"city": "Oslo", "sky": …} with
// "sleet" or "unknown": as a call of a tool named "final_result" or "Forecast" if
// there is one, and else as it is. Under any other grammar the model closes each
// value as soon as it may. At temperature 1, it leaves its script less than once in a
// billion tokens.
package scriptedmodel

import (
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
)

//go:embed chat_template.jinja
var chatTemplate []byte

type object = map[string]any

// Write makes dir a folder that holds the model.
func Write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	scripts := allScripts()
	tokens := newVocabulary(scripts)
	for name, content := range map[string][]byte{
		"config.json":           encode(config(tokens)),
		"model.safetensors":     safetensors(weights(scripts, tokens)),
		"tokenizer.json":        encode(tokens.tokenizer()),
		"tokenizer_config.json": encode(object{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": endOfTurn}),
		"chat_template.jinja":   chatTemplate,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func encode(value object) []byte {
	data, _ := json.Marshal(value) // it holds only strings, numbers and collections of them
	return data
}
