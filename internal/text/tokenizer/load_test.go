package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// tiny returns a small tokenizer.json in which fields override the defaults.
func tiny(fields string) string {
	return `{"model": {"vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3}, "merges": ["a b", "b a"]}, ` + fields + `}`
}

// asFiles takes names and contents in turn.
func asFiles(pairs ...string) map[string][]byte {
	files := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		files[pair[0]] = []byte(pair[1])
	}
	return files
}

// badSpecs maps fields of tokenizer.json to what the error must say.
var badSpecs = map[string]string{
	`"model": {"type": "Unigram", "vocab": [["a", 0]]}`:                                             `model "Unigram" is not supported`,
	`"model": {"dropout": 0.1}`:                                                                     "dropout",
	`"model": {"continuing_subword_prefix": "##"}`:                                                  "continuing_subword_prefix",
	`"model": {"end_of_word_suffix": "</w>"}`:                                                       "end_of_word_suffix",
	`"model": {"unk_token": "?"}`:                                                                   `unk_token "?"`,
	`"model": {"vocab": null}`:                                                                      "vocabulary is empty",
	`"model": {"vocab": {"c": 1}}`:                                                                  `"b" and "c" share id 1`,
	`"model": {"vocab": {"c": 2000000000}}`:                                                         "out of range",
	`"model": {"vocab": {"c": "x"}}`:                                                                "vocab",
	`"model": {"merges": ["a"]}`:                                                                    `merge "a"`,
	`"model": {"merges": [["a", "a"]]}`:                                                             `merge of "a" and "a"`,
	`"added_tokens": [{"id": 0, "content": "c"}]`:                                                   "share id 0",
	`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}`:                  `normalizer "Precompiled"`,
	`"normalizer": {"type": "Replace"}`:                                                             "pattern is empty",
	`"pre_tokenizer": {"type": "Whitespace"}`:                                                       `pre_tokenizer "Whitespace"`,
	`"pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"}`:                                   `behavior "Odd"`,
	`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}`:                                 `pattern "("`,
	`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[^a[b]]"}}`:                           "nests or intersects",
	`"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "odd"}`:           `prepend_scheme "odd"`,
	`"post_processor": {"type": "BertProcessing"}`:                                                  `post_processor "BertProcessing"`,
	`"post_processor": {"type": "TemplateProcessing"}`:                                              "exactly once",
	`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}`: `"<s>" is not in the vocabulary`,
	`"decoder": {"type": "WordPiece"}`:                                                              `decoder "WordPiece"`,
	`"decoder": {"type": "Strip", "content": " ", "start": 1}`:                                      `decoder "Strip"`,
	`"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "ByteFallback"}]}`:     `after "Fuse"`,
	`"decoder": `: "not valid JSON",
}

func TestLoadNamesTheFaultInTokenizerJSON(t *testing.T) {
	for fields, want := range badSpecs {
		_, err := Load(asFiles(specFile, tiny(fields)))
		if err == nil || !strings.HasPrefix(err.Error(), specFile+": ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", fields, err, want)
		}
	}
}

func TestLoadNamesTheFaultInOtherFiles(t *testing.T) {
	const config, vocab = "tokenizer_config.json", `{"a": 0}`
	for want, files := range map[string][]string{
		"no merges.txt":             {vocabFile, vocab},
		"nor vocab.json":            {mergesFile, ""},
		`merges.txt: merge "a b c"`: {vocabFile, vocab, mergesFile, "a b c"},
		"vocab.json: line 1":        {vocabFile, "{", mergesFile, ""},
		"added_tokens.json":         {vocabFile, vocab, mergesFile, "", addedTokensFile, "[]"},
		`class "BloomTokenizer"`:    {vocabFile, vocab, mergesFile, "", config, `{"tokenizer_class": "BloomTokenizer"}`},
		`class "LlamaTokenizer"`:    {config, `{"tokenizer_class": "LlamaTokenizerFast"}`},
		"there is no bos_token":     {vocabFile, vocab, mergesFile, "", config, `{"add_bos_token": true}`},
		config + ": eos_token":      {config, `{"eos_token": 2}`},
		`"split_special_tokens"`:    {config, `{"split_special_tokens": true}`},
	} {
		if _, err := Load(asFiles(files...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}

func TestFolderWithoutTokenizer(t *testing.T) {
	for _, files := range []map[string][]byte{nil, asFiles("config.json", `{"model_type": "opt"}`)} {
		if _, err := Load(files); !errors.Is(err, ErrNoFiles) {
			t.Errorf("%s: error %v, want ErrNoFiles", files, err)
		}
	}
}

func TestConfigAddsTokens(t *testing.T) {
	tok := mustLoad(t, asFiles(
		vocabFile, `{"a": 0, "Ġ": 1}`, mergesFile, "",
		"tokenizer_config.json", `{
			"added_tokens_decoder": {"2": {"content": "<t>", "rstrip": true}, "3": {"content": "<e>"}},
			"eos_token": "<e>", "additional_special_tokens": ["<x>"], "extra_special_tokens": {"image": "<y>"},
			"add_eos_token": true, "add_prefix_space": true}`,
		"special_tokens_map.json", `{"eos_token": "<superseded>"}`,
	))
	ids := tok.Encode("a<t>  <x><y>", true)
	if want := []int32{1, 0, 2, 4, 5, 3}; !slices.Equal(ids, want) {
		t.Errorf("ids = %v, want %v", ids, want)
	}
	if got := tok.Decode(ids, true); got != " a<t>" {
		t.Errorf("without special tokens, the text is %q", got)
	}
}

func TestFingerprintIgnoresSpelling(t *testing.T) {
	for _, style := range styles {
		files := styleFiles(t, style)
		want := mustLoad(t, files).Fingerprint()
		for name, data := range files {
			if strings.HasSuffix(name, ".json") {
				data = sortAndIndent(t, data)
			}
			files[name] = append([]byte("\ufeff"), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...)
		}
		if mustLoad(t, files).Fingerprint() != want {
			t.Errorf("%s: a BOM, CRLF or the order of keys changed the fingerprint", style)
		}
	}
}

func sortAndIndent(t *testing.T, data []byte) []byte {
	t.Helper()
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var goodSpecs = []string{
	`"version": "1.0"`,
	`"model": {"vocab": {"a": 1, "b": 0}}`,
	`"model": {"merges": [["b", "a"], ["a", "b"]]}`,
	`"model": {"ignore_merges": true}`,
	`"model": {"unk_token": "a"}`,
	`"added_tokens": [{"id": 0, "content": "a"}]`,
	`"added_tokens": [{"id": 0, "content": "a", "lstrip": true}]`,
	`"normalizer": {"type": "NFC"}`,
	`"pre_tokenizer": {"type": "ByteLevel"}`,
	`"pre_tokenizer": {"type": "ByteLevel", "use_regex": false}`,
	`"pre_tokenizer": {"type": "Metaspace", "replacement": "b", "add_prefix_space": false}`,
	`"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a*"}, "behavior": "Contiguous"}`,
	`"decoder": {"type": "ByteLevel"}`,
	`"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "a"}}, {"Sequence": {}}], "special_tokens": {"a": {"ids": [0]}}}`,
}

func TestFingerprintSeesEveryPart(t *testing.T) {
	seen := map[[32]byte]string{}
	for _, fields := range goodSpecs {
		sum := mustLoad(t, asFiles(specFile, tiny(fields))).Fingerprint()
		if other, ok := seen[sum]; ok {
			t.Errorf("%s and %s have one fingerprint", fields, other)
		}
		seen[sum] = fields
	}
}

func FuzzLoadTokenizerJSON(f *testing.F) {
	for _, fields := range goodSpecs {
		f.Add(tiny(fields), "ab ba\n")
	}
	for fields := range badSpecs {
		f.Add(tiny(fields), "a")
	}
	f.Fuzz(func(t *testing.T, spec, text string) { checkUsable(t, asFiles(specFile, spec), text) })
}

func FuzzLoadVocabAndMerges(f *testing.F) {
	f.Add(`{"a": 0, "aa": 1}`, "#version: 0.2\r\na a\r\n", `{"bos_token": {"content": "<s>"}, "add_bos_token": true}`, "aaa<s>")
	f.Fuzz(func(t *testing.T, vocab, merges, config, text string) {
		checkUsable(t, asFiles(vocabFile, vocab, mergesFile, merges, "tokenizer_config.json", config), text)
	})
}

// checkUsable checks that files are either refused or give a tokenizer that works.
func checkUsable(t *testing.T, files map[string][]byte, text string) {
	tok, err := Load(files)
	if err != nil {
		return
	}
	ids := tok.Encode(text, true)
	for _, id := range ids {
		if id < 0 || int(id) >= len(tok.tokens) {
			t.Fatalf("id %d is outside the vocabulary", id)
		}
	}
	if decoded := tok.Decode(ids, false); !utf8.ValidString(decoded) {
		t.Fatalf("%q is not UTF-8", decoded)
	}
}

// The ids are those that transformers 5.27 gives.
func TestSettingsBesideTokenizerJSON(t *testing.T) {
	const spec = `{"model": {"type": "BPE", "vocab": {"a": 0, "Ġ": 1, "<": 2, ">": 3}, "merges": []}, "added_tokens": [],
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true}}`
	for _, test := range []struct {
		file, content string
		want          []int32
	}{
		{"added_tokens.json", `{"<a>": 4}`, []int32{0, 4}},
		{"tokenizer_config.json", `{"image_token": "<a>", "add_bos_token": false}`, []int32{0, 4}},
		{"tokenizer_config.json", `{"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": true}`, []int32{1, 0, 2, 0, 3}},
	} {
		if got := mustLoad(t, asFiles(specFile, spec, test.file, test.content)).Encode("a<a>", true); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.content, got, test.want)
		}
	}
	_, err := Load(asFiles(specFile, spec, "tokenizer_config.json", `{"fast_tokenizer_files": ["tokenizer.4.0.0.json"]}`))
	if err == nil || !strings.Contains(err.Error(), "fast_tokenizer_files") {
		t.Errorf("got %v, want a refusal by name", err)
	}
}

// The ids are those that transformers 5.27 gives. Mistral's pattern cuts before a capital.
func TestFixMistralRegex(t *testing.T) {
	var filler strings.Builder
	for id := 3; id <= 100_000; id++ {
		fmt.Fprintf(&filler, `, "t%d": %d`, id, id)
	}
	spec := `{"model": {"type": "BPE", "vocab": {"a": 0, "B": 1, "aB": 2` + filler.String() + `}, "merges": ["a B"]}, "added_tokens": [],
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": "\\p{L}+"}, "behavior": "Isolated", "invert": false}]}}`
	for _, test := range []struct {
		settings, config string
		want             []int32
	}{
		{`{"fix_mistral_regex": true}`, `{"model_type": "mistral", "transformers_version": "4.43.0"}`, []int32{0, 1}},
		{`{"fix_mistral_regex": true}`, `{"model_type": "mistral", "transformers_version": "5.0.0"}`, []int32{2}},
		{`{"fix_mistral_regex": true}`, `{"model_type": "llama", "transformers_version": "4.43.0"}`, []int32{2}},
		{`{}`, `{"model_type": "mistral", "transformers_version": "4.43.0"}`, []int32{2}},
	} {
		files := asFiles(specFile, spec, "tokenizer_config.json", test.settings, "config.json", test.config)
		if got := mustLoad(t, files).Encode("aB", false); !slices.Equal(got, test.want) {
			t.Errorf("%s with %s: got %v, want %v", test.settings, test.config, got, test.want)
		}
	}
}
