package chattemplate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func saved(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "template.jinja")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReplacementWinsOverEveryTemplateOfTheModel(t *testing.T) {
	const source = "{{ bos_token }}\n{{ messages[0].content }}\n"
	for _, given := range []string{source, saved(t, source), saved(t, "\ufeff"+strings.ReplaceAll(source, "\n", "\r\n"))} {
		name, content, err := Replacement(given)
		if err != nil {
			t.Fatal(err)
		}
		template, err := Load(map[string][]byte{
			name:                    content,
			"tokenizer_config.json": []byte(`{"bos_token": "<s>", "chat_template": [{"name": "tool_use", "template": "old"}]}`),
		})
		if err != nil {
			t.Fatal(err)
		}
		got, err := template.Render(Input{Messages: json.RawMessage(`[{"content": "Hi"}]`), Tools: json.RawMessage(`[{}]`)})
		if got != "<s>\nHi" || err != nil {
			t.Errorf("%q: got %q, %v", given, got, err)
		}
	}
}

func TestBadReplacementsAreRefused(t *testing.T) {
	for given, want := range map[string]string{
		"missing.jinja":                        "missing.jinja: no such file",
		t.TempDir():                            "is a directory",
		"\n{% if %}":                           "line 2",
		saved(t, " \n"):                        "empty",
		saved(t, "caf\xe9"):                    "not UTF-8",
		saved(t, `{"chat_template": "x"}`):     "that is JSON",
		saved(t, strings.Repeat("x", 1<<20+1)): "at most",
	} {
		if _, _, err := Replacement(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", given, err, want)
		}
	}
}
