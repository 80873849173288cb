package grammar

import (
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A JSON value here is nil, a bool, a string, a number, a []any or an *object.

// object keeps the order of its keys, which is the order of the output.
type object struct {
	keys   []string
	values map[string]any
}

type number struct {
	text  string
	value *big.Rat
}

// These hold any float64, and keep exact arithmetic cheap.
const (
	maxNumberBytes = 100
	maxExponent    = 400
)

func decodeJSON(path, text string) any {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		refuse(path, "not JSON: %v", err)
	}
	// As in Python, the last of two equal keys counts.
	return decodeValue(path, jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), 0)
}

// decodeValue reads text that is known to be valid.
func decodeValue(path string, decoder *jsontext.Decoder, depth int) any {
	if depth > maxDepth {
		refuse(path, "nested more than %d deep", maxDepth)
	}
	switch token, _ := decoder.ReadToken(); token.Kind() {
	case '[':
		list := []any{}
		for decoder.PeekKind() != ']' {
			list = append(list, decodeValue(path, decoder, depth+1))
		}
		_, _ = decoder.ReadToken()
		return list
	case '{':
		o := &object{values: map[string]any{}}
		for decoder.PeekKind() != '}' {
			key := decodeValue(path, decoder, depth).(string)
			if _, repeated := o.values[key]; !repeated {
				o.keys = append(o.keys, key)
			}
			o.values[key] = decodeValue(path, decoder, depth+1)
		}
		_, _ = decoder.ReadToken()
		return o
	case '0':
		return decodeNumber(path, token.String())
	case '"':
		return token.String()
	case 't', 'f':
		return token.Bool()
	}
	return nil
}

func decodeNumber(path, text string) number {
	_, exponentText, hasExponent := strings.Cut(strings.ToLower(text), "e")
	exponent, err := strconv.Atoi(exponentText)
	if len(text) > maxNumberBytes || hasExponent && (err != nil || exponent > maxExponent || exponent < -maxExponent) {
		refuse(path, "the number %.30s has more than %d characters or an exponent beyond %d", text, maxNumberBytes, maxExponent)
	}
	value, _ := new(big.Rat).SetString(text)
	return number{text, value}
}

// quote spells text as a JSON string, escaping as little as it can.
func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // a bad byte becomes U+FFFD
	return string(quoted)
}

// appendIdentity appends a text that is equal for values that JSON Schema holds equal.
func appendIdentity(id []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		id = append(id, "null"...)
	case bool:
		id = strconv.AppendBool(id, value)
	case string:
		id = strconv.AppendQuote(id, value)
	case number:
		id = append(id, value.value.RatString()...)
	case []any:
		id = append(id, '[')
		for _, element := range value {
			id = appendIdentity(id, element)
		}
	case *object:
		id = append(id, '{')
		for _, key := range slices.Sorted(slices.Values(value.keys)) {
			id = appendIdentity(strconv.AppendQuote(id, key), value.values[key])
		}
	}
	return append(id, ';')
}

// typeSet is a set of JSON types. JSON Schema's "number" is two of them.
type typeSet uint8

const (
	typeNull typeSet = 1 << iota
	typeBoolean
	typeInteger
	typeFraction
	typeString
	typeArray
	typeObject

	typeNumber = typeInteger | typeFraction
	anyType    = typeObject<<1 - 1
)

var typesByName = map[string]typeSet{
	"null": typeNull, "boolean": typeBoolean, "integer": typeInteger, "number": typeNumber,
	"string": typeString, "array": typeArray, "object": typeObject,
}

func typeOf(value any) typeSet {
	switch value := value.(type) {
	case bool:
		return typeBoolean
	case string:
		return typeString
	case number:
		if value.value.IsInt() {
			return typeInteger
		}
		return typeFraction
	case []any:
		return typeArray
	case *object:
		return typeObject
	}
	return typeNull
}
