package output

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryToolFormatIsDetected(t *testing.T) {
	detected := map[*toolFormat]string{}
	for name, template := range templates {
		tools := detect(t, template).tools
		if tools == nil || detected[tools] != "" {
			t.Errorf("%s is taken for %q", name, detected[tools])
		}
		detected[tools] = name
	}
	if len(detected) != len(toolFormats) {
		t.Errorf("%d of %d formats were detected", len(detected), len(toolFormats))
	}
}

func TestDetect(t *testing.T) {
	for _, test := range []struct {
		template    string
		named, want Parsers
	}{
		{"", Parsers{}, Parsers{}},
		{"<|start_header_id|>{{ message.content }}", Parsers{}, Parsers{}},
		{`<|start_header_id|>{{ '<tool_call>' }} "parameters"`, Parsers{}, Parsers{Tools: "hermes"}},
		{"<｜tool▁calls▁begin｜>```json", Parsers{}, Parsers{}},
		{"<tool_call><invoke name=", Parsers{}, Parsers{}},
		{thinking, Parsers{}, Parsers{"deepseek_r1", "hermes"}},
		{"<tool_call>{{ '<think>' if add_generation_prompt }}", Parsers{}, Parsers{"deepseek_r1", "hermes"}},
		{thinking, Parsers{"gemma4", "qwen3_xml"}, Parsers{"gemma4", "qwen3_coder"}},
		{"", Parsers{Reasoning: "qwen3"}, Parsers{Reasoning: "deepseek_r1"}},
		{"", Parsers{Tools: "openai"}, Parsers{"openai_gptoss", "openai"}},
		{templates["glm 4.5"], Parsers{Tools: "glm47"}, Parsers{Tools: "glm45"}},
	} {
		format, err := Detect(test.template, test.named)
		if err != nil {
			t.Fatal(err)
		}
		if format.Names() != test.want || format.Reasons() != (test.want.Reasoning != "") || format.TeachesTools() != (test.want.Tools != "") {
			t.Errorf("Detect(%q, %v) = %v, want %v", test.template, test.named, format.Names(), test.want)
		}
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	for named, want := range map[Parsers][]string{
		{Reasoning: "hermes"}: {`--reasoning-parser "hermes"`, "openai_gptoss, "},
		{Tools: "jamba"}:      {`--tool-call-parser "jamba"`, "hermes, "},
		{Tools: "hermes"}:     {"Harmony", "--tool-call-parser openai"},
	} {
		_, err := Detect(templates["harmony"], named)
		if err == nil || !strings.Contains(err.Error(), want[0]) || !strings.Contains(err.Error(), want[1]) {
			t.Errorf("%v gave %v, want %q", named, err, want)
		}
	}
}

func TestMarkers(t *testing.T) {
	for template, want := range map[string][]string{
		templates["harmony"]:                          {"<|channel|>", "<|constrain|>", "<|end|>", "<|message|>", "<|start|>"},
		templates["mistral"] + "[THINK]":              {"[/THINK]", "[ARGS]", "[CALL_ID]", "[THINK]", "[TOOL_CALLS]"},
		templates["gemma 4"] + "<|channel><channel|>": {"<channel|>", "<tool_call|>", `<|"|>`, "<|channel>", "<|tool_call>"},
		templates["llama3"]:                           {"</think>", "<think>", "<|python_tag|>"},
	} {
		if got := detect(t, template).Markers(); !slices.Equal(got, want) {
			t.Errorf("%s has the markers %q, want %q", template, got, want)
		}
	}
}

// The readers do not go back over a false start.
func TestNoTagStartsAgainInsideItself(t *testing.T) {
	var tags []string
	for _, format := range reasoningFormats {
		tags = append(tags, format.close)
	}
	for _, format := range toolFormats {
		tags = append(tags, format.marker, format.otherMarker, format.strayTag, format.arguments.Quote, strings.TrimSpace(format.arguments.AfterValue))
	}
	for _, tag := range tags {
		if tag != "" && strings.Contains(tag[1:], tag[:1]) {
			t.Errorf("%q repeats its first byte", tag)
		}
	}
}
