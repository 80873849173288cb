package jinja

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
)

// The language is compared with transformers in the parent package's tests.
// These cover where it stops.

var testLimits = Limits{Steps: 50_000, Bytes: 1 << 22, Text: 1 << 16}

func run(source string, variables map[string]any) (string, error) {
	template, err := Parse(source)
	if err != nil {
		return "", err
	}
	return template.Render(variables, testLimits)
}

func checkErrors(t *testing.T, wanted map[string]string) {
	t.Helper()
	for source, want := range wanted {
		if _, err := run(source, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.120s: error %v, want one with %q", source, err, want)
		}
	}
}

func TestUnsupportedConstructsAreNamed(t *testing.T) {
	checkErrors(t, map[string]string{
		"a\n\n{% extends 'a' %}":                       `line 3: tag "extends" is not supported`,
		"{% call f() %}{% endcall %}":                  `tag "call"`,
		"{% for a in b recursive %}{% endfor %}":       `"recursive"`,
		"{{ a | wordwrap }}":                           `filter "wordwrap"`,
		"{% if 0 %}\n{% elif a is lower %}{% endif %}": `line 2: test "lower"`,
		"{{ [1] | map('center') }}":                    `filter "center"`,
		"{{ 'a'.zfill(3) }}":                           `"zfill"`,
		"{{ cycler(1) }}":                              `"cycler"`,
		"{{ f(*a, 1) }}":                               "cannot follow",
		"{{ '7' | int(base=8) }}":                      `argument "base"`,
		"{{ 'a'.find('a', 1) }}":                       "find is supported with at most 1",
		"{{ '%5.2f' % 1 }}":                            `format "%5"`,
		"{{ '{:>4}'.format(1) }}":                      `field ":>4"`,
		"{{ 2 ** 64 }}":                                "beyond 64 bits",
		`{{ '\N{DASH}' }}`:                             `escape \N`,
	})
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	// grow repeats an assignment to ns.a, then prints result.
	grow := func(start, next, times, result string) string {
		return "{% set ns = namespace(a=" + start + ") %}{% for _ in range(" + times + ") %}" +
			"{% set ns.a = " + next + " %}{% endfor %}{{ " + result + " }}"
	}
	const steps, bytes, text, depth, nesting = "steps", "handles more than", "builds a value", "recurses too deeply", "nested too deeply"
	checkErrors(t, map[string]string{
		"{% for a in range(999) %}{% for b in range(99) %}{% endfor %}{% endfor %}": steps,
		"{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}":   steps,
		grow("[]", "[ns.a, ns.a]", "60", "ns.a == ns.a"):                            steps,
		grow("'a' * 60000", "ns.a | upper", "999", "1"):                             bytes,
		grow("'a'", "ns.a ~ ns.a", "60", "1"):                                       text,
		grow("[1]", "ns.a + ns.a", "60", "1"):                                       text,
		grow("'aa'", "ns.a.replace('a', ns.a)", "9", "1"):                           text,
		grow("'aaaa'", "[ns.a, ns.a]", "60", "ns.a | tojson"):                       text,
		grow("[]", "[ns.a]", "3000", "ns.a"):                                        depth,
		"{% for a in range(999) %}{{ 'a' * 99 }}{% endfor %}":                       text,
		"{{ 'a' * 9000000000000000000 }}":                                           text,
		"{{ [1] * 9000000000000000000 }}":                                           text,
		"{{ [1] | tojson(indent=9000000000) }}":                                     text,
		"{% macro f(a=f()) %}{% endmacro %}{{ f() }}":                               depth,
		"{{ 1" + strings.Repeat("+1", 3000) + " }}":                                 depth,
		"{{ " + strings.Repeat("(", 3000) + " }}":                                   nesting,
		"{{ " + strings.Repeat("not ", 3000) + " }}":                                nesting,
		strings.Repeat("{% if 1 %}", 300):                                           nesting,
	})
}

func TestErrorOfFuncIsWrapped(t *testing.T) {
	cause := errors.New("refused")
	_, err := run("\n{{ refuse('a') }}", map[string]any{"refuse": Func(func(string) (string, error) { return "", cause })})
	if !errors.Is(err, cause) || err.Error() != "line 2: refused" {
		t.Errorf("error %v, want the cause after its line", err)
	}
}

// FuzzRender checks that any template ends, without a panic, within its limits and always alike.
func FuzzRender(f *testing.F) {
	constructs, err := os.ReadFile("../testdata/constructs.txt")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(constructs)) {
		f.Add(strings.ReplaceAll(line, "⏎", "\n"))
	}
	data, err := FromJSON([]byte(`{"z": 1.0, "items": [1, null], "role": "user", "huge": 100000000000000000000}`))
	if err != nil {
		f.Fatal(err)
	}
	variables := map[string]any{"numbers": []any{3, 1, 2}, "data": data, "messages": []any{data}}
	f.Fuzz(func(t *testing.T, source string) {
		text, _ := run(source, variables)
		if again, _ := run(source, variables); again != text || len(text) > testLimits.Text {
			t.Errorf("rendered %q, then %q", text, again)
		}
	})
}

// FuzzJSON checks FromJSON against encoding/json, and that tojson's output reads back as itself.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"b": [1, 1.0, -0.0, 1e-7, "\ud83d\u0000é"], "a": {}, "b": null}`, `{"a"}`, `[1,]`, `1 2`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > maxJSONDepth {
			t.Skip()
		}
		value, err := FromJSON(data)
		if (err == nil) != json.Valid(data) {
			t.Fatalf("FromJSON(%q) has error %v", data, err)
		}
		text, err := run("{{ v | tojson }}", map[string]any{"v": value})
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(text, "Infinity") {
			t.Skip() // Python writes it, but it is not JSON.
		}
		if value, err = FromJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if again, err := run("{{ v | tojson }}", map[string]any{"v": value}); again != text {
			t.Errorf("%q reads back as %q, %v", text, again, err)
		}
	})
}
