package chattemplate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// golden is what scripts/template_reference.py saw transformers render.
type golden struct {
	Now           time.Time
	Conversations map[string]struct {
		Messages, Tools, Kwargs json.RawMessage
		AddGenerationPrompt     bool `json:"add_generation_prompt"`
	}
	Variables  json.RawMessage
	Real       map[string]outcome            // by conversation
	Templates  map[string]map[string]outcome // by file, then conversation
	Constructs map[string]outcome            // by source
}

type outcome struct {
	Text    string
	Fails   bool
	Message string
}

func TestTemplatesMatchReference(t *testing.T) {
	g := readGolden(t)
	for file, outcomes := range g.Templates {
		t.Run(file, func(t *testing.T) {
			template, err := Load(folder(string(readFile(t, filepath.Join("testdata/templates", file)))))
			if err != nil {
				t.Fatal(err)
			}
			g.checkConversations(t, template, outcomes)
		})
	}
}

func TestConstructsMatchReference(t *testing.T) {
	g := readGolden(t)
	in := g.input("tools")
	in.Kwargs = g.Variables
	for source, want := range g.Constructs {
		text, err := render(source, in)
		want.check(t, source, text, err)
	}
}

func (g *golden) checkConversations(t *testing.T, template *Template, outcomes map[string]outcome) {
	t.Helper()
	template.chat.adaptations, template.toolUse.adaptations = nil, nil // transformers has none
	for name := range g.Conversations {
		text, err := template.Render(g.input(name))
		outcomes[name].check(t, name, text, err)
	}
}

func (want outcome) check(t *testing.T, name, text string, err error) {
	t.Helper()
	switch {
	case want.Fails && (err == nil || !strings.Contains(err.Error(), want.Message)):
		t.Errorf("%s: got %q and error %v, want an error with %q", name, text, err, want.Message)
	case !want.Fails && err != nil:
		t.Errorf("%s: %v", name, err)
	case text != want.Text:
		t.Errorf("%s: (-want +got)\n%s", name, cmp.Diff(want.Text, text))
	}
}

func (g *golden) input(name string) Input {
	c := g.Conversations[name]
	return Input{Messages: c.Messages, Tools: c.Tools, Kwargs: c.Kwargs, AddGenerationPrompt: c.AddGenerationPrompt, Now: g.Now}
}

func readGolden(t *testing.T) *golden {
	t.Helper()
	g := new(golden)
	if err := json.Unmarshal(readFile(t, "testdata/golden.json"), g); err != nil {
		t.Fatal(err)
	}
	if len(g.Conversations) == 0 || len(g.Templates) == 0 || len(g.Constructs) == 0 {
		t.Fatal("golden.json lacks a section")
	}
	return g
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// folder returns the files of a model whose template is source.
func folder(source string) map[string][]byte {
	return map[string][]byte{
		"chat_template.jinja":   []byte(source),
		"tokenizer_config.json": []byte(`{"bos_token": "<s>", "eos_token": {"content": "</s>"}, "pad_token": null}`),
	}
}

func render(source string, in Input) (string, error) {
	template, err := Load(folder(source))
	if err != nil {
		return "", err
	}
	return template.Render(in)
}
