// Package tokenconfig reads the settings that a Hugging Face folder keeps
// beside its vocabulary, with the precedence that transformers gives them. The
// tokenizer and the chat template both use it, so they agree on what bos_token
// and the other special tokens are.
package tokenconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// The files that Parse reads. Each may be absent.
const (
	File              = "tokenizer_config.json"
	SpecialTokensFile = "special_tokens_map.json"
	ModelFile         = "config.json"
)

// The classes of transformers whose code adds rules to those in a tokenizer's files.
const (
	GPT2Class  = "GPT2Tokenizer" // also OPT's
	LlamaClass = "LlamaTokenizer"
	QwenClass  = "Qwen2Tokenizer"
	KimiClass  = "TikTokenTokenizer"
	// qwen35Class cuts words differently from Qwen's, so it needs its tokenizer.json.
	qwen35Class = "Qwen3_5Tokenizer"
)

// defaultClasses maps a model type to its class, for folders that name none.
var defaultClasses = map[string]string{
	"gpt2": GPT2Class, "opt": GPT2Class,
	"qwen2": QwenClass, "qwen3": QwenClass, "qwen3_moe": QwenClass, "qwen3_vl": QwenClass, "qwen3_vl_moe": QwenClass, "qwen3_next": QwenClass,
	"qwen3_5": qwen35Class, "qwen3_5_text": qwen35Class, "qwen3_5_moe": qwen35Class, "qwen3_5_moe_text": qwen35Class,
}

// endOfTextRoles are those that a class gives to <|endoftext|> by default.
var endOfTextRoles = map[string][]string{
	GPT2Class:   {"bos_token", "eos_token", "unk_token"},
	QwenClass:   {"eos_token", "unk_token", "pad_token"},
	qwen35Class: {"eos_token", "unk_token", "pad_token"},
}

// Roles lists the named special tokens, in the order in which those missing
// from the vocabulary get their ids.
var Roles = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// Token is a token that is matched in the text as a whole.
type Token struct {
	Content string `json:"content"`
	// SingleWord forbids a match next to a word character.
	SingleWord bool `json:"single_word"`
	// LStrip and RStrip make a match include the white space on that side.
	LStrip bool `json:"lstrip"`
	RStrip bool `json:"rstrip"`
	// Normalized tokens are matched after the normalizer has run, others before.
	Normalized bool `json:"normalized"`
	// Special tokens can be left out of decoded text.
	Special bool `json:"special"`
}

// Config is what the files say, merged.
type Config struct {
	// Class is the transformers class without its "Fast" suffix, or empty.
	Class              string `json:"tokenizer_class"`
	AddBOS             bool   `json:"add_bos_token"`
	AddEOS             bool   `json:"add_eos_token"`
	Legacy             bool   `json:"legacy"`
	SplitSpecialTokens bool   `json:"split_special_tokens"`
	// ChatControlTokens, unless nil, lists the added tokens that structure a chat beside the special ones.
	ChatControlTokens []string `json:"chat_control_tokens"`
	// ChatTemplate is left for package chattemplate to read.
	ChatTemplate json.RawMessage `json:"chat_template"`
	// VersionedFiles take the place of tokenizer.json in some versions of transformers.
	VersionedFiles []string `json:"fast_tokenizer_files"`
	// AddPrefixSpace is nil for the class's default.
	AddPrefixSpace *bool `json:"add_prefix_space"`
	// FixMistralRegex asks for Mistral's own pattern in place of the one in tokenizer.json.
	FixMistralRegex bool `json:"fix_mistral_regex"`
	// SavedBy is the transformers_version of config.json, or empty.
	SavedBy string `json:"-"`
	// ModelType is that of config.json, or empty.
	ModelType string `json:"-"`
	// Added holds added tokens by id. It is nil in older folders.
	Added map[int32]Token `json:"added_tokens_decoder"`
	// Named holds the special tokens by their name in Roles, or by a name of the model's own.
	Named map[string]Token `json:"-"`
	// Additional holds the special tokens that are not in Roles.
	Additional []Token `json:"-"`
}

// Parse reads the settings from files, which maps file names to their bytes.
func Parse(files map[string][]byte) (*Config, error) {
	config := &Config{Named: map[string]Token{}}
	if err := jsonfile.DecodeIfPresent(files, File, config); err != nil {
		return nil, err
	}
	if err := config.resolveClass(files); err != nil {
		return nil, err
	}
	for _, role := range endOfTextRoles[config.Class] {
		config.Named[role] = Token{Content: "<|endoftext|>", Special: true}
	}
	if err := config.readSpecialTokens(files, File); err != nil {
		return nil, err
	}
	// added_tokens_decoder supersedes the separate file.
	if config.Added == nil {
		if err := config.readSpecialTokens(files, SpecialTokensFile); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (c *Config) resolveClass(files map[string][]byte) error {
	var model struct {
		Type    string `json:"model_type"`
		Class   string `json:"tokenizer_class"`
		SavedBy string `json:"transformers_version"`
	}
	if err := jsonfile.DecodeIfPresent(files, ModelFile, &model); err != nil {
		return err
	}
	c.ModelType, c.SavedBy = model.Type, model.SavedBy
	c.Class = strings.TrimSuffix(cmp.Or(c.Class, model.Class, defaultClasses[model.Type]), "Fast")
	return nil
}

func (c *Config) readSpecialTokens(files map[string][]byte, file string) error {
	var fields map[string]json.RawMessage
	if err := jsonfile.DecodeIfPresent(files, file, &fields); err != nil {
		return err
	}
	for _, role := range Roles {
		raw, ok := fields[role]
		if !ok {
			continue
		}
		token, err := parseSpecial(file+": "+role, raw)
		if err != nil {
			return err
		}
		c.Named[role] = token
		if token.Content == "" {
			delete(c.Named, role)
		}
	}
	for _, key := range []string{"additional_special_tokens", "extra_special_tokens"} {
		if err := c.readAdditional(file+": "+key, fields[key]); err != nil {
			return err
		}
	}
	// Any other text under a name like image_token is a special token too.
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if strings.HasSuffix(name, "_token") && !slices.Contains(Roles, name) && bytes.HasPrefix(fields[name], []byte(`"`)) && file == File {
			if err := c.addAdditional(file+": "+name, name, fields[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// readAdditional reads tokens in a list, or by name.
func (c *Config) readAdditional(where string, raw json.RawMessage) (err error) {
	var listed []json.RawMessage
	var byName map[string]json.RawMessage
	if bytes.HasPrefix(raw, []byte("{")) {
		err = jsonfile.Decode(where, raw, &byName)
	} else if raw != nil {
		err = jsonfile.Decode(where, raw, &listed)
	}
	for _, entry := range listed {
		err = cmp.Or(err, c.addAdditional(where, "", entry))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		err = cmp.Or(err, c.addAdditional(where, name, byName[name]))
	}
	return err
}

func (c *Config) addAdditional(where, name string, raw json.RawMessage) error {
	token, err := parseSpecial(where, raw)
	c.Additional = append(c.Additional, token)
	if name != "" && token.Content != "" {
		c.Named[name] = token
	}
	return err
}

// parseSpecial reads a token written as a string, an object or null.
func parseSpecial(where string, raw json.RawMessage) (Token, error) {
	var token Token
	var target any = &token
	if bytes.HasPrefix(raw, []byte(`"`)) {
		target = &token.Content
	}
	err := jsonfile.Decode(where, raw, target)
	token.Special = true
	return token, err
}
