package grammar

import (
	"encoding/json"
	"math/big"
	"net/mail"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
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
		return reflect.DeepEqual(argument, value)
	case "enum":
		return slices.ContainsFunc(list, func(option any) bool { return reflect.DeepEqual(option, value) })
	case "not":
		return !o.valid(argument, value)
	case "allOf":
		return fitting() == len(list)
	case "anyOf":
		return fitting() > 0
	case "oneOf":
		return fitting() == 1
	case "$ref":
		target := o.root
		for _, step := range strings.Split(argument.(string), "/")[1:] {
			target = target.(map[string]any)[strings.ReplaceAll(step, "~1", "/")]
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

func stringHolds(keyword string, argument any, value string) bool {
	if keyword == "pattern" {
		found, _ := regexp2.MustCompile(argument.(string), regexp2.ECMAScript).MatchString(value)
		return found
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
		return otherFormats[argument].MatchString(value)
	}
	return err == nil
}

func (o oracle) itemsHold(schema map[string]any, keyword string, items []any) bool {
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
	if keyword == "required" {
		return !slices.ContainsFunc(schema[keyword].([]any), func(name any) bool {
			_, present := members[name.(string)]
			return !present
		})
	}
	properties, _ := schema["properties"].(map[string]any)
	for name, value := range members {
		declared, isDeclared := properties[name]
		if keyword == "properties" && !o.valid(declared, value) ||
			keyword == "additionalProperties" && !isDeclared && !o.valid(schema[keyword], value) ||
			keyword == "propertyNames" && !o.valid(schema[keyword], name) {
			return false
		}
	}
	return true
}
