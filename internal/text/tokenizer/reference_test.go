package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// styles names the folders in testdata/models. They and the golden files come
// from scripts/tokenizer_reference.py.
var styles = []string{"gpt2", "opt", "smollm", "llama3", "qwen", "qwen-files", "kimi", "llama2", "mistral", "metaspace", "flags", "splits"}

func TestMatchesReference(t *testing.T) {
	for _, style := range styles {
		t.Run(style, func(t *testing.T) { checkGolden(t, loadStyle(t, style), style) })
	}
}

func TestSettingsMatchReference(t *testing.T) {
	var cases map[string]struct {
		Style     string
		ModelType string `json:"model_type"`
		Settings  json.RawMessage
	}
	readJSON(t, "testdata/settings.json", &cases)
	if len(cases) == 0 {
		t.Fatal("settings.json has no cases")
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			files := styleFiles(t, c.Style)
			files["tokenizer_config.json"], files["config.json"] = c.Settings, fmt.Appendf(nil, `{"model_type": %q}`, c.ModelType)
			checkGolden(t, mustLoad(t, files), name)
		})
	}
}

func checkGolden(t *testing.T, tok *Tokenizer, name string) {
	t.Helper()
	var golden struct {
		Sums    string
		Decoded []struct {
			IDs  []int32
			Text string
		}
	}
	readJSON(t, "testdata/golden/"+name+".json", &golden)
	texts, sums := readTexts(t), strings.Fields(golden.Sums)
	if len(texts) != 1000 || len(sums) != len(texts) || len(golden.Decoded) == 0 {
		t.Fatalf("%d texts, %d checksums, %d decodings", len(texts), len(sums), len(golden.Decoded))
	}
	wrong := 0
	for i, text := range texts {
		plain, framed := tok.Encode(text, false), tok.Encode(text, true)
		got := strings.Join([]string{
			strings.Trim(fmt.Sprint(plain), "[]"), strings.Trim(fmt.Sprint(framed), "[]"),
			tok.Decode(framed, false), tok.Decode(framed, true),
		}, "|")
		if fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(got))) != sums[i] {
			wrong++
			if wrong <= 3 {
				t.Errorf("text %d, %q: ids|framed ids|text|text without special tokens = %q", i, text, got)
			}
		}
	}
	if wrong > 0 {
		t.Errorf("%d of %d texts differ from the reference", wrong, len(texts))
	}
	for _, want := range golden.Decoded {
		if got := tok.Decode(want.IDs, true); got != want.Text {
			t.Errorf("Decode(%v) = %q, want %q", want.IDs, got, want.Text)
		}
	}
}

func readTexts(t testing.TB) []string {
	t.Helper()
	var texts []string
	readJSON(t, "testdata/texts.json", &texts)
	return texts
}

func readJSON(t testing.TB, path string, target any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, target); err != nil {
		t.Fatal(err)
	}
}

func readFolder(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, name := range FileNames {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		files[name] = data
	}
	return files
}

func styleFiles(t testing.TB, style string) map[string][]byte {
	t.Helper()
	return readFolder(t, filepath.Join("testdata/models", style))
}

func loadStyle(t testing.TB, style string) *Tokenizer {
	t.Helper()
	return mustLoad(t, styleFiles(t, style))
}

func mustLoad(t testing.TB, files map[string][]byte) *Tokenizer {
	t.Helper()
	tok, err := Load(files)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}
