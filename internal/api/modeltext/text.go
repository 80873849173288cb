// Package modeltext owns what the front end reads from a model's files: the tokenizer, the
// chat template, the formats of reasoning and tool calls, and the defaults for sampling.
// It turns a conversation into a prompt. A worker sends the same files to its proxies,
// so that both make the same prompt.
package modeltext

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/chattemplate"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/internal/text/output"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

// Text is a model's files, as the front end needs them. It is safe for concurrent use, and is never changed.
type Text struct {
	// Tokenizer is nil if the model has none.
	Tokenizer *tokenizer.Tokenizer
	// TokenizerInfo has the special tokens by their names in tokenizer_config.json.
	TokenizerInfo map[string]string
	EOS           []int32
	Defaults      Defaults
	// Format is how the model writes reasoning and calls, and Markers are the special tokens that it uses for them.
	Format  *output.Format
	Markers []int32

	template      *chattemplate.Template // nil if the model has none, or a broken one
	templateError error
	chatOptions   ChatOptions
	// controls is nil if a chat's text may spell any token.
	controls *tokenizer.Controls
	// toolError says why the template for requests with tools cannot be used.
	toolError     error
	unappliedKeys []string
}

// FileNames lists every file of a model folder that Load may read.
func FileNames() []string {
	names := slices.Concat([]string{configFile, generationFile}, tokenizer.FileNames, chattemplate.FileNames)
	slices.Sort(names)
	return slices.Compact(names)
}

// Load reads whichever of FileNames are in files, and what [ChatOptions.AddTo] put there. A model with no tokenizer
// serves token ids only, and one with no usable template serves no chat.
func Load(files map[string][]byte) (*Text, error) {
	t := new(Text)
	var err error
	if t.Tokenizer, err = tokenizer.Load(files); err != nil && !errors.Is(err, tokenizer.ErrNoFiles) {
		return nil, err
	}
	if err := jsonfile.DecodeIfPresent(files, chatOptionsFile, &t.chatOptions); err != nil {
		return nil, err
	}
	if err := t.loadTemplate(files); err != nil {
		return nil, err
	}
	if t.Defaults, err = loadDefaults(files); err != nil {
		return nil, err
	}
	t.Defaults.MostTokens = cmp.Or(t.chatOptions.MaxNewTokens, math.MaxInt)
	if t.unappliedKeys, err = unappliedKeys(files); err != nil {
		return nil, err
	}
	if t.Tokenizer != nil {
		if t.TokenizerInfo, err = loadTokenizerInfo(files); err != nil {
			return nil, err
		}
	}
	if t.EOS, err = loadEOS(files, t.Tokenizer); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Text) loadTemplate(files map[string][]byte) error {
	var source string
	var err error
	if t.template, err = chattemplate.Load(files); err == nil {
		source, t.toolError = t.template.ToolSource()
		if source != t.template.Source() {
			source += t.template.Source()
		}
		if t.Tokenizer != nil && !t.chatOptions.TrustControlTokens {
			t.controls = t.Tokenizer.Controls(t.template.Literals())
		}
	} else if !errors.Is(err, chattemplate.ErrNone) {
		t.templateError = err
	}
	if t.Format, err = output.Detect(source, t.chatOptions.parsers()); err != nil || t.Tokenizer == nil {
		return err
	}
	for _, marker := range t.Format.Markers() {
		for _, id := range t.Tokenizer.Encode(marker, false) {
			if t.Tokenizer.IsSpecial(id) && strings.Contains(marker, strings.TrimSpace(string(t.TokenBytes(id)))) && !slices.Contains(t.Markers, id) {
				t.Markers = append(t.Markers, id)
			}
		}
	}
	return nil
}

// Warnings tells an operator which parts of the model's files are missing or will not be used.
func (t *Text) Warnings() (warnings []string) {
	if t.Tokenizer == nil {
		warnings = append(warnings, "the model has no tokenizer that Baton reads, so it takes only token ids and returns no text")
	}
	if t.templateError != nil {
		warnings = append(warnings, fmt.Sprintf("chat requests will be refused: %v", t.templateError))
	}
	if t.toolError != nil {
		warnings = append(warnings, fmt.Sprintf("chat requests with tools will be refused: %v", t.toolError))
	}
	if len(t.unappliedKeys) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s has keys that only transformers applies; like vLLM, Baton serves the model without them: %v", generationFile, t.unappliedKeys))
	}
	return warnings
}

// Fingerprint identifies the tokenizer. It is zero if there is none.
func (t *Text) Fingerprint() [32]byte {
	if t.Tokenizer == nil {
		return [32]byte{}
	}
	return t.Tokenizer.Fingerprint()
}

// Vocabulary builds what grammars are matched against, for a model with size
// tokens. End-of-sequence tokens are no part of any text, and nor are special ones that are not Markers.
func (t *Text) Vocabulary(size int) *grammar.Vocabulary {
	tokens := make([][]byte, size)
	for id := range int32(size) {
		if t.Tokenizer != nil && (!t.Tokenizer.IsSpecial(id) || slices.Contains(t.Markers, id)) && !slices.Contains(t.EOS, id) {
			tokens[id] = t.Tokenizer.TokenBytes(id)
		}
	}
	return grammar.NewVocabulary(tokens)
}

// NeedTokenizer refuses the field param if the model has no tokenizer.
func (t *Text) NeedTokenizer(param string) error {
	if t.Tokenizer == nil {
		return request.Invalid(param, "%s needs a tokenizer, and this model has no tokenizer files; it takes and gives token ids only", param)
	}
	return nil
}

func (t *Text) needTemplate(param string, withTools bool) error {
	switch {
	case t.templateError != nil:
		return request.Invalid(param, "this model's chat template cannot be used (%v); use /v1/completions", t.templateError)
	case t.template == nil:
		return request.Invalid(param, "this model has no chat template; use /v1/completions")
	case withTools && t.toolError != nil:
		return request.Invalid("tools", "tools need this model's template for tools, which cannot be used (%v)", t.toolError)
	}
	return nil
}

// TokenBytes returns nil for a token that has no text.
func (t *Text) TokenBytes(token int32) []byte {
	if t.Tokenizer == nil {
		return nil
	}
	return t.Tokenizer.TokenBytes(token)
}

// TokenLabel names a token in logprobs. Part of a character is spelled out as
// OpenAI spells it, so that different tokens do not all become U+FFFD.
func (t *Text) TokenLabel(token int32) string {
	raw := t.TokenBytes(token)
	if len(raw) == 0 {
		return fmt.Sprintf("token_id:%d", token)
	}
	if utf8.Valid(raw) {
		return string(raw)
	}
	var label strings.Builder
	label.WriteString("bytes:")
	for _, b := range raw {
		fmt.Fprintf(&label, `\x%02x`, b)
	}
	return label.String()
}
