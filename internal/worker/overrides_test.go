package worker

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/model"
)

func loadWith(t *testing.T, name, overrides string) (*loaded, error) {
	t.Helper()
	l := &loaded{}
	return l, l.load(t.Context(), Config{
		Model:  ModelConfig{Name: "../model/testdata/" + name, Device: CPU, Threads: 1, Ranks: 1, Overrides: objectOf([]byte(overrides))},
		Engine: EngineConfig{MaxSequences: 1, MaxBatchTokens: 16, BlockSize: 16, Blocks: 64}, Log: slog.New(slog.DiscardHandler),
	})
}

func TestOverridesReachTheModelItsFingerprintAndTheProxy(t *testing.T) {
	const yarn = `{"rope_type": "yarn", "factor": 2, "original_max_position_embeddings": 160}`
	isScaled := func(c *model.Config, saved model.Rope) bool {
		return c.Rope.Scaling == "yarn" && c.Rope.Theta == saved.Theta
	}
	hasTheta := func(c *model.Config, _ model.Rope) bool { return c.Rope.Theta == 777 }
	for _, c := range []struct {
		name, overrides string
		holds           func(*model.Config, model.Rope) bool
	}{
		{"qwen3", `{"rope_parameters": ` + yarn + `}`, isScaled},
		{"qwen3", `{"rope_scaling": ` + yarn + `}`, isScaled},
		{"qwen3", `{"rope_theta": 777}`, hasTheta},
		{"qwen3-yarn", `{"rope_parameters": {"rope_type": "default", "rope_theta": 777}}`, hasTheta},
		{"qwen3-yarn", `{"rope_scaling": null}`, func(c *model.Config, saved model.Rope) bool {
			return c.Rope.Scaling == "" && c.Rope.Theta == saved.Theta
		}},
		{"qwen3-vl", `{"text_config": {"rope_parameters": ` + yarn + `}}`, isScaled},
	} {
		saved, err := loadWith(t, c.name, "{}")
		assert.NilError(t, err)
		edited, err := loadWith(t, c.name, c.overrides)
		assert.NilError(t, err, c.overrides)
		config := edited.model.Description().Config
		assert.Check(t, c.holds(config, saved.model.Description().Config.Rope), "%s gives %+v", c.overrides, config.Rope)
		assert.Check(t, edited.fingerprint != saved.fingerprint, c.overrides)
		assert.Check(t, !sameValue(edited.files[configFile], saved.files[configFile]), c.overrides)
	}
}

func TestAnOverrideThatWouldNotBeHonouredIsRefused(t *testing.T) {
	for _, c := range []struct{ name, overrides, want string }{
		{"qwen3", `{"max_positions": 9}`, "max_positions would have no effect"},
		{"qwen3", `{"rope_parameters": {"rope_type": "yarn", "factor": 2, "factr": 2}}`, "rope_parameters.factr would have no effect"},
		{"qwen3-vl", `{"max_position_embeddings": 9}`, "max_position_embeddings would have no effect"},
		{"qwen3", `{"rope_scaling": {"rope_type": "dynamic", "factor": 2}}`, `qwen3/config.json: rope scaling "dynamic" is not supported`},
		{"qwen3", `{"logit_scale": 2}`, "logit_scale is not supported"},
	} {
		_, err := loadWith(t, c.name, c.overrides)
		assert.Check(t, err != nil && strings.HasPrefix(err.Error(), "--hf-overrides: ") && strings.Contains(err.Error(), c.want), "%s: %v", c.overrides, err)
	}
}

func TestSamplingDefaultsFollowTheirFlags(t *testing.T) {
	const saved = `{"eos_token_id":[1,2],"max_new_tokens":7,"temperature":0.6,"top_k":20}`
	folder := t.TempDir()
	assert.NilError(t, os.WriteFile(filepath.Join(folder, generationFile), []byte(`{"top_p": 0.5}`), 0o600))
	limited := t.TempDir()
	assert.NilError(t, os.WriteFile(filepath.Join(limited, generationFile), []byte(`{"max_new_tokens": 5}`), 0o600))
	for _, c := range []struct {
		source, overrides, want string
		limit                   int
	}{
		{Auto, `{}`, saved, 0},
		{Auto, `{"top_k": 20}`, saved, 0},
		{Auto, `{"top_k": 1, "max_new_tokens": null}`, `{"eos_token_id":[1,2],"max_new_tokens":null,"temperature":0.6,"top_k":1}`, 0},
		{"vllm", `{"max_new_tokens": 3}`, `{"eos_token_id":[1,2],"max_new_tokens":3}`, 3},
		{folder, `{"top_k": 1}`, `{"top_k":1,"top_p":0.5}`, 0},
		{limited, `{}`, `{"max_new_tokens":5}`, 5},
		{Auto, `{"max_new_tokens": 0}`, "at least 1", 0},
		{Auto, `{"num_beams": 2}`, `cannot set "num_beams"`, 0},
		{"vlm", `{}`, "must be auto, vllm or a folder", 0},
	} {
		files := map[string][]byte{generationFile: []byte(saved)}
		limit, err := GenerationConfig{c.source, objectOf([]byte(c.overrides))}.applyTo(files)
		if err != nil {
			assert.ErrorContains(t, err, c.want)
		} else {
			assert.Equal(t, string(files[generationFile]), c.want)
		}
		assert.Equal(t, limit, c.limit)
	}
}
