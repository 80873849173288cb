package tokenizer

import (
	"errors"
	"fmt"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

const (
	specFile        = "tokenizer.json"
	vocabFile       = "vocab.json"
	mergesFile      = "merges.txt"
	tiktokenFile    = "tiktoken.model"
	addedTokensFile = "added_tokens.json"
)

// FileNames lists the files of a model folder that Load may read.
var FileNames = []string{
	specFile, vocabFile, mergesFile, tiktokenFile, addedTokensFile,
	tokenconfig.File, tokenconfig.SpecialTokensFile, tokenconfig.ModelFile,
}

// ErrNoFiles reports a folder that has no tokenizer at all.
var ErrNoFiles = errors.New("no tokenizer: the model has no tokenizer.json, tiktoken.model, or vocab.json with merges.txt")

// Load builds the tokenizer that files describe. It maps the names in FileNames
// to their content, and is not retained. tokenizer.json wins over tiktoken.model,
// and that over vocab.json and merges.txt.
func Load(files map[string][]byte) (*Tokenizer, error) {
	config, err := tokenconfig.Parse(files)
	if err != nil {
		return nil, err
	}
	if config.SplitSpecialTokens {
		return nil, fmt.Errorf("%s: %w", tokenconfig.File, unsupported("setting", "split_special_tokens"))
	}
	if len(config.VersionedFiles) > 0 {
		return nil, fmt.Errorf("%s: %w", tokenconfig.File, unsupported("setting", "fast_tokenizer_files"))
	}
	var s *spec
	source := specFile
	if data, ok := files[specFile]; ok {
		s, err = parseSpec(data)
	} else if data, ok := files[tiktokenFile]; ok {
		source = tiktokenFile
		s, err = tiktokenSpec(data, config)
	} else {
		source = vocabFile + " and " + mergesFile
		s, err = gpt2Spec(files, config)
	}
	if err != nil {
		return nil, err
	}
	// added_tokens_decoder supersedes the separate file.
	if data, ok := files[addedTokensFile]; ok && config.Added == nil {
		if err := s.addLegacyTokens(data); err != nil {
			return nil, err
		}
	}
	applyLlamaClass(s, config)
	applyGPT2Class(s, config)
	if err := applyMistralRegex(s, config); err != nil {
		return nil, fmt.Errorf("%s: %w", tokenconfig.File, err)
	}
	t, err := build(s, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return t, nil
}

func parseSpec(data []byte) (*spec, error) {
	var s spec
	err := jsonfile.Decode(specFile, data, &s)
	// Other kinds of model shape their vocabulary differently, so the kind
	// explains a decoding error better than the error does.
	if s.Model.Type != "" && s.Model.Type != "BPE" {
		return nil, fmt.Errorf("%s: %w, only BPE", specFile, unsupported("model", s.Model.Type))
	}
	return &s, err
}

func build(s *spec, config *tokenconfig.Config) (*Tokenizer, error) {
	t := &Tokenizer{eos: noToken}
	var err error
	if t.normalizers, err = buildSteps(s.Normalizer, newNormalizer); err != nil {
		return nil, err
	}
	if t.preTokenizers, err = buildSteps(s.PreTokenizer, newPreTokenizer); err != nil {
		return nil, err
	}
	if t.decoding, err = newDecoderRules(s.Decoder); err != nil {
		return nil, err
	}
	if t.model, err = newBPE(&s.Model); err != nil {
		return nil, err
	}

	vocab, err := newVocabulary(s, config)
	if err != nil {
		return nil, err
	}
	t.tokens, t.special = vocab.tokens, vocab.special()
	t.added, t.listedControls = vocab.added, config.ChatControlTokens
	for _, token := range vocab.added {
		if token.Normalized {
			// It decodes to the text that it matches.
			t.tokens[token.ID] = t.normalize(token.Content)
			t.normalizedAdded.insert(t.tokens[token.ID], token)
		} else {
			t.rawAdded.insert(token.Content, token)
		}
	}
	if eos, ok := config.Named["eos_token"]; ok {
		t.eos = vocab.addedID(eos.Content)
	}
	if t.frame, err = newFrame(s.PostProcessor, vocab); err != nil {
		return nil, err
	}

	var spelled []byte
	for _, token := range t.tokens {
		spelled = t.decoding.appendBytes(spelled[:0], token, false)
		t.maxTokenBytes = max(t.maxTokenBytes, len(spelled))
	}
	t.fingerprint, err = fingerprint(t, s, vocab.added)
	return t, err
}
