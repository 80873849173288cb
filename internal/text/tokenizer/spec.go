package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

// spec is the content of tokenizer.json. Its "truncation" and "padding" are not
// read: they are left over from training, and transformers resets them on every call.
type spec struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	Model         modelSpec    `json:"model"`
	PostProcessor *component   `json:"post_processor"`
	Decoder       *component   `json:"decoder"`
}

type addedToken struct {
	ID int32 `json:"id"`
	tokenconfig.Token
}

type modelSpec struct {
	Type                    string           `json:"type"`
	Vocab                   map[string]int32 `json:"vocab"`
	Merges                  mergeList        `json:"merges"`
	UnkToken                string           `json:"unk_token"`
	FuseUnk                 bool             `json:"fuse_unk"`
	ByteFallback            bool             `json:"byte_fallback"`
	IgnoreMerges            bool             `json:"ignore_merges"`
	Dropout                 float64          `json:"dropout"`
	ContinuingSubwordPrefix string           `json:"continuing_subword_prefix"`
	EndOfWordSuffix         string           `json:"end_of_word_suffix"`
	// tiedMerges gives one rank to consecutive merges that make the same token, so the leftmost goes first.
	tiedMerges bool
}

// component is a normalizer, pre-tokenizer, post-processor or decoder. Type
// says which of the other fields count.
type component struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`
	Decoders      []*component `json:"decoders"`

	// Replace, Split, Punctuation, Strip
	Pattern  patternSpec `json:"pattern"`
	Content  string      `json:"content"`
	Behavior string      `json:"behavior"`
	Invert   bool        `json:"invert"`
	Start    int         `json:"start"`
	Stop     int         `json:"stop"`

	// Prepend, Digits
	Prepend          string `json:"prepend"`
	IndividualDigits bool   `json:"individual_digits"`

	// ByteLevel, Metaspace. The pointers default to true.
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex       *bool  `json:"use_regex"`
	Split          *bool  `json:"split"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`

	// TemplateProcessing
	Single        []templateItem `json:"single"`
	SpecialTokens map[string]struct {
		IDs []int32 `json:"ids"`
	} `json:"special_tokens"`
}

type patternSpec struct {
	String string
	Regex  string
}

type templateItem struct {
	SpecialToken *templateToken
	Sequence     *struct{}
}

type templateToken struct {
	ID string `json:"id"`
}

// steps returns c's leaves in order, with every Sequence flattened.
func (c *component) steps() []*component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []*component{c}
	}
	var leaves []*component
	for _, children := range [][]*component{c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders} {
		for _, child := range children {
			leaves = append(leaves, child.steps()...)
		}
	}
	return leaves
}

// prependScheme also understands add_prefix_space, Metaspace's older setting.
func (c *component) prependScheme() string {
	switch {
	case !trueByDefault(c.AddPrefixSpace):
		return "never"
	case c.PrependScheme == "":
		return "always"
	}
	return c.PrependScheme
}

// buildSteps builds each of c's steps.
func buildSteps[T any](c *component, build func(*component) (T, error)) ([]T, error) {
	var steps []T
	for _, leaf := range c.steps() {
		step, err := build(leaf)
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func trueByDefault(setting *bool) bool { return setting == nil || *setting }

// mergeList holds the pairs to merge, in the order of their ranks.
type mergeList [][2]string

// UnmarshalJSON reads merges written as ["a b", ...] or as [["a", "b"], ...].
func (m *mergeList) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(bytes.TrimSpace(data[1:]), []byte("[")) {
		return json.Unmarshal(data, (*[][2]string)(m))
	}
	var lines []string
	if err := json.Unmarshal(data, &lines); err != nil {
		return err
	}
	var err error
	*m, err = parseMerges(lines)
	return err
}

func parseMerges(lines []string) (mergeList, error) {
	merges := make(mergeList, 0, len(lines))
	for _, line := range lines {
		if strings.HasPrefix(line, "#version") {
			continue
		}
		left, right, ok := strings.Cut(line, " ")
		if !ok || strings.Contains(right, " ") {
			return nil, fmt.Errorf("merge %q is not two tokens with a space between them", line)
		}
		merges = append(merges, [2]string{left, right})
	}
	return merges, nil
}

func unsupported(what, name string) error {
	return fmt.Errorf("%s %q is not supported", what, name)
}
