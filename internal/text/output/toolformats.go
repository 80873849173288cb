package output

import (
	"regexp"
	"strings"

	"github.com/baton-serving/baton/internal/text/grammar"
)

// toolFormat is a way to write calls:
//
//	listOpen open CALL close separator open CALL close listClose
//
// CALL is either a JSON object with the name and the arguments, or
//
//	namePrefix NAME [id] afterName ARGUMENTS
//
// The texts are spelled as the format's templates spell them, and grammars keep to
// that. After the marker, the parser does not mind white space.
type toolFormat struct {
	identity
	// marker is the start of listOpen+open that tells calls from text.
	marker string
	// bare says that the marker is a bracket, which counts only where no text precedes it.
	bare bool
	// padded says that some templates have a space after the marker.
	padded bool
	// otherMarker is what some models write in place of the marker, or before a bare one.
	otherMarker string
	// strayTag is dropped once if it follows a call, however late.
	strayTag string

	listOpen, open, close, separator, listClose string

	// argumentsKey is set if a call is a JSON object.
	argumentsKey string

	namePrefix, afterName string
	// idMarker starts an id that may follow the name, or in an object the arguments. The id is dropped.
	idMarker, idPattern string
	// arguments is the zero Notation for JSON.
	arguments grammar.Notation
}

var (
	hermes = &toolFormat{
		identity: identity{
			names: []string{"hermes", "granite4", "qwen3_json", "ripple"},
			signs: []string{"<tool_call>"}, foreign: []string{"<invoke name="},
		},
		marker: "<tool_call>", open: "<tool_call>\n", close: "\n</tool_call>", separator: "\n", strayTag: "</tool_call>",
		argumentsKey: "arguments",
	}
	// harmonyTools has no frames, since a Harmony call is a message like any other.
	harmonyTools = &toolFormat{
		identity: identity{names: []string{"openai"}, signs: harmonySigns},
		open:     startTag + channelTag + constrainTag + messageTag,
	}
)

// listsTools is missing from DeepSeek's own templates, which write past calls but show the model no tools.
const listsTools = " in tools"

// toolFormats are in the order of detection.
var toolFormats = []*toolFormat{
	harmonyTools,
	{
		identity: identity{
			names: []string{"qwen3_coder", "granite_toolcall_parser", "qwen3_xml", "qwen4", "step3p5", "step5"},
			signs: []string{"<tool_call>", "<function="},
		},
		marker: "<tool_call>", open: "<tool_call>\n<function=", afterName: ">\n", close: "\n</tool_call>", separator: "\n",
		strayTag: "</tool_call>", arguments: xml("<parameter=", ">\n", "\n</parameter>\n", "</function>"),
	},
	{
		identity: identity{names: []string{"seed_oss"}, signs: []string{"<seed:tool_call>"}},
		marker:   "<seed:tool_call>", open: "<seed:tool_call>\n<function=", afterName: ">\n", close: "\n</seed:tool_call>", separator: "\n",
		strayTag: "</seed:tool_call>", arguments: xml("<parameter=", ">", "</parameter>\n", "</function>"),
	},
	{
		identity: identity{names: []string{"glm47", "glm45", "ling3", "poolside_v1"}, signs: []string{"</arg_key><arg_value>"}},
		marker:   "<tool_call>", open: "<tool_call>",
		arguments: xml("<arg_key>", "</arg_key><arg_value>", "</arg_value>", "</tool_call>"),
	},
	{
		identity: identity{names: []string{"glm45", "glm47", "ling3", "poolside_v1"}, signs: []string{"<arg_key>"}},
		marker:   "<tool_call>", open: "<tool_call>", afterName: "\n", separator: "\n",
		arguments: xml("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n", "</tool_call>"),
	},
	{
		identity: identity{names: []string{"minimax_m2"}, signs: []string{"<minimax:tool_call>"}},
		marker:   "<minimax:tool_call>", listOpen: "<minimax:tool_call>\n", open: `<invoke name="`, afterName: "\">\n",
		separator: "\n", listClose: "\n</minimax:tool_call>",
		arguments: xml(`<parameter name="`, `">`, "</parameter>\n", "</invoke>"),
	},
	{
		identity: identity{names: []string{"mistral"}, signs: []string{"[TOOL_CALLS]", "[ARGS]"}},
		marker:   "[TOOL_CALLS]", open: "[TOOL_CALLS]", idMarker: "[CALL_ID]", idPattern: "[a-zA-Z0-9]{9}", afterName: "[ARGS]",
	},
	{
		identity: identity{names: []string{"mistral"}, signs: []string{"[TOOL_CALLS]"}},
		marker:   "[TOOL_CALLS]", padded: true, listOpen: "[TOOL_CALLS][", separator: ", ", listClose: "]",
		argumentsKey: "arguments", idMarker: `, "id": `, idPattern: `"[a-zA-Z0-9]{9}"`,
	},
	{
		identity: identity{names: []string{"deepseek_v3"}, signs: []string{"<｜tool▁calls▁begin｜>", "```json", listsTools}},
		marker:   "<｜tool▁calls▁begin｜>", listOpen: "<｜tool▁calls▁begin｜>", open: "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
		afterName: "\n```json\n", close: "\n```<｜tool▁call▁end｜>", separator: "\n", listClose: "<｜tool▁calls▁end｜>",
	},
	{
		identity: identity{names: []string{"deepseek_v31"}, signs: []string{"<｜tool▁calls▁begin｜>", listsTools}},
		marker:   "<｜tool▁calls▁begin｜>", listOpen: "<｜tool▁calls▁begin｜>", open: "<｜tool▁call▁begin｜>",
		afterName: "<｜tool▁sep｜>", close: "<｜tool▁call▁end｜>", listClose: "<｜tool▁calls▁end｜>",
	},
	{
		identity: identity{names: []string{"kimi_k2"}, signs: []string{"<|tool_calls_section_begin|>"}},
		marker:   "<|tool_calls_section_begin|>", listOpen: "<|tool_calls_section_begin|>", open: "<|tool_call_begin|>",
		namePrefix: functionsPrefix, idMarker: ":", idPattern: "[0-9]{1,5}", afterName: "<|tool_call_argument_begin|>",
		close: "<|tool_call_end|>", listClose: "<|tool_calls_section_end|>",
	},
	{
		identity: identity{names: []string{"gemma4"}, signs: []string{"<|tool_call>"}},
		marker:   "<|tool_call>", open: "<|tool_call>call:", close: "<tool_call|>", strayTag: "<tool_call|>",
		arguments: gemma(`<|"|>`),
	},
	{
		identity: identity{names: []string{"functiongemma"}, signs: []string{"<start_function_call>"}},
		marker:   "<start_function_call>", open: "<start_function_call>call:", close: "<end_function_call>",
		strayTag:  "<end_function_call>",
		arguments: gemma("<escape>"),
	},
	{
		identity: identity{names: []string{"granite"}, signs: []string{"<|start_of_role|>", "<|tool_call|>"}},
		marker:   "<|tool_call|>", otherMarker: "<tool_call>", padded: true, listOpen: "<|tool_call|>[", separator: ", ", listClose: "]",
		argumentsKey: "arguments",
	},
	{
		identity: identity{names: []string{"phi4_mini_json"}, signs: []string{"functools["}},
		marker:   "functools[", listOpen: "functools[", separator: ", ", listClose: "]",
		argumentsKey: "arguments",
	},
	{
		identity: identity{names: []string{"lfm2"}, signs: []string{"<|tool_call_start|>"}},
		marker:   "<|tool_call_start|>", listOpen: "<|tool_call_start|>[", separator: ", ", listClose: "]<|tool_call_end|>",
		arguments: python,
	},
	hermes,
	{
		identity: identity{names: []string{"pythonic", "llama4_pythonic"}, signs: []string{"[func_name1("}},
		marker:   "[", bare: true, otherMarker: "<|python_start|>", listOpen: "[", separator: ", ", listClose: "]",
		strayTag: "<|python_end|>", arguments: python,
	},
	{
		identity: identity{names: []string{"llama3_json", "llama4_json"}, signs: []string{"<|start_header_id|>", `"parameters"`}},
		marker:   "{", bare: true, otherMarker: "<|python_tag|>", separator: "; ",
		argumentsKey: "parameters",
	},
}

var python = grammar.Notation{Open: "(", BeforeValue: "=", Separator: ", ", Close: ")", Values: grammar.PythonValues}

func xml(beforeName, beforeValue, afterValue, end string) grammar.Notation {
	return grammar.Notation{BeforeName: beforeName, BeforeValue: beforeValue, AfterValue: afterValue, Close: end, Values: grammar.RawValues}
}

func gemma(quote string) grammar.Notation {
	return grammar.Notation{Open: "{", BeforeValue: ":", Separator: ",", Close: "}", Values: grammar.QuotedValues, Quote: quote, Sorted: true}
}

// markers are the texts that start calls wherever they stand.
func (f *toolFormat) markers() (markers []string) {
	if !f.bare {
		markers = append(markers, f.marker)
	}
	if f.otherMarker != "" {
		markers = append(markers, f.otherMarker)
	}
	return markers
}

// lead is what stands between a marker and the first call.
func (f *toolFormat) lead() string {
	if f.bare {
		return f.listOpen + f.open
	}
	return strings.TrimPrefix(f.listOpen+f.open, f.marker)
}

func (f *toolFormat) tags() []string {
	n := f.arguments
	return findTags(f.otherMarker, f.strayTag, f.listOpen, f.open, f.idMarker, f.afterName, f.close, f.listClose,
		n.BeforeName, n.BeforeValue, n.AfterValue, n.Close, n.Quote)
}

var tagPattern = regexp.MustCompile(`<[^<>\s]+>|\[/?[A-Z_]+\]`)

// findTags returns the parts of texts that a vocabulary may have as special tokens.
func findTags(texts ...string) []string {
	return tagPattern.FindAllString(strings.Join(texts, " "), -1)
}
