// Package variant writes models that have the tiny model's tokenizer, another architecture and seeded weights.
package variant

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"

	"github.com/baton-serving/baton/internal/model/tinymodel"
)

// Keys override those of the tiny model's config.json.
type Keys map[string]any

// Write fills dir, and returns the arguments after "serve" that serve it under the tiny model's name.
func Write(dir string, keys Keys) (args []string, err error) {
	if err := tinymodel.Use(func(tiny string) error { return os.CopyFS(dir, os.DirFS(tiny)) }); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "config.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var config Keys
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	maps.Copy(config, keys)
	if text, err = json.Marshal(config); err != nil {
		return nil, err
	}
	return []string{dir, "--load-format", "dummy", "--served-model-name", tinymodel.Name}, os.WriteFile(path, text, 0o600)
}
