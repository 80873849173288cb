package grammar

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestFramesAroundSchemas(t *testing.T) {
	flag := Schema("flag", []byte(`{"type": "boolean"}`))
	for _, test := range []struct {
		spec              Spec
		accepted, refused []string
	}{
		{JSONObject(), []string{"{}", `{"a": [1]}`}, []string{"", "[]", "1", "{} "}},
		{Choice("yes", "yes!", "né", ""), []string{"yes", "yes!", "né", ""}, []string{"ye", `"yes"`, "yesyes"}},
		{Sequence(Literal("<"), Repeat(flag, Literal("; ")), Literal(">")), []string{"<true>", "<true; false; true>"}, []string{"<>", "<true; >"}},
		{Either(Repeat(Literal("a"), Literal("")), Sequence(Literal("a"), flag)), []string{"aaa", "atrue"}, []string{"aatrue"}},
	} {
		g := mustCompile(t, test.spec)
		for i, text := range append(test.accepted, test.refused...) {
			if want := i < len(test.accepted); accepts(g, text) != want {
				t.Errorf("%s accepts %q: %t", test.spec, text, !want)
			}
		}
	}
}

func checkRefusal(t *testing.T, spec Spec, want string) {
	t.Helper()
	if _, err := Compile(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 2*maxPatternBytes {
		t.Errorf("%.150s gave %.300v, want %q", spec, err, want)
	}
}

func TestBadSpecs(t *testing.T) {
	checkRefusal(t, "", "malformed grammar")
	checkRefusal(t, `{"kind": "newer"}`, `unknown kind "newer"`)
	checkRefusal(t, Choice(), "nothing to choose from")
}

func TestErrorsNameThePlaceAndTheKeyword(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type": `:        "s: not JSON",
		`[]`:               "s: must be a schema",
		`{"type": "text"}`: `s.type: unknown type "text"`,
		`{"$ref": "#/$defs/a", "$defs": {"a": {"extends": {}}}}`:                          "s.$defs.a.extends: this keyword is not supported",
		`{"required": ["a"], "properties": {"a": {"items": {"items": {"extends": {}}}}}}`: "s.properties.a.items.items.extends: ",
		`{"additionalProperties": {"extends": {}}}`:                                       "s.additionalProperties.extends: ",
		`{"anyOf": [false, {"extends": {}}]}`:                                             "s.anyOf[1].extends: ",
		`{"properties": {"optional": {"minLength": "1"}}}`:                                "s.properties.optional.minLength: must be",
		`{"pattern": "(a)\\1"}`:                                                           "s.pattern: not supported",
		`{"pattern": "(?<=a)b"}`:                                                          "s.pattern: not supported",
		`{"pattern": "(?=a"}`:                                                             "s.pattern: not supported",
		`{"pattern": "(?i)a(?!b)"}`:                                                       "s.pattern: not supported",
		`{"pattern": "(?m)^a"}`:                                                           "s.pattern: not supported",
		`{"contains": {}, "maxContains": 1}`:                                              "s.maxContains: ",
		`{"uniqueItems": true, "prefixItems": [{}]}`:                                      "s.uniqueItems: not supported",
		`{"uniqueItems": true, "items": {"type": "boolean"}, "minItems": 3}`:              "s.uniqueItems: too few different values",
		`{"propertyNames": {"enum": ["a"]}, "minProperties": 2}`:                          "s.minProperties: too few different values",
		`{"minLength": -1}`:                                                               "s.minLength: must be a whole number",
		`{"required": "a"}`:                                                               "s.required: must be a list",
		`{"multipleOf": 0}`:                                                               "s.multipleOf: must be above 0",
		`{"multipleOf": 1.2345}`:                                                          "s.multipleOf: not supported",
		`{"$ref": "other.json"}`:                                                          `s.$ref: "other.json" is not supported`,
		`{"$ref": "#/$defs/a"}`:                                                           `s.$ref: "#/$defs/a" points to nothing`,
		`{"anyOf": [{"$ref": "#"}, true]}`:                                                "$ref leads back here",
		`{"items": {"$id": "x", "items": {"$ref": "#"}}}`:                                 "s.items.$id: ",
		`{"oneOf": [{"type": "null"}, {"type": "null"}]}`:                                 "s.oneOf[1]: a value must not fit this",

		`false`:        "s: no value satisfies",
		`{"enum": []}`: "s: no value satisfies",
		`{"type": "integer", "minimum": 0.1, "maximum": 0.9}`:                             "s: no value satisfies",
		`{"pattern": "^(aa)+$", "minLength": 3, "maxLength": 3}`:                          "s: no value satisfies",
		`{"required": ["a"], "additionalProperties": false}`:                              "s.additionalProperties: no value satisfies",
		`{"required": ["a"], "properties": {"a": {"$ref": "#"}}}`:                         "s.properties.a: no value satisfies",
		`{"required": ["a"], "properties": {"a": {"minItems": 2, "maxItems": 1}}}`:        "s.properties.a: no value satisfies",
		`{"required": ["a"], "properties": {"a": {}}, "propertyNames": {"maxLength": 0}}`: "s: no value satisfies",
	} {
		checkRefusal(t, Schema("s", []byte(schema)), want)
	}
}

func TestOmissionNamesWhatIsLeftOut(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties": {"a": {}}}`:              "<nil>",
		`{"properties": {"a": {"extends": {}}}}`: "s.properties.a.extends: this keyword is not supported",
	} {
		if got := fmt.Sprint(mustCompile(t, Schema("s", []byte(schema))).Omission()); got != want {
			t.Errorf("%s leaves out %s", schema, got)
		}
	}
}

// numbered joins count copies of text, in which <n> is the copy's number.
func numbered(count int, text string) string {
	copies := make([]string, count)
	for i := range copies {
		copies[i] = strings.NewReplacer("<n>", strconv.Itoa(i), "<n+1>", strconv.Itoa(i+1)).Replace(text)
	}
	return strings.Join(copies, ",")
}

func TestHostileSchemasMeetALimit(t *testing.T) {
	doubling := numbered(40, `"<n>": {"allOf": [{"anyOf": [{"minimum": 1}, {"minimum": 2}]}, {"$ref": "#/$defs/<n+1>"}]}`)
	for name, test := range map[string]struct{ schema, want string }{
		"size":         {`{"title": "` + strings.Repeat("a", maxSpecBytes) + `"}`, "the limit is"},
		"depth":        {strings.Repeat(`{"items":`, 5000) + "{}" + strings.Repeat("}", 5000), "nested more than"},
		"exponent":     {`{"minimum": 1e999999999}`, "an exponent beyond"},
		"doubling":     {`{"$ref": "#/$defs/0", "$defs": {` + doubling + `, "40": {}}}`, "alternatives"},
		"allOf":        {`{"allOf": [` + numbered(5000, `{"minimum": <n>}`) + `]}`, "schemas at once"},
		"properties":   {`{"properties": {` + numbered(maxProperties+1, `"<n>": {}`) + `}}`, "properties"},
		"long path":    {`{"properties": {"` + strings.Repeat("a", 300_000) + `": {` + numbered(20_000, `"<n>": 0`) + `, "type": 1}}}`, "a.type: "},
		"minLength":    {`{"minLength": 400000000}`, "too complex"},
		"subsets":      {`{"pattern": "a[ab]{40}$"}`, "s.pattern: too complex"},
		"folding":      {`{"pattern": "(?i)` + strings.Repeat("[B-𞤀]", 400) + `"}`, "s.pattern: too complex"},
		"long program": {`{"pattern": "(` + strings.Repeat("a", 3000) + `){1000}"}`, "s.pattern: too complex"},
		"many strings": {`{"prefixItems": [` + numbered(3000, `{"format": "date-time", "maxLength": 9<n>}`) + `]}`, "too "},
	} {
		t.Run(name, func(t *testing.T) { checkRefusal(t, Schema("s", []byte(test.schema)), test.want) })
	}
}

func TestLargeHonestSchemasCompile(t *testing.T) {
	for name, schema := range map[string]string{
		"properties": `{"properties": {` + numbered(maxProperties, `"property_<n>": {"type": "string"}`) + `}}`,
		"enum":       `{"enum": [` + numbered(10_000, `"<n> of many"`) + `]}`,
		"oneOf":      `{"oneOf": [` + numbered(100, `{"properties": {"n": {}, "kind": {"const": <n>}}, "required": ["kind"]}`) + `]}`,
		"lengths":    `{"items": {"pattern": "^\\p{L}+$", "minLength": 1000, "maxLength": 1e12}, "maxItems": 1000000}`,
		"extremes":   `{"type": "number", "minimum": -1.7976931348623157e308, "maximum": 1.7976931348623157e308}`,
		"step":       `{"type": "integer", "multipleOf": 1000}`,
	} {
		t.Run(name, func(t *testing.T) {
			randomOutput(t, mustCompile(t, Schema("s", []byte(schema))), rand.New(rand.NewPCG(6, 6)), 10, nil)
		})
	}
}

func TestNumbersAreAcceptedExactlyWithinBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	number := func() string {
		return pick("", "-") + pick("0", "1", "9", "10", "19", "20", "100") + pick("", "", ".0", ".05", ".5", ".50", ".55")
	}
	for range 60 {
		schema := fmt.Sprintf(`{"anyOf": [{"type": "null"}, {"type": "number", %q: %s, %q: %s, "multipleOf": %s}]}`,
			pick("minimum", "exclusiveMinimum"), number(), pick("maximum", "exclusiveMaximum"), number(), pick("null", "null", "0.1", "3"))
		g, judge := mustCompile(t, Schema("s", []byte(schema))), oracle{decode(schema)}
		for range 100 {
			if text := number(); strings.Trim(text, "0.") != "-" && accepts(g, text) != judge.validText(text) {
				t.Fatalf("%s accepts %s: %t", schema, text, accepts(g, text))
			}
		}
	}
}

// randomSchema combines keywords blindly, so many of its results are refused.
func randomSchema(random *rand.Rand, depth int) string {
	keywords := []string{
		`"type": "object"`, `"type": ["string", "null"]`, `"type": "integer"`, `"type": "array"`, `"const": 1`,
		`"enum": ["a", "bb", 2, null, {"a": 1}, [1]]`, `"minLength": 2`, `"maxLength": 3`, `"pattern": "^a"`, `"minimum": 2`,
		`"maximum": 1`, `"minItems": 1`, `"maxItems": 2`, `"required": ["a"]`, `"required": ["b"]`, `"maxProperties": 1`,
		`"minProperties": 1`, `"additionalProperties": false`, `"minProperties": 2`, `"minItems": 3`, `"uniqueItems": true`,
		`"type": "boolean"`, `"type": "number"`, `"multipleOf": 2`, `"dependencies": {"a": ["b"]}`, `"dependencies": {"b": ["a", "c"]}`,
	}
	if depth > 0 {
		keywords = append(keywords, `"properties": {"a": §, "b": §}`, `"properties": {"a": §}`, `"properties": {"b": {"$ref": "#"}}`,
			`"additionalProperties": §`, `"items": §`, `"prefixItems": [§]`, `"propertyNames": §`,
			`"anyOf": [§, §]`, `"allOf": [§, §]`, `"oneOf": [§, §]`, `"oneOf": [§, §, §]`, `"not": §`, `"if": §, "then": §, "else": §`,
			`"items": §, "uniqueItems": true`, `"contains": §`, `"patternProperties": {"^a": §, "[b0]": §}`, `"dependentSchemas": {"a": §}`)
	}
	chosen := make([]string, 1+random.IntN(3))
	for i := range chosen {
		chosen[i] = keywords[random.IntN(len(keywords))]
	}
	schema := "{" + strings.Join(chosen, ", ") + "}"
	for strings.Contains(schema, "§") {
		schema = strings.Replace(schema, "§", randomSchema(random, depth-1), 1)
	}
	return schema
}

func checkRandomSchema(t *testing.T, seed uint64) (compiled bool) {
	random := rand.New(rand.NewPCG(seed, 8))
	schema := randomSchema(random, 3)
	g, err := Compile(t.Context(), Schema("s", []byte(schema)))
	if err != nil {
		return false
	}
	for range 4 {
		if text, ended := randomOutput(t, g, random, 100, nil); ended && !(oracle{decode(schema)}).validText(text) {
			t.Fatalf("%s allows %s", schema, text)
		}
	}
	return true
}

func TestRandomSchemasGiveValidOutput(t *testing.T) {
	const seeds = 300
	compiled := 0
	for seed := range uint64(seeds) {
		if checkRandomSchema(t, seed) {
			compiled++
		}
	}
	if compiled < seeds/2 {
		t.Errorf("only %d of %d schemas compiled", compiled, seeds)
	}
}

func FuzzRandomSchema(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRandomSchema(t, seed) })
}

func FuzzCompile(f *testing.F) {
	for _, c := range readCases(f) {
		f.Add(c.schema)
	}
	f.Fuzz(func(t *testing.T, schema string) {
		g, err := Compile(t.Context(), Schema("s", []byte(schema)))
		if err != nil {
			return
		}
		if text, ended := randomOutput(t, g, rand.New(rand.NewPCG(9, 9)), 50, nil); ended && !(oracle{true}).validText(text) {
			t.Errorf("%s allows %q, which is not JSON", schema, text)
		}
	})
}

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	cache := newLRU[int](5)
	cache.put(digest{1}, 1, 2)
	cache.put(digest{2}, 2, 2)
	cache.get(digest{1})
	cache.put(digest{3}, 3, 2)
	for key, want := range []int{0, 1, 0, 3} {
		if got, _ := cache.get(digest{byte(key)}); got != want {
			t.Errorf("key %d holds %d, want %d", key, got, want)
		}
	}
}
