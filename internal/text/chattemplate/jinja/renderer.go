package jinja

import "strings"

const (
	// maxDepth bounds the renderer's recursion, whether through macros or values.
	maxDepth = 2000
	// itemBytes is what one item of a list counts toward Limits.Bytes.
	itemBytes = 16
)

// renderer is the state of one rendering, and keeps it inside its limits.
type renderer struct {
	limits              Limits
	steps, bytes, depth int

	line int
	out  *buffer
}

// enter counts a step that may recurse. leave must follow, unless the rendering fails.
func (r *renderer) enter() {
	r.countSteps(1)
	r.depth++
	if r.depth > maxDepth {
		panic(errorf("the template recurses too deeply"))
	}
}

func (r *renderer) leave() { r.depth-- }

func (r *renderer) countSteps(count int) {
	if count > r.limits.Steps-r.steps {
		panic(errorf("the template takes more than %d steps", r.limits.Steps))
	}
	r.steps += count
}

func (r *renderer) countBytes(bytes int) {
	if bytes > r.limits.Bytes-r.bytes {
		panic(errorf("the template handles more than %d bytes", r.limits.Bytes))
	}
	r.bytes += bytes
}

// scan counts one pass over value toward Limits.Bytes, if it is a string.
func (r *renderer) scan(value any) {
	if text, ok := value.(string); ok {
		r.countBytes(len(text))
	}
}

// reserve checks a string or list of count parts of size bytes against the limits, before it is built.
func (r *renderer) reserve(count, size int) {
	if size > 0 && count > r.limits.Text/size {
		panic(r.tooLong())
	}
	r.countBytes(count * size)
}

func (r *renderer) tooLong() failure {
	return errorf("the template builds a value of more than %d bytes", r.limits.Text)
}

// buffer builds a string within the limits.
type buffer struct {
	r    *renderer
	text strings.Builder
}

func (b *buffer) write(parts ...string) {
	for _, part := range parts {
		if b.text.Len()+len(part) > b.r.limits.Text {
			panic(b.r.tooLong())
		}
		b.r.countBytes(len(part))
		b.text.WriteString(part)
	}
}

func (b *buffer) String() string { return b.text.String() }

func (r *renderer) concat(parts ...string) string {
	b := buffer{r: r}
	b.write(parts...)
	return b.String()
}

// eval returns the value of e. Only + and set care whether a string is markup.
func (r *renderer) eval(e expression, s *scope) any {
	return plain(r.evalMarkup(e, s))
}

func (r *renderer) evalMarkup(e expression, s *scope) any {
	r.enter()
	value := e.eval(r, s)
	r.leave()
	return value
}

func (r *renderer) evalAll(list []expression, s *scope) []any {
	values := make([]any, len(list))
	for i, e := range list {
		values[i] = r.eval(e, s)
	}
	return values
}

func (r *renderer) run(body []statement, s *scope) flow {
	r.enter()
	defer r.leave()
	for _, st := range body {
		r.line = st.line
		r.countSteps(1)
		if next := st.action.run(r, s); next != flowOn {
			return next
		}
	}
	return flowOn
}

// capture runs body and returns its output.
func (r *renderer) capture(body []statement, s *scope) string {
	outer, line := r.out, r.line
	r.out = &buffer{r: r}
	r.run(body, s)
	text := r.out.String()
	r.out, r.line = outer, line
	return text
}

// scope holds the variables of the template, one pass of a loop, or one macro call.
type scope struct {
	parent    *scope
	variables map[string]any
}

func (s *scope) set(name string, value any) {
	if s.variables == nil {
		s.variables = map[string]any{}
	}
	s.variables[name] = value
}

func (s *scope) lookup(name string) any {
	for ; s != nil; s = s.parent {
		if value, ok := s.variables[name]; ok {
			return value
		}
	}
	if global, ok := globals[name]; ok {
		return &function{name: name, body: global}
	}
	return undefined{name}
}
