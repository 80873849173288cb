package grammar

import (
	"encoding/json"
	"slices"
	"strings"
)

// Spec describes a set of texts. It is UTF-8, so it travels as a string, and
// equal Specs compile to equal grammars in every process. The empty Spec stands
// for no constraint, and does not compile.
type Spec string

// specNode is a Spec as JSON. A kind that a peer does not know is an error there.
type specNode struct {
	Kind  string     `json:"kind"`
	Name  string     `json:"name,omitempty"`
	Text  string     `json:"text,omitempty"`
	Parts []specNode `json:"parts,omitempty"`

	Markers   []string `json:"markers,omitempty"`
	MaxTokens int      `json:"max_tokens,omitempty"`
	Notation  Notation `json:"notation,omitzero"`
}

const (
	kindLiteral       = "literal"
	kindSchema        = "schema"
	kindObjectSchema  = "object"
	kindSequence      = "sequence"
	kindEither        = "either"
	kindRepeat        = "repeat"
	kindArguments     = "arguments"
	kindRegex         = "regex"
	kindTextWithout   = "text_without"
	kindNotFollowedBy = "not_followed_by"
	kindUntil         = "until"
)

// JSONObject is any JSON object.
func JSONObject() Spec { return ObjectSchema("json_object", []byte("{}")) }

// Schema is the JSON values that a JSON Schema allows. The paths in Compile's
// errors start with name, such as "response_format.json_schema.schema".
func Schema(name string, schema []byte) Spec {
	return specNode{Kind: kindSchema, Name: name, Text: string(schema)}.spec()
}

// ObjectSchema is Schema, narrowed to objects.
func ObjectSchema(name string, schema []byte) Spec {
	return specNode{Kind: kindObjectSchema, Name: name, Text: string(schema)}.spec()
}

// Arguments is ObjectSchema, written in notation. It is the empty text for an
// object with no members, unless notation has Open or Close.
func Arguments(name string, schema []byte, notation Notation) Spec {
	return specNode{Kind: kindArguments, Name: name, Text: string(schema), Notation: notation}.spec()
}

// Regex is the texts that pattern matches from start to end. It has the syntax
// of JSON Schema's "pattern". Compile's errors start with name.
func Regex(name, pattern string) Spec {
	return specNode{Kind: kindRegex, Name: name, Text: pattern}.spec()
}

// TextWithout is any bytes, or none, among which no marker begins: not even one
// that only the text after them would complete. So in
// Sequence(TextWithout(m), Literal(m)) the literal is the first m that a reader
// finds. With no markers it is any text.
func TextWithout(markers ...string) Spec {
	return specNode{Kind: kindTextWithout, Markers: markers}.spec()
}

// NotFollowedBy is the empty text, where the rest of the output starts with none
// of markers. It keeps two readings of an output apart:
//
//	Sequence(Either(Sequence(Literal("<think>"), Until("</think>", n)), NotFollowedBy("<think>")), answer)
//
// Like TextWithout, it does not look into a Schema or Arguments that follows.
func NotFollowedBy(markers ...string) Spec {
	return specNode{Kind: kindNotFollowedBy, Markers: markers}.spec()
}

// Until is TextWithout(marker) and then marker. Once that text has taken
// maxTokens tokens, only the longest token that goes on to spell marker is
// allowed, whatever other readings the output has. A negative maxTokens is no limit.
//
// A Spec has one budget: all its Untils that have a limit must have the same,
// and their tokens count together, also when one is repeated.
func Until(marker string, maxTokens int) Spec {
	if maxTokens < 0 {
		return Sequence(TextWithout(marker), Literal(marker))
	}
	return specNode{Kind: kindUntil, Text: marker, MaxTokens: maxTokens}.spec()
}

// Literal is text as it stands.
func Literal(text string) Spec { return specNode{Kind: kindLiteral, Text: text}.spec() }

// Choice is any one of texts, as it stands.
func Choice(texts ...string) Spec {
	options := make([]Spec, len(texts))
	for i, text := range texts {
		options[i] = Literal(text)
	}
	return Either(options...)
}

// Sequence is each of parts in turn.
func Sequence(parts ...Spec) Spec { return compose(kindSequence, parts...) }

// Either is any one of options.
func Either(options ...Spec) Spec { return compose(kindEither, options...) }

// Optional is item or the empty text.
func Optional(item Spec) Spec { return Either(item, Literal("")) }

// Repeat is item once or more, with separator between.
func Repeat(item, separator Spec) Spec { return compose(kindRepeat, item, separator) }

func (n specNode) spec() Spec {
	encoded, _ := json.Marshal(n) // strings always encode
	return Spec(encoded)
}

// withoutBudget returns n with every limit of tokens at 0.
func (n specNode) withoutBudget() specNode {
	n.MaxTokens, n.Parts = 0, slices.Clone(n.Parts)
	for i, part := range n.Parts {
		n.Parts[i] = part.withoutBudget()
	}
	return n
}

func compose(kind string, parts ...Spec) Spec {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return Spec(`{"kind":"` + kind + `","parts":[` + strings.Join(texts, ",") + `]}`)
}
