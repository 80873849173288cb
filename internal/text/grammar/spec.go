package grammar

import (
	"encoding/json"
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
}

const (
	kindLiteral      = "literal"
	kindSchema       = "schema"
	kindObjectSchema = "object"
	kindSequence     = "sequence"
	kindEither       = "either"
	kindRepeat       = "repeat"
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

// Repeat is item once or more, with separator between.
func Repeat(item, separator Spec) Spec { return compose(kindRepeat, item, separator) }

func (n specNode) spec() Spec {
	encoded, _ := json.Marshal(n) // strings always encode
	return Spec(encoded)
}

func compose(kind string, parts ...Spec) Spec {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return Spec(`{"kind":"` + kind + `","parts":[` + strings.Join(texts, ",") + `]}`)
}
