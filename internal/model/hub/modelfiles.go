package hub

import (
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/model/checkpoint"
)

const (
	configFile = "config.json"
	// quantizationFile completes the config of some models, so it is fetched next.
	quantizationFile = "hf_quant_config.json"
	tokenizerFile    = "tokenizer.json"
	vocabFile        = "vocab.json"
	mergesFile       = "merges.txt"
	tiktokenFile     = "tiktoken.model"
)

// optionalFiles are fetched if the model has them.
var optionalFiles = []string{
	quantizationFile, "generation_config.json", tokenizerFile, "tokenizer_config.json",
	"chat_template.jinja", "chat_template.json", "additional_chat_templates/default.jinja", "additional_chat_templates/tool_use.jinja",
	vocabFile, mergesFile, tiktokenFile, "special_tokens_map.json", "added_tokens.json",
}

// weightFiles is in the order in which package checkpoint looks; one is fetched.
var weightFiles = []string{
	"model.safetensors", "model.safetensors.index.json",
	"pytorch_model.bin", "pytorch_model.bin.index.json",
}

// cachedWeightFile returns the first of weightFiles that is here.
func (s snapshot) cachedWeightFile() (string, bool) {
	if i := slices.IndexFunc(weightFiles, s.has); i >= 0 {
		return weightFiles[i], true
	}
	return "", false
}

// shards returns the files that weightFile lists, if it is an index.
func (s snapshot) shards(weightFile string) ([]string, error) {
	if !strings.HasSuffix(weightFile, ".index.json") {
		return nil, nil
	}
	return checkpoint.ShardNames(s.path(weightFile))
}

func (s snapshot) hasWeights() bool {
	file, ok := s.cachedWeightFile()
	if !ok {
		return false
	}
	shards, err := s.shards(file)
	return err == nil && all(shards, s.has)
}

func (s snapshot) hasVocabulary() bool {
	return s.has(tokenizerFile) || s.has(tiktokenFile) || s.has(vocabFile) && s.has(mergesFile)
}

// usable reports whether the snapshot can be served if the hub cannot be asked.
func (s snapshot) usable(skipWeights bool) bool {
	tokenizerSettled := s.hasVocabulary() || all([]string{tokenizerFile, vocabFile, mergesFile}, s.settled)
	return s.has(configFile) && tokenizerSettled && (skipWeights || s.hasWeights())
}

// unsettled returns the optional files that would change the model's answers, and
// that are neither here nor known to be absent.
func (s snapshot) unsettled() []string {
	return slices.DeleteFunc(slices.Clone(optionalFiles), func(file string) bool {
		return s.settled(file) || s.hasVocabulary() && (file == vocabFile || file == mergesFile || file == tiktokenFile)
	})
}

func all(files []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(files, func(file string) bool { return !holds(file) })
}
