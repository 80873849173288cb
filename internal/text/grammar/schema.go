package grammar

import (
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// schema is one JSON Schema, with its references resolved. A nil *schema allows anything.
type schema struct {
	id   int
	path string

	types typeSet
	// hints holds the types that the keywords speak of.
	hints typeSet
	// enum is nil if any value will do. enumIDs holds the identity of each.
	enum    []any
	enumIDs map[string]bool

	allOf, anyOf, oneOf []*schema

	bounds     []bound
	multipleOf *big.Rat

	length          span
	pattern, format string

	itemCount   span
	prefixItems []*schema
	items       *schema

	memberCount   span
	properties    map[string]*schema // nil without the keyword
	propertyOrder []string
	required      []string
	additional    *schema
	propertyNames *schema
}

// asserts reports whether s says anything of its own, apart from combining others.
func (s *schema) asserts() bool { return s.types != anyType || s.hints != 0 || s.enum != nil }

func (s *schema) item(index int) *schema {
	if index < len(s.prefixItems) {
		return s.prefixItems[index]
	}
	return s.items
}

func (s *schema) member(name string) *schema {
	if declared := s.properties[name]; declared != nil {
		return declared
	}
	return s.additional
}

func (c *compiler) typeSchema(path string, types typeSet) *schema {
	// Each schema below this one repeats its path.
	path = clipPath(path)
	c.grow(2 + len(path)/64)
	c.schemas++
	return &schema{id: c.schemas, path: path, types: types, length: anyCount, itemCount: anyCount, memberCount: anyCount}
}

// A document is the JSON that references are resolved in. Definitions that
// nothing refers to are never read.
type document struct {
	*compiler
	name   string
	root   any
	parsed map[*object]*schema
	all    []*schema
}

func (c *compiler) parseSchema(name, text string) *schema {
	c.path = name
	d := &document{compiler: c, name: name, root: decodeJSON(name, text), parsed: map[*object]*schema{}}
	root := d.parse(name, d.root)
	finished := map[*schema]bool{}
	for _, s := range d.all {
		refuseLoop(s, finished)
	}
	return root
}

func (d *document) parse(path string, value any) *schema {
	switch value {
	case true:
		return d.typeSchema(path, anyType)
	case false:
		return d.typeSchema(path, 0)
	}
	o := as[*object](path, value, "a schema: an object or a boolean")
	if s := d.parsed[o]; s != nil {
		return s
	}
	s := d.typeSchema(path, anyType)
	whole := s
	if o.values["nullable"] == true {
		whole = d.typeSchema(path, anyType)
		whole.anyOf = []*schema{s, d.typeSchema(path, typeNull)}
	}
	d.parsed[o], d.all = whole, append(d.all, whole)
	for _, keyword := range o.keys {
		if err := attempt(func() { d.readKeyword(s, o, keyword) }); err != nil && !d.lenient {
			panic(refusal{err})
		}
	}
	return whole
}

func (d *document) parseList(path string, value any) []*schema {
	list := as[[]any](path, value, "a list of schemas")
	schemas := make([]*schema, len(list))
	for i, element := range list {
		schemas[i] = d.parse(path+"["+strconv.Itoa(i)+"]", element)
	}
	return schemas
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (d *document) resolve(path, reference string) *schema {
	pointer, err := url.PathUnescape(reference)
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		refuse(path, `%q is not supported: a reference must be "#" or start with "#/"`, reference)
	}
	target, targetPath := d.root, d.name
	for _, step := range strings.Split(pointer, "/")[1:] {
		step = pointerEscapes.Replace(step)
		found := false
		switch parent := target.(type) {
		case *object:
			target, found = parent.values[step]
			targetPath += "." + step
		case []any:
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent) {
				target, found = parent[i], true
				targetPath += "[" + step + "]"
			}
		}
		if !found {
			refuse(path, "%q points to nothing", reference)
		}
	}
	return d.parse(targetPath, target)
}

// refuseLoop finds a schema that is defined by itself with no object or array between.
func refuseLoop(s *schema, finished map[*schema]bool) {
	done, begun := finished[s]
	if done {
		return
	}
	if begun {
		refuse(s.path, "$ref leads back here with no object or array between")
	}
	finished[s] = false
	for _, part := range slices.Concat(s.allOf, s.anyOf, s.oneOf) {
		refuseLoop(part, finished)
	}
	finished[s] = true
}

func as[T any](path string, value any, what string) T {
	typed, ok := value.(T)
	if !ok {
		refuse(path, "must be %s", what)
	}
	return typed
}
