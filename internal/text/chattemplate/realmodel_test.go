//go:build realmodel

package chattemplate

import (
	"path/filepath"
	"testing"

	"github.com/baton-serving/baton/internal/model/hub"
)

func TestRealSmolLM2(t *testing.T) {
	dir, err := hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const config = "tokenizer_config.json"
	template, err := Load(map[string][]byte{config: readFile(t, filepath.Join(dir, config))})
	if err != nil {
		t.Fatal(err)
	}
	g := readGolden(t)
	g.checkConversations(t, template, g.Real)
}
