package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

// gpt2Spec builds the spec for a folder without tokenizer.json. Its pipeline is
// written nowhere but in the tokenizer's class, so only GPT-2's and Qwen's are accepted.
func gpt2Spec(files map[string][]byte, config *tokenconfig.Config) (*spec, error) {
	vocab, hasVocab := files[vocabFile]
	merges, hasMerges := files[mergesFile]
	_, hasConfig := files[tokenconfig.File]
	switch {
	case config.Class == tokenconfig.KimiClass:
		return nil, fmt.Errorf("the tokenizer has neither %s nor %s", specFile, tiktokenFile)
	case !hasVocab && !hasMerges && (!hasConfig || config.Class == ""):
		return nil, ErrNoFiles
	case config.Class != "" && config.Class != tokenconfig.GPT2Class && config.Class != tokenconfig.QwenClass:
		return nil, fmt.Errorf("%w without %s; transformers' save_pretrained writes that file",
			unsupported("tokenizer class", config.Class), specFile)
	case !hasVocab:
		return nil, fmt.Errorf("the tokenizer has neither %s nor %s", specFile, vocabFile)
	case !hasMerges:
		return nil, fmt.Errorf("the tokenizer has %s but no %s", vocabFile, mergesFile)
	}

	s := classPipeline(config)
	if err := jsonfile.Decode(vocabFile, vocab, &s.Model.Vocab); err != nil {
		return nil, err
	}
	var err error
	lines := strings.FieldsFunc(string(jsonfile.UTF8(merges)), isLineEnd)
	if s.Model.Merges, err = parseMerges(lines); err != nil {
		return nil, fmt.Errorf("%s: %w", mergesFile, err)
	}
	s.PostProcessor, err = configuredFrame(config)
	return s, err
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }

// qwenWords is the pattern by which Qwen cuts text into words.
const qwenWords = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

func classPipeline(config *tokenconfig.Config) *spec {
	prefixSpace := cmp.Or(config.AddPrefixSpace, new(false))
	s := &spec{PreTokenizer: &component{Type: "ByteLevel", AddPrefixSpace: prefixSpace}, Decoder: &component{Type: "ByteLevel"}}
	if config.Class == tokenconfig.QwenClass {
		s.Normalizer, s.PreTokenizer = &component{Type: "NFC"}, wordsToBytes(qwenWords, prefixSpace)
	}
	return s
}

// wordsToBytes cuts text into the matches of a pattern, and spells those in the byte alphabet.
func wordsToBytes(pattern string, prefixSpace *bool) *component {
	return &component{Type: "Sequence", PreTokenizers: []*component{
		{Type: "Split", Pattern: patternSpec{Regex: pattern}, Behavior: "Isolated"},
		{Type: "ByteLevel", AddPrefixSpace: prefixSpace, UseRegex: new(false)},
	}}
}

// applyGPT2Class lets the settings, not tokenizer.json, say whether a text gets a leading space, as transformers does.
func applyGPT2Class(s *spec, config *tokenconfig.Config) {
	if config.Class == tokenconfig.GPT2Class && config.AddPrefixSpace != nil && s.PreTokenizer != nil &&
		s.PreTokenizer.Type == "ByteLevel" && trueByDefault(s.PreTokenizer.AddPrefixSpace) != *config.AddPrefixSpace {
		s.PreTokenizer.AddPrefixSpace = config.AddPrefixSpace
	}
}

// addLegacyTokens adds the tokens of added_tokens.json that s lacks.
func (s *spec) addLegacyTokens(data []byte) error {
	var ids map[string]int32
	if err := jsonfile.Decode(addedTokensFile, data, &ids); err != nil {
		return err
	}
	taken := map[int32]bool{}
	for _, token := range s.AddedTokens {
		taken[token.ID] = true
		delete(ids, token.Content)
	}
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		if !taken[ids[content]] {
			s.AddedTokens = append(s.AddedTokens, addedToken{ids[content], tokenconfig.Token{Content: content, Normalized: true}})
		}
	}
	return nil
}

// configuredFrame writes add_bos_token and add_eos_token as a post-processor.
func configuredFrame(config *tokenconfig.Config) (*component, error) {
	template := &component{Type: "TemplateProcessing"}
	add := func(role string) error {
		token, ok := config.Named[role]
		if !ok {
			return fmt.Errorf("%s: add_%s is set, but there is no %s", tokenconfig.File, role, role)
		}
		template.Single = append(template.Single, templateItem{SpecialToken: &templateToken{ID: token.Content}})
		return nil
	}
	if config.AddBOS {
		if err := add("bos_token"); err != nil {
			return nil, err
		}
	}
	template.Single = append(template.Single, templateItem{Sequence: &struct{}{}})
	if config.AddEOS {
		if err := add("eos_token"); err != nil {
			return nil, err
		}
	}
	return template, nil
}
