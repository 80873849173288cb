package grammar

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var (
	qwenNotation    = Notation{BeforeName: "<parameter=", BeforeValue: ">\n", AfterValue: "\n</parameter>\n", Values: RawValues}
	glmNotation     = Notation{BeforeName: "<arg_key>", BeforeValue: "</arg_key><arg_value>", AfterValue: "</arg_value>", Values: RawValues}
	miniMaxNotation = Notation{BeforeName: `<parameter name="`, BeforeValue: `">`, AfterValue: "</parameter>\n", Values: RawValues}
	pythonNotation  = Notation{Open: "(", BeforeValue: "=", Separator: ", ", Close: ")", Values: PythonValues}
	gemmaNotation   = Notation{Open: "{", BeforeValue: ":", Separator: ",", Close: "}", Values: QuotedValues, Quote: `<|"|>`, Sorted: true}
	notations       = []Notation{qwenNotation, glmNotation, miniMaxNotation, pythonNotation, gemmaNotation}
)

func jsonString(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

var (
	pythonPiece = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|^\($|(?:^\(|, )[^\s"=,)][^=,)]*=|True|False|None|true|false|null`)
)

// toJSON reads text as a parser of tool calls would, with no help from the grammar. What it cannot read stays malformed.
func toJSON(n Notation, schema, text string) string {
	switch n.Values {
	case RawValues:
		var members []string
		for parameters := ReadParameters([]byte(schema)); text != ""; {
			rest, opened := strings.CutPrefix(text, n.BeforeName)
			name, rest, _ := strings.Cut(rest, n.BeforeValue)
			tag := strings.TrimSpace(n.AfterValue)
			end := strings.Index(rest, tag) - strings.Index(n.AfterValue, tag)
			if !opened || end < 0 || !strings.HasPrefix(rest[end:], n.AfterValue) {
				return text
			}
			members, text = append(members, jsonString(name)+":"+string(parameters.Value(name, rest[:end]))), rest[end+len(n.AfterValue):]
		}
		return "{" + strings.Join(members, ",") + "}"
	case PythonValues:
		return pythonPiece.ReplaceAllStringFunc(strings.TrimSuffix(text, ")"), func(piece string) string {
			switch piece[0] {
			case '"':
				return piece
			case '(', ',':
				name := strings.TrimSpace(strings.TrimSuffix(piece[1:], "="))
				if name == "" {
					return "{"
				}
				return strings.Replace(piece[:1], "(", "{", 1) + jsonString(name) + ":"
			}
			return map[string]string{"True": "true", "False": "false", "None": "null"}[piece]
		}) + "}"
	}
	return gemmaToJSON(text)
}

func gemmaToJSON(text string) (converted string) {
	const mark = `<|"|>`
	for open := ""; text != ""; {
		if strings.HasSuffix(open, "{") && strings.Contains("{,", converted[len(converted)-1:]) && text[0] != '}' {
			name, rest, _ := strings.Cut(text, ":")
			converted, text = converted+jsonString(name)+":", rest
			continue
		}
		if rest, quoted := strings.CutPrefix(text, mark); quoted {
			content, rest, _ := strings.Cut(rest, mark)
			converted, text = converted+jsonString(content), rest
			continue
		}
		switch text[0] {
		case '{', '[':
			open += text[:1]
		case '}', ']':
			open = open[:len(open)-1]
		}
		converted, text = converted+text[:1], text[1:]
	}
	return converted
}

// checkArguments returns how many of some random outputs ended.
func checkArguments(t *testing.T, n Notation, schema string, random *rand.Rand, outputs int) (finished int) {
	t.Helper()
	g, err := Compile(t.Context(), Arguments("s", []byte(schema), n))
	if err != nil {
		return 0
	}
	for range outputs {
		text, ended := randomFrame(t, g, random, 200, nil)
		if !ended {
			continue
		}
		if read := toJSON(n, schema, text); !(oracle{decode(schema)}).validText(read) {
			t.Fatalf("%s allows %q, which reads as %s", schema, text, read)
		}
		finished++
	}
	return finished
}

var argumentSchemas = []string{
	`{}`,
	`{"properties": {}}`,
	`{"properties": {"s": {"type": "string"}, "n": {"type": "integer", "minimum": 3}, "b": {"type": "boolean"}}, "required": ["s"]}`,
	`{"properties": {"short": {"minLength": 1, "maxLength": 3}, "day": {"format": "date"}, "e": {"enum": ["", "12", "a</parameter>", 7, {"k": [null, "v"]}]}}}`,
	`{"properties": {"u": {"type": ["string", "null"]}, "v": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 20}]}}, "required": ["u", "v"]}`,
	`{"properties": {"list": {"items": {"type": ["string", "boolean"]}}, "map": {"additionalProperties": {"type": "string"}}}, "minProperties": 1}`,
	`{"anyOf": [{"properties": {"a": {"type": "string"}, "b": {"const": 1}}, "required": ["a", "b"]},
		{"properties": {"a": {"type": ["integer", "null", "array"]}, "b": {"const": 2}}, "required": ["a", "b"]}]}`,
	`{"enum": [{"a": "12", "b": 1}, {"a": 12, "b": "x"}, {}]}`,
	`{"additionalProperties": {"type": "integer"}, "propertyNames": {"maxLength": 4}, "maxProperties": 2}`,
}

func TestArgumentsReadBackAsValidObjects(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 13))
	for _, n := range notations {
		for _, schema := range argumentSchemas {
			if checkArguments(t, n, schema, random, 12) == 0 {
				t.Errorf("no output of %s in %+v ended", schema, n)
			}
		}
		checkResuming(t, Arguments("s", []byte(argumentSchemas[3]), n), random)
	}
}

func checkRandomArguments(t *testing.T, seed uint64) (finished int) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 14))
	n, schema := notations[seed%uint64(len(notations))], randomSchema(random, 3)
	finished = checkArguments(t, n, schema, random, 2)
	if finished > 0 {
		checkResuming(t, Arguments("s", []byte(schema), n), random)
	}
	return finished
}

func TestRandomSchemasGiveValidArguments(t *testing.T) {
	const seeds = 100
	finished := 0
	for seed := range uint64(seeds) {
		finished += checkRandomArguments(t, seed)
	}
	if finished < seeds/2 {
		t.Errorf("only %d outputs ended", finished)
	}
}

func FuzzRandomArguments(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRandomArguments(t, seed) })
}

func TestArgumentsAreSpelledAsTemplatesSpellThem(t *testing.T) {
	const schema = `{"properties": {"text": {"type": "string"}, "Options": {"type": "object"}, "all": {"type": "boolean"}}}`
	for _, test := range []struct {
		notation          Notation
		accepted, refused []string
	}{
		{
			qwenNotation,
			[]string{
				"", "<parameter=text>\n\n</parameter>\n", "<parameter=text>\nif a<b:\n\t\"\\\n\n</parameter>\n<parameter=all>\ntrue\n</parameter>\n",
				"<parameter=Options>\n{\"k\": [1, \"</a>\"]}\n</parameter>\n",
			},
			[]string{"<parameter=text>\n</parameter>\n</parameter>\n", "<parameter=Options>\n{\"k\": \"</parameter>\"}\n</parameter>\n"},
		},
		{glmNotation, []string{"<arg_key>text</arg_key><arg_value></arg_valu</arg_value>"}, []string{"<arg_key>all</arg_key><arg_value></arg_value>"}},
		{miniMaxNotation, []string{"<parameter name=\"text\">日本</parameter>\n"}, []string{"<parameter name=\"other\">1</parameter>\n"}},
		{pythonNotation, []string{"()", `(text="a\n", Options={"k": [None]}, all=True)`}, []string{"(all=true)", "(all=True, )", `(Options={"k": null})`}},
		{
			gemmaNotation,
			[]string{"{}", `{all:false,Options:{New York:[1,<|"|>"<|"|>],k:null},text:<|"|>a,b}<|"|>}`},
			[]string{`{text:"a"}`, `{all: true}`, `{text:<|"|><|"|><|"|>}`},
		},
	} {
		g := mustCompile(t, Arguments("s", []byte(schema), test.notation))
		for i, text := range append(test.accepted, test.refused...) {
			if want := i < len(test.accepted); accepts(g, text) != want {
				t.Errorf("%q is accepted: %t", text, !want)
			}
		}
	}
}

func TestRawValuesGetTheirTypesFromTheSchema(t *testing.T) {
	parameters := ReadParameters([]byte(`{"$defs": {"zip": {"allOf": [{"type": "string"}]}}, "properties": {
		"zip": {"$ref": "#/$defs/zip"}, "level": {"enum": ["1", "2"]}, "count": {"type": "integer", "maximum": 5},
		"flag": {"type": "boolean"}, "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
		"id": {"type": ["string", "integer"], "minimum": 10}, "any": {},
		"faulty": {"type": "string", "$ref": "elsewhere", "minLength": "x"}}}`))
	for _, test := range []struct {
		name, raw, want string
		isString        bool
	}{
		{"zip", "12345", `"12345"`, true}, {"zip", `"<a>"`, `"\"<a>\""`, true}, {"level", "1", `"1"`, true}, {"faulty", "1", `"1"`, true},
		{"count", " 7 ", "7", false}, {"count", "many", `"many"`, false}, {"flag", "True", "true", false},
		{"note", "null", "null", false}, {"note", "None", `"None"`, false}, {"note", "12", `"12"`, false},
		{"id", "12", "12", false}, {"id", "9", `"9"`, false}, {"id", "012", `"012"`, false},
		{"any", `{"a": [1]}`, `{"a":[1]}`, false}, {"any", "", `""`, false}, {"undeclared", "1", "1", false},
	} {
		if got := parameters.Value(test.name, test.raw); string(got) != test.want || parameters.IsString(test.name) != test.isString {
			t.Errorf("%s reads %q as %s, and is a string: %t", test.name, test.raw, got, parameters.IsString(test.name))
		}
	}
}

func FuzzParameters(f *testing.F) {
	for _, schema := range append([]string{"", "null", `{"$ref": "#"}`}, argumentSchemas...) {
		f.Add(schema, "a", "[12]")
	}
	f.Fuzz(func(t *testing.T, schema, name, raw string) {
		parameters := ReadParameters([]byte(schema))
		if value := parameters.Value(name, raw); !json.Valid(value) || parameters.IsString(name) && value[0] != '"' {
			t.Errorf("%q reads as %s", raw, value)
		}
	})
}
