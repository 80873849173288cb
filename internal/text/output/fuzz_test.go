package output

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// checkAnyText checks that no cut matters, and that text with no reasoning and no call is all content.
func checkAnyText(t *testing.T, format *Format, request Request, text string) {
	t.Helper()
	plan := format.Plan(t.Context(), request)
	whole := parse(t, plan, text)
	if !format.Reasons() && whole.Calls == nil && whole.Content != text {
		t.Fatalf("%q has no call, but its content is %q", text, whole.Content)
	}
	checkEveryCut(t, plan, text, whole)
}

func TestRandomTextParsesAlikeHoweverCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		formats := []*Format{detect(t, templates[name]), detect(t, templates[name]+"</think>")}
		parts := append(formats[1].Markers(), strings.Split(`< { } [ ] ( ) " ' \ : = , ; f 😀 null`, " ")...)
		parts = append(parts, " ", "\n")
		var samples []string
		for _, test := range replies {
			if test.format == name {
				samples = append(samples, test.text)
			}
		}
		for i := range 30 {
			text := samples[random.IntN(len(samples))]
			for range random.IntN(4) {
				from := random.IntN(len(text) + 1)
				text = text[:from] + parts[random.IntN(len(parts))] + text[min(len(text), from+random.IntN(8)):]
			}
			checkAnyText(t, formats[i%2], auto, []string{"", "<think>a </think>\n"}[random.IntN(2)]+text)
		}
	}
}

// fuzzFormats runs the named tool formats, which share a reader.
func fuzzFormats(f *testing.F, names ...string) {
	for _, test := range replies {
		if i := slices.Index(names, test.format); i >= 0 {
			f.Add(uint8(i), test.text)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		checkAnyText(t, detect(t, templates[names[int(which)%len(names)]]), auto, text[:min(len(text), 300)])
	})
}

func FuzzObjectCalls(f *testing.F) {
	fuzzFormats(f, "hermes", "llama3", "mistral list", "granite", "phi")
}
func FuzzNamedCalls(f *testing.F) {
	fuzzFormats(f, "mistral", "deepseek v3", "deepseek v3.1", "kimi")
}
func FuzzXMLCalls(f *testing.F) { fuzzFormats(f, "qwen xml", "seed", "glm 4.5", "glm 4.7", "minimax") }
func FuzzLiteralCalls(f *testing.F) {
	fuzzFormats(f, "gemma 4", "functiongemma", "pythonic", "lfm")
}
func FuzzHarmony(f *testing.F) { fuzzFormats(f, "harmony") }

func FuzzReasoning(f *testing.F) {
	f.Add("", "", "<think>\na\n</think>\n\n"+taggedCall)
	f.Add("A:<think>\n", "a", taggedCall+"</think>b")
	f.Fuzz(func(t *testing.T, head, continued, text string) {
		request, format := auto, detect(t, thinking)
		request.Prompt, request.Continued, text = head+continued, continued, text[:min(len(text), 300)]
		checkAnyText(t, format, request, text)
		if got := parse(t, format.Plan(t.Context(), auto), "<think>"+text); got.Calls != nil && !strings.Contains(text, "</think>") {
			t.Fatalf("the reasoning %q gave %v", text, got.Calls)
		}
	})
}
