package grammar

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
)

// Grammar is a compiled Spec.
type Grammar struct {
	// digest is equal for grammars that differ only in maxTokens, so that they share masks.
	digest digest
	root   *rule
	bytes  int
	// maxTokens is the budget of its Untils.
	maxTokens int
	hasSets   bool
	omission  error
}

// Omission says why the outputs leave out a part of a schema, such as an optional member
// that cannot be enforced. It names the first such part, and is nil if there is none.
func (g *Grammar) Omission() error { return g.omission }

// Bytes is about how much memory the grammar takes. Its matchers share that.
func (g *Grammar) Bytes() int { return g.bytes }

// A queue admits as many compilations at once as its capacity. Without that bound they
// would take gigabytes, and the cores that steps and heartbeats need.
type queue chan struct{}

var (
	grammars = newLRU[*Grammar](grammarCacheBytes)
	// Every spec is tried briefly first, so that a simple one never waits behind complex ones.
	briefQueue = make(queue, max(1, runtime.GOMAXPROCS(0)/2))
	longQueue  = make(queue, cap(briefQueue))

	errNotBrief = errors.New("the spec needs a long compilation")
)

// Compile returns the grammar of spec, from a bounded cache if it can. It stops
// with ctx's error when that ends. Every other error is the fault of the spec, and
// names the place and the keyword.
func Compile(ctx context.Context, spec Spec) (*Grammar, error) {
	if len(spec) > maxSpecBytes {
		return nil, fmt.Errorf("the schemas take %d bytes, and the limit is %d", len(spec), maxSpecBytes)
	}
	key := sha256.Sum256([]byte(spec))
	for {
		g, err := grammars.load(key, func() (*Grammar, int, error) {
			g, err := compileInTurn(ctx, spec)
			if err != nil {
				return nil, 0, err
			}
			return g, g.bytes, nil
		})
		// The compilation may have been that of another caller, who has left.
		if ctx.Err() != nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			return g, err
		}
	}
}

func compileInTurn(ctx context.Context, spec Spec) (*Grammar, error) {
	if len(spec) <= briefSpecBytes {
		g, err := briefQueue.compile(ctx, spec, func() error { return errNotBrief })
		if !errors.Is(err, errNotBrief) {
			return g, err
		}
	}
	return longQueue.compile(ctx, spec, ctx.Err)
}

func (q queue) compile(ctx context.Context, spec Spec, interrupt func() error) (*Grammar, error) {
	select {
	case q <- struct{}{}:
		defer func() { <-q }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var node specNode
	if err := json.Unmarshal([]byte(spec), &node); err != nil {
		return nil, fmt.Errorf("malformed grammar: %w", err)
	}
	c := newCompiler()
	c.interrupt = interrupt
	return c.compile(node)
}

// A compiler must number states alike for equal specs, because masks outlive
// their grammar in the cache. So it never ranges over a map.
type compiler struct {
	builder
	schemas int
	// lenient skips the keywords that cannot be read.
	lenient bool
	// unfilled holds the work on rules that are already referred to.
	unfilled []func()
	gapRule  *rule
	// maxTokens is negative until an Until sets it.
	maxTokens int
	guards    map[*state]guard

	shapes        map[string][]shape // by the ids of schemas
	negations     map[string]*schema // likewise
	avoidable     map[string]bool
	writers       map[string]*writer
	guardedCopies map[string]*state
	scalars       map[string]*rule
	classes       map[string]*rule
	patterns      map[string]*dfa
	products      map[productKey]*dfa
}

func newCompiler() *compiler {
	c := &compiler{
		shapes: map[string][]shape{}, patterns: map[string]*dfa{}, products: map[productKey]*dfa{},
		negations: map[string]*schema{}, avoidable: map[string]bool{},
		maxTokens: -1, guards: map[*state]guard{},
		writers: map[string]*writer{}, guardedCopies: map[string]*state{},
		scalars: map[string]*rule{}, classes: map[string]*rule{},
	}
	c.path = "grammar"
	return c
}

func (c *compiler) compile(node specNode) (*Grammar, error) {
	var root *rule
	if err := attempt(func() { root = c.rootRule(node) }); err != nil {
		return nil, err
	}
	return &Grammar{
		digest: sha256.Sum256([]byte(node.withoutBudget().spec())), root: root, bytes: c.bytes(), maxTokens: c.maxTokens,
		hasSets: slices.ContainsFunc(c.rules, func(r *rule) bool { return r.set && r.productive }), omission: c.firstOmission(),
	}, nil
}

func (c *compiler) rootRule(node specNode) *rule {
	root := c.newRule(anyCount)
	c.fragment(root.start(), node, 0).final = true
	for i := 0; i < len(c.unfilled); i++ {
		c.unfilled[i]()
	}
	c.prune()
	for _, value := range root.requires {
		if cause := value.omission(map[*rule]bool{}); cause != nil {
			panic(refusal{cause})
		}
		if !value.productive {
			refuse(value.innermostUnproductive().path, "no value satisfies this schema")
		}
	}
	if !root.productive {
		refuse("grammar", "no text satisfies it")
	}
	return root
}

// fragment returns the state of the root rule after node.
func (c *compiler) fragment(from *state, node specNode, depth int) *state {
	if depth > maxDepth {
		refuse("grammar", "nested more than %d deep", maxDepth)
	}
	switch {
	case node.Kind == kindLiteral:
		return c.text(from, node.Text)
	case node.Kind == kindRegex:
		return c.regex(from, node.Name, node.Text)
	case node.Kind == kindTextWithout:
		return c.textWithout(from, checkedMarkers(node.Markers...), false)
	case node.Kind == kindNotFollowedBy:
		end := c.newState(from.rule)
		c.jumpUnless(from, end, checkedMarkers(node.Markers...))
		return end
	case node.Kind == kindUntil && node.MaxTokens >= 0:
		if c.maxTokens >= 0 && c.maxTokens != node.MaxTokens {
			refuse("grammar", "it has budgets of both %d and %d tokens", c.maxTokens, node.MaxTokens)
		}
		c.maxTokens = node.MaxTokens
		return c.text(c.textWithout(from, checkedMarkers(node.Text), true), node.Text)
	case node.Kind == kindSchema || node.Kind == kindObjectSchema || node.Kind == kindArguments:
		schemas := []*schema{c.parseSchema(node.Name, node.Text)}
		if node.Kind != kindSchema {
			schemas = append(schemas, c.typeSchema(node.Name, typeObject))
		}
		w := c.jsonWriter("")
		if node.Kind == kindArguments {
			w = c.argumentsWriter(node.Notation, schemas)
		}
		value := w.value(schemas)
		from.rule.requires = append(from.rule.requires, value)
		return c.link(from, edge{call: value})
	case node.Kind == kindSequence:
		for _, part := range node.Parts {
			from = c.fragment(from, part, depth+1)
		}
		return from
	case node.Kind == kindEither:
		if len(node.Parts) == 0 {
			refuse("grammar", "there is nothing to choose from")
		}
		end := c.newState(from.rule)
		for _, part := range node.Parts {
			c.jump(c.fragment(from, part, depth+1), end)
		}
		return end
	case node.Kind == kindRepeat && len(node.Parts) == 2:
		again, end := c.link(from, edge{}), c.newState(from.rule)
		afterItem := c.link(c.fragment(again, node.Parts[0], depth+1), edge{})
		c.jump(afterItem, end)
		c.jump(c.fragment(afterItem, node.Parts[1], depth+1), again)
		return end
	}
	refuse("grammar", "unknown kind %q with %d parts", node.Kind, len(node.Parts))
	return nil
}

func memo[K comparable, V any](cache map[K]V, key K, build func() V) V {
	value, found := cache[key]
	if !found {
		value = build()
		cache[key] = value
	}
	return value
}
