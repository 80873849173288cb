package grammar

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/google/uuid"
)

// oracle validates JSON against a schema, and shares no code with the compiler.
type oracle struct{ root any }

func decode(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // callers check that it is JSON
	return value
}

func (o oracle) validText(text string) bool {
	return utf8.ValidString(text) && json.Valid([]byte(text)) && o.valid(o.root, decode(text))
}

func (o oracle) valid(schema, value any) bool {
	keywords, isObject := schema.(map[string]any)
	if !isObject {
		return schema != false
	}
	if value == nil && keywords["nullable"] == true {
		return true
	}
	for keyword, argument := range keywords {
		if (argument != nil || keyword == "const") && !o.holds(keywords, keyword, argument, value) {
			return false
		}
	}
	return true
}

func (o oracle) holds(schema map[string]any, keyword string, argument, value any) bool {
	list, _ := argument.([]any)
	fitting := func() (count int) {
		for _, branch := range list {
			if o.valid(branch, value) {
				count++
			}
		}
		return count
	}
	switch keyword {
	case "type":
		return slices.ContainsFunc(append(list, argument), func(name any) bool { return hasType(value, name) })
	case "const":
		return equal(argument, value)
	case "enum":
		return slices.ContainsFunc(list, func(option any) bool { return equal(option, value) })
	case "not":
		return !o.valid(argument, value)
	case "if":
		if o.valid(argument, value) {
			return o.valid(schema["then"], value)
		}
		return o.valid(schema["else"], value)
	case "allOf":
		return fitting() == len(list)
	case "anyOf":
		return fitting() > 0
	case "oneOf":
		return fitting() == 1
	case "$ref":
		target := o.root
		_, fragment, _ := strings.Cut(argument.(string), "#")
		pointer, _ := url.PathUnescape(fragment)
		for _, step := range strings.Split(pointer, "/")[1:] {
			if list, isList := target.([]any); isList {
				index, _ := strconv.Atoi(step)
				target = list[index]
			} else {
				target = target.(map[string]any)[strings.ReplaceAll(step, "~1", "/")]
			}
		}
		return o.valid(target, value)
	}
	switch value := value.(type) {
	case json.Number:
		return numberHolds(schema, keyword, argument, rational(value))
	case string:
		return countHolds(keyword, "Length", argument, utf8.RuneCountInString(value)) && stringHolds(keyword, argument, value)
	case []any:
		return countHolds(keyword, "Items", argument, len(value)) && o.itemsHold(schema, keyword, value)
	case map[string]any:
		return countHolds(keyword, "Properties", argument, len(value)) && o.membersHold(schema, keyword, value)
	}
	return true
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case json.Number:
		return hasType(b, "number") && rational(a).Cmp(rational(b)) == 0
	case []any:
		return hasType(b, "array") && slices.EqualFunc(a, b.([]any), equal)
	case map[string]any:
		return hasType(b, "object") && maps.EqualFunc(a, b.(map[string]any), equal)
	}
	return a == b
}

func hasType(value, name any) bool {
	switch value := value.(type) {
	case json.Number:
		return name == "number" || name == "integer" && rational(value).IsInt()
	case string:
		return name == "string"
	case bool:
		return name == "boolean"
	case []any:
		return name == "array"
	case map[string]any:
		return name == "object"
	}
	return name == "null"
}

func rational(value any) *big.Rat {
	r, _ := new(big.Rat).SetString(string(value.(json.Number)))
	return r
}

func countHolds(keyword, suffix string, limit any, count int) bool {
	order := func() int { return big.NewRat(int64(count), 1).Cmp(rational(limit)) }
	return (keyword != "min"+suffix || order() >= 0) && (keyword != "max"+suffix || order() <= 0)
}

func numberHolds(schema map[string]any, keyword string, argument any, value *big.Rat) bool {
	if _, isNumber := argument.(json.Number); !isNumber {
		return true
	}
	switch order := value.Cmp(rational(argument)); keyword {
	case "minimum":
		return order > 0 || order == 0 && schema["exclusiveMinimum"] != true
	case "maximum":
		return order < 0 || order == 0 && schema["exclusiveMaximum"] != true
	case "exclusiveMinimum":
		return order > 0
	case "exclusiveMaximum":
		return order < 0
	case "multipleOf":
		return value.Quo(value, rational(argument)).IsInt()
	}
	return true
}

var otherFormats = map[any]*regexp.Regexp{
	"duration": regexp.MustCompile(`^P(\d+[YMWD])*(T(\d+[HMS])+)?$`),
	"hostname": regexp.MustCompile(`^\w([\w.-]*\w)?$`),
}

// finds takes a pattern that regexp2 cannot read as ECMAScript, such as one in Python's syntax, to match.
func finds(pattern, text string) bool {
	options := regexp2.ECMAScript
	if strings.Contains(pattern, `\p{`) {
		options |= regexp2.Unicode
	}
	compiled, err := regexp2.Compile(pattern, options)
	if err != nil {
		return true
	}
	found, _ := compiled.MatchString(text)
	return found
}

func stringHolds(keyword string, argument any, value string) bool {
	if keyword == "pattern" {
		return finds(argument.(string), value)
	}
	if keyword != "format" {
		return true
	}
	var err error
	switch argument {
	case "date":
		_, err = time.Parse(time.DateOnly, value)
	case "time":
		_, err = time.Parse("15:04:05Z07:00", value)
	case "date-time":
		_, err = time.Parse(time.RFC3339, value)
	case "uuid", "uuid4":
		err = uuid.Validate(value)
	case "email":
		_, err = mail.ParseAddress(value)
	case "uri":
		_, err = url.Parse(value)
	case "ipv4", "ipv6":
		address, err := netip.ParseAddr(value)
		return err == nil && address.Is4() == (argument == "ipv4")
	default:
		return otherFormats[argument] == nil || otherFormats[argument].MatchString(value)
	}
	return err == nil
}

func (o oracle) itemsHold(schema map[string]any, keyword string, items []any) bool {
	if keyword == "uniqueItems" && schema[keyword] == true {
		for i, item := range items {
			if slices.ContainsFunc(items[:i], func(earlier any) bool { return equal(earlier, item) }) {
				return false
			}
		}
	}
	if keyword == "contains" {
		count := len(slices.DeleteFunc(slices.Clone(items), func(item any) bool { return !o.valid(schema[keyword], item) }))
		return countHolds("min", "", cmp.Or[any](schema["minContains"], json.Number("1")), count) &&
			(schema["maxContains"] == nil || countHolds("max", "", schema["maxContains"], count))
	}
	if keyword != "items" && keyword != "prefixItems" {
		return true
	}
	prefix, _ := schema["prefixItems"].([]any)
	rest := schema["items"]
	if tuple, isTuple := rest.([]any); isTuple {
		prefix, rest = tuple, schema["additionalItems"]
	}
	for i, item := range items {
		if i < len(prefix) && !o.valid(prefix[i], item) || i >= len(prefix) && !o.valid(rest, item) {
			return false
		}
	}
	return true
}

func (o oracle) membersHold(schema map[string]any, keyword string, members map[string]any) bool {
	hasAll := func(names any) bool {
		return !slices.ContainsFunc(names.([]any), func(name any) bool {
			_, present := members[name.(string)]
			return !present
		})
	}
	if keyword == "required" {
		return hasAll(schema[keyword])
	}
	for name, value := range members {
		if keyword == "dependencies" || keyword == "dependentRequired" || keyword == "dependentSchemas" {
			if needs := schema[keyword].(map[string]any)[name]; hasType(needs, "array") && !hasAll(needs) || !o.valid(needs, members) {
				return false
			}
		}
		if !o.memberHolds(schema, keyword, name, value) {
			return false
		}
	}
	return true
}

func (o oracle) memberHolds(schema map[string]any, keyword, name string, value any) bool {
	properties, _ := schema["properties"].(map[string]any)
	declared, isDeclared := properties[name]
	matching := func() (schemas []any) {
		patterned, _ := schema["patternProperties"].(map[string]any)
		for pattern, s := range patterned {
			if finds(pattern, name) {
				schemas = append(schemas, s)
			}
		}
		return schemas
	}
	switch keyword {
	case "properties":
		return o.valid(declared, value)
	case "patternProperties":
		return !slices.ContainsFunc(matching(), func(s any) bool { return !o.valid(s, value) })
	case "additionalProperties":
		return isDeclared || matching() != nil || o.valid(schema[keyword], value)
	case "propertyNames":
		return o.valid(schema[keyword], name)
	}
	return true
}
