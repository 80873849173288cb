package model

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// textOf returns the parser for a model that also takes images or sound, of which
// Baton serves the text model. That is one of inner, and by default the first.
func textOf(inner ...architecture) func(configFile) (*Config, error) {
	return func(file configFile) (*Config, error) {
		var wrapper struct {
			Text json.RawMessage `json:"text_config"`
			Tied bool            `json:"tie_word_embeddings"`
		}
		if err := file.decode(&wrapper); err != nil {
			return nil, err
		}
		if !bytes.HasPrefix(wrapper.Text, []byte("{")) {
			return nil, configError("text_config is missing")
		}
		text := configFile(wrapper.Text)
		keys := struct {
			ModelType string `json:"model_type"`
			DType     string `json:"dtype"`
		}{ModelType: inner[0].modelType}
		if err := text.decode(&keys); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(inner, func(a architecture) bool { return a.modelType == keys.ModelType })
		if i < 0 {
			return nil, configError("text_config's model_type %q is not supported in this architecture", keys.ModelType)
		}
		if err := text.refuseCommonKeys(keys.ModelType); err != nil {
			return nil, err
		}
		c, err := inner[i].parse(text)
		if err != nil {
			return nil, err
		}
		// Releases differ in where they say this. A saved head that differs is used anyway.
		c.TiedHead = c.TiedHead || wrapper.Tied
		c.wrapped, c.savedAs = true, dtypeNames[keys.DType]
		return c, nil
	}
}

// spellings returns the names that a tensor may be saved under, given that in a text
// model with a head. The first is that of a current checkpoint.
func (c *Config) spellings(name string) []string {
	inWrapper := strings.Replace(name, "model.", "model.language_model.", 1)
	if !c.wrapped {
		// A model that was saved without its head lacks the first part of each name.
		// One that was taken out of a wrapper may have kept the names that it had there.
		return []string{name, strings.TrimPrefix(strings.TrimPrefix(name, "model."), "transformer."), inWrapper}
	}
	if c.kimiNames {
		// The second is in NVIDIA's first NVFP4 release, and the third is what transformers saves.
		released := "language_model." + name
		return []string{released, strings.Replace(released, ".model.", ".", 1), strings.Replace(released, ".layers.", ".blocks.", 1), inWrapper}
	}
	return []string{inWrapper, "language_model." + name}
}

// otherModality matches the tensors of a wrapper that are no part of its text model.
var otherModality = regexp.MustCompile(`^(model\.)?(visual|vision_tower|audio_tower|multi_modal_projector|mm_projector|embed_vision|embed_audio)\.`)
