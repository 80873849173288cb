package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

func ExampleTokenizer_NewDecoder() {
	tok, err := Load(map[string][]byte{
		"vocab.json": []byte(`{"c": 0, "a": 1, "f": 2, "Ã": 3, "©": 4, "ca": 5, "caf": 6}`),
		"merges.txt": []byte("c a\nca f\n"),
	})
	if err != nil {
		panic(err)
	}
	decoder := tok.NewDecoder(nil, true)
	for _, id := range tok.Encode("café", true) {
		fmt.Printf("%d %q\n", id, decoder.Push(id))
	}
	// Output:
	// 6 "caf"
	// 3 ""
	// 4 "é"
}

func TestEOS(t *testing.T) {
	checkEOS(t, loadStyle(t, "opt"), "</s>")

	files := styleFiles(t, "gpt2")
	if id, ok := mustLoad(t, files).EOS(); ok {
		t.Errorf("EOS() = %d, but no file names one", id)
	}
	files["config.json"] = []byte(`{"model_type": "gpt2"}`)
	checkEOS(t, mustLoad(t, files), "<|endoftext|>")
}

func checkEOS(t *testing.T, tok *Tokenizer, want string) {
	t.Helper()
	if id, ok := tok.EOS(); !ok || string(tok.TokenBytes(id)) != want {
		t.Errorf("EOS() = %d (%q), %v; want %q", id, tok.TokenBytes(id), ok, want)
	}
}

func TestTokenBytesSpellTheText(t *testing.T) {
	const text = "the 😀\x00\n<s>"
	for style, want := range map[string]string{"gpt2": text, "mistral": " " + text} {
		tok := loadStyle(t, style)
		var got []byte
		for _, id := range tok.Encode(text, false) {
			got = append(got, tok.TokenBytes(id)...)
		}
		if string(got) != want {
			t.Errorf("%s: got %q, want %q", style, got, want)
		}
	}
}

func TestMaxTokenBytes(t *testing.T) {
	for _, style := range styles {
		tok, longest := loadStyle(t, style), 0
		for id := range int32(1000) {
			longest = max(longest, len(tok.TokenBytes(id)))
		}
		if got := tok.MaxTokenBytes(); got != longest {
			t.Errorf("%s: MaxTokenBytes() = %d, want %d", style, got, longest)
		}
	}
}

func TestConcurrentEncode(t *testing.T) {
	text := strings.Join(readTexts(t)[:300], "")
	want, shared := loadStyle(t, "llama3").Encode(text, true), loadStyle(t, "llama3")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			got := shared.Encode(text, true)
			if !slices.Equal(got, want) {
				t.Error("the ids differ from those of a lone caller")
			}
			clear(got) // The cache must not share the caller's memory.
		})
	}
	group.Wait()
}

// longRuns repeat into texts with no break at which words could be kept short.
var longRuns = []struct{ style, unit string }{
	{"smollm", "theother"}, {"smollm", "<|im_"}, {"llama3", "\t"}, {"llama2", "fox"},
}

// Quadratic work on these inputs takes minutes, so the bound can be loose.
func TestLongRunsTakeLinearTime(t *testing.T) {
	for _, run := range longRuns {
		tok, text := loadStyle(t, run.style), strings.Repeat(run.unit, 100_000/len(run.unit))
		start := time.Now()
		if tok.Decode(tok.Encode(text, false), false) != text {
			t.Errorf("%q: the text changed", run)
		}
		if took := time.Since(start); took > 30*time.Second {
			t.Errorf("%q: took %v", run, took)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, text := range readTexts(f)[:100] {
		f.Add(text)
	}
	f.Add("bad \xff\xc3 bytes")
	lossless := []*Tokenizer{loadStyle(f, "gpt2"), loadStyle(f, "opt"), loadStyle(f, "llama3")}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range lossless {
			if got := tok.Decode(tok.Encode(text, false), false); got != strings.ToValidUTF8(text, "\ufffd") {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	})
}

func FuzzGPT2WordLength(f *testing.F) {
	find, err := regexFinder(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`)
	if err != nil {
		f.Fatal(err)
	}
	for _, text := range readTexts(f)[:100] {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		find(text, func(start, end int) {
			if got := gpt2WordLength(text[start:]); got != end-start {
				t.Errorf("%q opens with a word of %d bytes, want %d", text[start:], got, end-start)
			}
		})
	})
}

func BenchmarkLongRuns(b *testing.B) {
	for _, run := range longRuns {
		tok := loadStyle(b, run.style)
		for _, size := range []int{100_000, 1_000_000} {
			text := strings.Repeat(run.unit, size/len(run.unit))
			b.Run(fmt.Sprintf("%s/%q/%d", run.style, run.unit, size), func(b *testing.B) { benchmarkEncode(b, tok, text) })
		}
	}
}

func benchmarkEncode(b *testing.B, tok *Tokenizer, text string) {
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tok.Encode(text, true)
	}
}
