//go:build realmodel

package tokenizer

import (
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model/hub"
)

const smolLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

func TestRealSmolLM2(t *testing.T) {
	tok := mustLoad(t, realFiles(t, smolLM2))
	checkGolden(t, tok, "SmolLM2-135M-Instruct")
	checkEOS(t, tok, "<|im_end|>")
}

func TestRealDistilGPT2(t *testing.T) {
	files := realFiles(t, "distilbert/distilgpt2")
	for _, source := range []string{specFile, vocabFile} {
		t.Run(source, func(t *testing.T) {
			tok := mustLoad(t, files)
			checkGolden(t, tok, "distilgpt2")
			checkEOS(t, tok, "<|endoftext|>")
		})
		delete(files, source)
	}
}

func BenchmarkRealLoad(b *testing.B) {
	files := realFiles(b, smolLM2)
	b.ReportAllocs()
	for b.Loop() {
		mustLoad(b, files)
	}
}

func BenchmarkRealEncode(b *testing.B) {
	tok := mustLoad(b, realFiles(b, smolLM2))
	benchmarkEncode(b, tok, strings.Join(readTexts(b), ""))
}

func realFiles(t testing.TB, model string) map[string][]byte {
	t.Helper()
	dir, err := hub.Resolve(t.Context(), model, hub.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return readFolder(t, dir)
}
