package grammar

import (
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// unsupported holds the keywords of drafts 3 to 2020-12 that change what is
// valid and are not enforced. Any other unknown keyword is an annotation.
var unsupported = []string{
	"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef", "divisibleBy", "disallow", "extends",
}

func (d *document) readKeyword(s *schema, o *object, keyword string) {
	path, value := s.path+"."+keyword, o.values[keyword]
	switch {
	case value == nil && keyword != "const":
		// Clients write null for a keyword that they leave unset.
	case slices.Contains(unsupported, keyword):
		cannotEnforce(path, "this keyword is not supported")
	case readNumberKeyword(s, o, keyword):
		s.hints |= typeNumber
	case d.readStringKeyword(s, keyword, value):
		s.hints |= typeString
	case d.readArrayKeyword(s, o, keyword):
		s.hints |= typeArray
	case d.readObjectKeyword(s, keyword, value):
		s.hints |= typeObject
	case keyword == "type":
		s.types &= readTypes(path, value)
	case keyword == "const":
		s.restrictTo([]any{value})
	case keyword == "enum":
		s.restrictTo(as[[]any](path, value, "a list"))
	case keyword == "$ref":
		s.allOf = append(s.allOf, d.resolve(path, as[string](path, value, "a string")))
	case keyword == "allOf":
		s.allOf = append(s.allOf, d.parseList(path, value)...)
	case keyword == "anyOf":
		s.anyOf = d.parseList(path, value)
	case keyword == "oneOf":
		s.oneOf = d.parseList(path, value)
	case keyword == "not":
		// zod writes {"not": {}} for a value that must be absent.
		if negated, isObject := value.(*object); value == true || isObject && len(negated.keys) == 0 {
			s.types = 0
		} else {
			s.not = d.parse(path, value)
		}
	case keyword == "if":
		s.allOf = append(s.allOf, d.conditional(s.path, o))
	}
}

// conditional returns if, then and else as two alternatives.
func (d *document) conditional(path string, o *object) *schema {
	read := func(keyword string) *schema {
		if o.values[keyword] == nil {
			return nil
		}
		return d.parse(path+"."+keyword, o.values[keyword])
	}
	condition := read("if")
	return d.anyOf(path+".if", d.allOf(path, condition, read("then")), d.allOf(path, d.negation(condition), read("else")))
}

func readTypes(path string, value any) (types typeSet) {
	names, isList := value.([]any)
	if !isList {
		names = []any{value}
	}
	for _, element := range names {
		name := as[string](path, element, "a type's name or a list of them")
		if typesByName[name] == 0 {
			refuse(path, "unknown type %q", name)
		}
		types |= typesByName[name]
	}
	return types
}

func (s *schema) restrictTo(values []any) {
	kept, ids := []any{}, map[string]bool{}
	for _, value := range values {
		if id := string(appendIdentity(nil, value)); s.enum == nil || s.enumIDs[id] {
			kept, ids[id] = append(kept, value), true
		}
	}
	s.enum, s.enumIDs = kept, ids
}

func readNumberKeyword(s *schema, o *object, keyword string) bool {
	read := func() *big.Rat { return as[number](s.path+"."+keyword, o.values[keyword], "a number").value }
	switch keyword {
	case "minimum":
		s.bounds = append(s.bounds, bound{read(), above, o.values["exclusiveMinimum"] == true})
	case "maximum":
		s.bounds = append(s.bounds, bound{read(), below, o.values["exclusiveMaximum"] == true})
	case "exclusiveMinimum", "exclusiveMaximum":
		// In draft 4 and OpenAPI 3.0 these are flags on the two above.
		if _, isFlag := o.values[keyword].(bool); !isFlag {
			side := below
			if keyword == "exclusiveMinimum" {
				side = above
			}
			s.bounds = append(s.bounds, bound{read(), side, true})
		}
	case "multipleOf":
		s.multipleOf = read()
		if s.multipleOf.Sign() <= 0 {
			refuse(s.path+"."+keyword, "must be above 0")
		}
	default:
		return false
	}
	return true
}

func (d *document) readStringKeyword(s *schema, keyword string, value any) bool {
	switch path := s.path + "." + keyword; keyword {
	case "minLength", "maxLength":
		s.length.read(path, keyword, value)
	case "pattern":
		d.readPattern(s, as[string](path, value, "a string"))
	case "format":
		format := as[string](path, value, "a string")
		if _, enforced := formats[format]; !enforced {
			return false
		}
		s.format = format
	default:
		return false
	}
	return true
}

// lengthLookahead is how a pattern bounds the length of a text, perhaps without a final dot, as in zod's host names.
var lengthLookahead = regexp.MustCompile(`^\^\(\?=\.\{(\d{1,6}),(\d{1,6})\}(\\\.\?)?\$\)([^|]*)$`)

// readPattern turns such a lookahead into a count, since an automaton would need its states again for each length.
func (d *document) readPattern(s *schema, pattern string) {
	found := lengthLookahead.FindStringSubmatch(pattern)
	if found == nil {
		s.pattern = pattern
		return
	}
	least, _ := strconv.Atoi(found[1]) // six digits at most
	most, _ := strconv.Atoi(found[2])
	s.pattern = `^(?=.*$)` + found[4]
	within, dotted := d.typeSchema(s.path, anyType), d.typeSchema(s.path, 0)
	within.hints, within.length = typeString, span{least, most}
	if found[3] != "" {
		dotted.types, dotted.length, dotted.pattern = typeString, span{most + 1, most + 1}, `\.$`
	}
	s.allOf = append(s.allOf, d.anyOf(s.path, within, dotted))
}

func (d *document) readArrayKeyword(s *schema, o *object, keyword string) bool {
	// Before draft 2020-12 a tuple was a list in items, with additionalItems for the rest.
	_, oldTuple := o.values["items"].([]any)
	switch path, value := s.path+"."+keyword, o.values[keyword]; {
	case keyword == "minItems", keyword == "maxItems":
		s.itemCount.read(path, keyword, value)
	case keyword == "prefixItems", keyword == "items" && oldTuple:
		s.prefixItems = d.parseList(path, value)
	case keyword == "items", keyword == "additionalItems" && oldTuple:
		s.items = d.parse(path, value)
	case keyword == "uniqueItems" && value != false:
		s.uniqueItems = as[bool](path, value, "true or false")
	case keyword == "contains":
		s.contains = d.parse(path, value)
	case keyword == "minContains", keyword == "maxContains":
		s.containsCount.read(path, keyword, value)
	default:
		return false
	}
	return true
}

func (d *document) readObjectKeyword(s *schema, keyword string, value any) bool {
	switch path := s.path + "." + keyword; keyword {
	case "minProperties", "maxProperties":
		s.memberCount.read(path, keyword, value)
	case "properties":
		declared := as[*object](path, value, "an object")
		s.properties, s.propertyOrder, s.listsMembers = map[string]*schema{}, declared.keys, true
		for _, name := range declared.keys {
			s.properties[name] = d.parse(path+"."+name, declared.values[name])
		}
	case "patternProperties":
		declared := as[*object](path, value, "an object")
		s.listsMembers = true
		for _, pattern := range declared.keys {
			s.patterned = append(s.patterned, patternedMember{pattern, d.parse(path+"."+pattern, declared.values[pattern])})
		}
	case "required":
		s.required = readNames(path, value)
	case "dependencies", "dependentRequired", "dependentSchemas":
		declared := as[*object](path, value, "an object")
		for _, name := range declared.keys {
			d.readDependency(s, path+"."+name, name, declared.values[name])
		}
	case "discriminator":
		name, isString := value.(string)
		if o, isObject := value.(*object); isObject {
			name, isString = o.values["propertyName"].(string)
		}
		if !isString {
			return false
		}
		s.discriminator = []string{name}
	case "additionalProperties":
		s.additional = d.parse(path, value)
	case "propertyNames":
		s.propertyNames = d.parse(path, value)
	default:
		return false
	}
	return true
}

func readNames(path string, value any) (names []string) {
	for _, name := range as[[]any](path, value, "a list of names") {
		names = append(names, as[string](path, name, "a list of names"))
	}
	return names
}

// readDependency reads what an object with the member name must have or fit.
func (d *document) readDependency(s *schema, path, name string, value any) {
	if _, isList := value.([]any); isList {
		for _, needed := range readNames(path, value) {
			s.dependencies = append(s.dependencies, dependency{name, needed})
		}
		return
	}
	present := d.typeSchema(path, typeObject)
	present.required, present.allOf = []string{name}, []*schema{d.parse(path, value)}
	s.allOf = append(s.allOf, d.anyOf(path, d.withMember(path, name, d.typeSchema(path, 0)), present))
}

// read sets the end of s that keyword names.
func (s *span) read(path, keyword string, value any) {
	const what = "a whole number, 0 or more"
	given := as[number](path, value, what).value
	if !given.IsInt() || given.Sign() < 0 {
		refuse(path, "must be %s", what)
	}
	count := unbounded
	if given.Num().Cmp(big.NewInt(unbounded)) < 0 {
		count = int(given.Num().Int64())
	}
	if strings.HasPrefix(keyword, "min") {
		s.min = count
	} else {
		s.max = count
	}
}
