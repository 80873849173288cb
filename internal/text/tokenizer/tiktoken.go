package tokenizer

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

// A tiktoken vocabulary lists only tokens. The pattern that cuts text into words, and the
// number of special tokens, are in a repository's Python code, which Baton never runs. So the file
// is accepted only from the model types whose code is known, and these constants stand for that code.
const (
	kimiUpper       = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`
	kimiLower       = `[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]`
	kimiLead        = `[^\r\n\p{L}\p{N}]?`
	kimiContraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
	kimiWords       = `\p{Han}+|` + kimiLead + kimiUpper + `*` + kimiLower + `+` + kimiContraction + `|` +
		kimiLead + kimiUpper + `+` + kimiLower + `*` + kimiContraction + `|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	kimiSpecialTokens = 256

	// maxTiktokenBytes bounds the work of trying each way to cut a token in two.
	maxTiktokenBytes = 1024
)

var kimiModelTypes = []string{"kimi_k2", "kimi_k25", "deepseek_v3"}

// tiktokenSpec builds the spec for Kimi's tiktoken.model.
func tiktokenSpec(data []byte, config *tokenconfig.Config) (*spec, error) {
	if config.Class != tokenconfig.KimiClass || !slices.Contains(kimiModelTypes, config.ModelType) {
		return nil, fmt.Errorf("%s is read only with Kimi's tokenizer class %s and a model type in %q, but the class is %q and the type %q",
			tiktokenFile, tokenconfig.KimiClass, kimiModelTypes, config.Class, config.ModelType)
	}
	tokens, err := parseTiktoken(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", tiktokenFile, err)
	}
	s := &spec{PreTokenizer: wordsToBytes(kimiWords, new(false)), Decoder: &component{Type: "ByteLevel"}}
	if s.Model, err = tiktokenModel(tokens); err != nil {
		return nil, fmt.Errorf("%s: %w", tiktokenFile, err)
	}
	for i := range kimiSpecialTokens {
		id := int32(len(tokens) + i)
		content := cmp.Or(config.Added[id].Content, fmt.Sprintf("<|reserved_token_%d|>", id))
		s.AddedTokens = append(s.AddedTokens, addedToken{id, tokenconfig.Token{Content: content}})
	}
	return s, nil
}

// parseTiktoken reads lines of a token's bytes in base64 and its id, and returns the tokens by id.
func parseTiktoken(data []byte) ([]string, error) {
	lines := strings.FieldsFunc(string(jsonfile.UTF8(data)), isLineEnd)
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	tokens := make([]string, len(lines))
	for i, line := range lines {
		fields := strings.Fields(line)
		token, tokenErr := base64.StdEncoding.DecodeString(fields[0])
		id, idErr := strconv.Atoi(fields[len(fields)-1])
		switch {
		case len(fields) != 2 || cmp.Or(tokenErr, idErr) != nil:
			return nil, fmt.Errorf("entry %d, %.60q, is not a token in base64 and its id", i+1, line)
		case len(token) > maxTiktokenBytes:
			return nil, fmt.Errorf("token %d has %d bytes, beyond the limit of %d", id, len(token), maxTiktokenBytes)
		case id < 0 || id >= len(tokens) || tokens[id] != "":
			return nil, fmt.Errorf("entry %d has id %d, but the %d tokens must have each id from 0 on once", i+1, id, len(tokens))
		}
		tokens[id] = string(token)
	}
	return tokens, nil
}

// tiktokenModel merges any two neighbors that spell a token, and the lowest such token first.
func tiktokenModel(tokens []string) (modelSpec, error) {
	m := modelSpec{Vocab: make(map[string]int32, len(tokens)), IgnoreMerges: true, tiedMerges: true}
	for id, token := range tokens {
		spelled := toByteAlphabet(token)
		if other, taken := m.Vocab[spelled]; taken {
			return m, fmt.Errorf("tokens %d and %d are the same", other, id)
		}
		m.Vocab[spelled] = int32(id)
	}
	has := func(spelled string) bool {
		_, known := m.Vocab[spelled]
		return known
	}
	for value, r := range runeOfByte {
		if !has(string(r)) {
			return m, fmt.Errorf("no token stands for the byte 0x%02x", value)
		}
	}
	for _, token := range tokens {
		spelled := toByteAlphabet(token)
		for cut := range spelled {
			if has(spelled[:cut]) && has(spelled[cut:]) {
				m.Merges = append(m.Merges, [2]string{spelled[:cut], spelled[cut:]})
			}
		}
	}
	return m, nil
}
