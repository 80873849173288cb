package grammar

import (
	"cmp"
	"errors"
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
	not                 *schema
	// unenforced is about the first keyword that no rule can express.
	unenforced error
	// avoided holds the strings or the numbers that the output keeps away from, so as not to fit another schema.
	avoided *dfa

	bounds     []bound
	multipleOf *big.Rat

	length          span
	pattern, format string

	itemCount   span
	prefixItems []*schema
	items       *schema
	uniqueItems bool
	contains    *schema
	// containsCount bounds the items that fit contains.
	containsCount span

	memberCount   span
	properties    map[string]*schema
	propertyOrder []string
	required      []string
	additional    *schema
	propertyNames *schema
	patterned     []patternedMember
	dependencies  []dependency
	// listsMembers is set if the schema has properties or patternProperties.
	listsMembers bool
	// discriminator holds the member that Pydantic needs, though it leaves one with a default out of "required".
	discriminator []string
}

// A patternedMember is an entry of patternProperties.
type patternedMember struct {
	pattern string
	value   *schema
}

// A dependency says that an object with the member name has the member needs too.
type dependency struct{ name, needs string }

// asserts reports whether s says anything of its own, apart from combining others.
func (s *schema) asserts() bool {
	return s.types != anyType || s.hints != 0 || s.enum != nil || s.unenforced != nil
}

func (s *schema) item(index int) *schema {
	if index < len(s.prefixItems) {
		return s.prefixItems[index]
	}
	return s.items
}

func (c *compiler) typeSchema(path string, types typeSet) *schema {
	// Each schema below this one repeats its path.
	path = clipPath(path)
	c.grow(2 + len(path)/64)
	c.schemas++
	return &schema{
		id: c.schemas, path: path, types: types,
		length: anyCount, itemCount: anyCount, memberCount: anyCount, containsCount: span{1, unbounded},
	}
}

// allOf returns the schema of the values that fit each of schemas that is not nil.
func (c *compiler) allOf(path string, schemas ...*schema) *schema {
	s := c.typeSchema(path, anyType)
	s.allOf = slices.DeleteFunc(slices.Clone(schemas), func(part *schema) bool { return part == nil })
	return s
}

func (c *compiler) anyOf(path string, schemas ...*schema) *schema {
	s := c.typeSchema(path, anyType)
	s.anyOf = schemas
	return s
}

// negation returns the schema of the values that fail one of schemas. It is always
// the same one, so that a recursive schema yields finitely many.
func (c *compiler) negation(schemas ...*schema) *schema {
	return memo(c.negations, idsOf(schemas), func() *schema {
		s := c.typeSchema(schemas[0].path, anyType)
		s.not = c.allOf(s.path, schemas...)
		return s
	})
}

// withMember returns the schema of the objects whose member name, if they have it, fits value.
func (c *compiler) withMember(path, name string, value *schema) *schema {
	s := c.typeSchema(path, anyType)
	s.hints, s.properties, s.propertyOrder = typeObject, map[string]*schema{name: value}, []string{name}
	return s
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
		whole = d.anyOf(path, s, d.typeSchema(path, typeNull))
	}
	d.parsed[o], d.all = whole, append(d.all, whole)
	if o != d.root && changesBase(o) && d.hasReference(o) {
		s.unenforced = unenforceable(path+".$id", "not supported below the root, where it changes the meaning of $ref")
		return whole
	}
	for _, keyword := range o.keys {
		switch err := attempt(func() { d.readKeyword(s, o, keyword) }); {
		case errors.As(err, new(unenforceableError)):
			s.unenforced = cmp.Or(s.unenforced, err)
		case err != nil && !d.lenient:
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
	if root, isObject := d.root.(*object); isObject {
		// A document may refer to itself by its full name.
		id, _ := root.values["$id"].(string)
		pointer = strings.TrimPrefix(pointer, strings.TrimSuffix(id, "#"))
	}
	if err != nil || pointer != "#" && !strings.HasPrefix(pointer, "#/") {
		cannotEnforce(path, `%q is not supported: a reference must be "#" or start with "#/"`, reference)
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

// changesBase reports whether o has an $id that is more than a fragment.
func changesBase(o *object) bool {
	id, _ := o.values["$id"].(string)
	return id != "" && id[0] != '#'
}

func (d *document) hasReference(value any) bool {
	d.spend(1)
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, d.hasReference)
	case *object:
		return slices.ContainsFunc(value.keys, func(key string) bool { return key == "$ref" || d.hasReference(value.values[key]) })
	}
	return false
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
	if s.not != nil {
		refuseLoop(s.not, finished)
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
