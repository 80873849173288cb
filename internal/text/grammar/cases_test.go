package grammar

import (
	"os"
	"strings"
	"testing"
)

// A schemaCase is a paragraph of testdata/schemas.txt.
type schemaCase struct {
	name, schema      string
	accepted, refused []string
}

func readCases(t testing.TB) (cases []schemaCase) {
	t.Helper()
	file, err := os.ReadFile("testdata/schemas.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, paragraph := range strings.Split(strings.TrimSpace(string(file)), "\n\n")[1:] {
		lines := strings.Split(paragraph, "\n")
		c := schemaCase{name: lines[0]}
		for _, line := range lines[1:] {
			switch line = strings.ReplaceAll(line, "⏎", "\n"); line[:2] {
			case "+ ":
				c.accepted = append(c.accepted, strings.Split(line[2:], " ¦ ")...)
			case "- ":
				c.refused = append(c.refused, strings.Split(line[2:], " ¦ ")...)
			default:
				c.schema += line
			}
		}
		cases = append(cases, c)
	}
	return cases
}

func forEachCase(t *testing.T, test func(*testing.T, schemaCase, *Grammar)) {
	for _, c := range readCases(t) {
		t.Run(c.name, func(t *testing.T) { test(t, c, mustCompile(t, Schema("schema", []byte(c.schema)))) })
	}
}

func mustCompile(t testing.TB, spec Spec) *Grammar {
	t.Helper()
	g, err := Compile(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// testVocabulary has each byte at its own id, then tokens that straddle the
// parts of JSON and of characters, a repeat, and a special token.
var testVocabulary = func() *Vocabulary {
	var tokens [][]byte
	for b := range 256 {
		tokens = append(tokens, []byte{byte(b)})
	}
	for text := range strings.SplitSeq(`{"|":|": |":"|": "|",|", "|"}|"]|"}}|}]|},{"|[]|{}|[[|]]|],|, |""|,"|true|false|null|ull|`+
		`,1]|1,1|,10|],0|],"|","a|","a"|"",""|, "|,true|],[|[],[]|"a"| "|`+
		`\"|\\|\n|\u|\u00|\ud83d|\ude00|\ud|00|10|12|.5|0.|-1|e+|1,|9}|name|na|me"|abc|ab|a|the| the|abcdefgh|@a.co|`+
		"é|é\"|日本|本\xe8|\xe6\x97|\xa5\xe6|\x9c\xac|😀|\xf0\x9f|\x98\x80|\xed\xa0|\xc0\x80|\ufffd|\n  |{\n|,\n |  |\n}|\t\t|", "|") {
		tokens = append(tokens, []byte(text))
	}
	return NewVocabulary(tokens)
}()

func accepts(g *Grammar, text string) bool {
	m := g.Matcher(testVocabulary)
	for _, b := range []byte(text) {
		if m.Advance(int32(b)) != nil {
			return false
		}
	}
	return m.CanEnd()
}

func allowed(t testing.TB, m *Matcher) Mask {
	t.Helper()
	mask, err := m.Allowed()
	if err != nil {
		t.Fatal(err)
	}
	return mask
}

func advance(t testing.TB, m *Matcher, tokens ...int32) {
	t.Helper()
	for _, token := range tokens {
		if err := m.Advance(token); err != nil {
			t.Fatal(err)
		}
	}
}
