package tokenizer

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// kimiFiles has a token for each byte, and then the given lines.
func kimiFiles(lines string) map[string][]byte {
	var bytes strings.Builder
	for value := range 256 {
		fmt.Fprintln(&bytes, base64.StdEncoding.EncodeToString([]byte{byte(value)}), value)
	}
	return asFiles(tiktokenFile, bytes.String()+lines,
		"tokenizer_config.json", `{"tokenizer_class": "TikTokenTokenizer"}`, "config.json", `{"model_type": "kimi_k2"}`)
}

// Once "ab" is merged, a+ab and ab+a both make "aba". The ids are those that tiktoken gives.
func TestTiktokenMergesTheLeftmostOfEqualRanks(t *testing.T) {
	tok := mustLoad(t, kimiFiles("YWJh 256\nYWI= 257\n"))
	if got, want := tok.Encode("ababa<|reserved_token_513|>", true), []int32{256, 'b', 'a', 513}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLoadNamesTheFaultInATiktokenVocabulary(t *testing.T) {
	with := func(name, content string) map[string][]byte {
		files := kimiFiles("")
		files[name] = []byte(content)
		return files
	}
	missing := kimiFiles("")
	delete(missing, tiktokenFile)
	for want, files := range map[string]map[string][]byte{
		"entry 257":                     kimiFiles("YWI=\n"),
		`"*** 256"`:                     kimiFiles("*** 256\n"),
		"has id 300":                    kimiFiles("YWI= 300\n"),
		"has id 7":                      kimiFiles("YWI= 7\n"),
		"tokens 97 and 256 are the":     kimiFiles("YQ== 256\n"),
		"beyond the limit":              kimiFiles(strings.Repeat("YWFh", 400) + " 256\n"),
		"byte 0x00":                     with(tiktokenFile, ""),
		`the type "llama"`:              with("config.json", `{"model_type": "llama"}`),
		`the class is "OtherTokenizer"`: with("tokenizer_config.json", `{"tokenizer_class": "OtherTokenizer"}`),
		"nor tiktoken.model":            missing,
	} {
		if _, err := Load(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one with %q", err, want)
		}
	}
}

func TestOnlyPlainDifferencesOfClassesAreTranslated(t *testing.T) {
	for pattern, want := range map[string]string{
		`x[a-z&&[^b-d]]+\[`: `x[a-z-[b-d]]+\[`,
		`[^a-z&&[^b-d]]`:    "",
		`[a-z&&[b-d]]`:      "",
		`[a-z\&&[^b-d]]`:    "",
		`[q[a-z&&[^b-d]]]`:  "",
	} {
		if got, ok := translateClasses(pattern); got != want || ok != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", pattern, got, ok, want)
		}
	}
}

func FuzzLoadTiktoken(f *testing.F) {
	f.Add("YWJh 256\r\n\r\nYWI= 257", "ababa 你好")
	f.Fuzz(func(t *testing.T, lines, text string) { checkUsable(t, kimiFiles(lines), text) })
}
