package pool

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/cluster/discovery"
	"github.com/baton-serving/baton/internal/routing"
)

const (
	// bytesPerToken stands in for a tokenizer. Prompts that start with the same
	// JSON start with the same tokens, which is all that affinity needs.
	bytesPerToken = 4
	// assumedPoolTokens sizes the memory of what each worker was sent.
	assumedPoolTokens = 1 << 20
	maxComparedBytes  = assumedPoolTokens
)

// blankLoad leaves the limit on length to the worker, which has the tokenizer.
func blankLoad(role discovery.Role) routing.Worker {
	return routing.Worker{
		Exports: role.Exports(), Imports: role.Imports(), MaxModelLen: math.MaxInt, PoolTokens: assumedPoolTokens,
		Load: routing.Load{FreeTokens: assumedPoolTokens},
	}
}

// routeQuery is what routing needs to know of a request.
type routeQuery struct {
	model  string
	tokens int
	prefix routing.Prefix
	split  bool
	// avoid lists the workers that have failed it.
	avoid []*worker
}

func newRouteQuery(x *relay) *routeQuery {
	var prompt []byte
	for _, field := range x.dialect.prompt {
		value := x.body.get(field)
		prompt = append(prompt, value[:min(len(value), maxComparedBytes-len(prompt))]...)
	}
	tokens := make([]int32, len(prompt)/bytesPerToken)
	for i := range tokens {
		tokens[i] = int32(binary.LittleEndian.Uint32(prompt[i*bytesPerToken:]))
	}
	salt := x.model + string(x.body.get(saltField))
	return &routeQuery{model: x.model, tokens: len(tokens), prefix: routing.NewPrefix(salt, tokens), split: x.body.canSplit()}
}

// assignment is a leg's place on a worker. It counts as load until it is released.
type assignment struct {
	*worker
	info       *info
	responsive context.Context
	// toCompute and held are the tokens that the leg adds to the worker's load.
	toCompute, held int
}

// placement has no prefill assignment if one worker serves the request whole, and none at
// all if its shape is Nowhere.
type placement struct {
	shape           routing.Shape
	prefill, decode *assignment
}

// fleet is the workers as the router sees them. It may be read only under p.mu.
func (p *Pool) fleet(split bool) routing.Fleet {
	fleet := routing.Fleet{Workers: make([]*routing.Worker, len(p.workers)), Link: func(prefill, decode int) routing.Link {
		from, to := p.workers[prefill].info, p.workers[decode].info
		return routing.Link{Usable: split && from != nil && to != nil && from.owner == to.owner}
	}}
	for i, w := range p.workers {
		fleet.Workers[i] = &w.load
	}
	return fleet
}

func (p *Pool) choose(d *routeQuery) placement {
	fleet := p.fleet(d.split)
	p.mu.Lock()
	defer p.mu.Unlock()
	chosen := p.router.Choose(fleet, routing.Request{Known: d.tokens, Total: d.tokens, Prefix: d.prefix, Avoid: func(i int) bool {
		w := p.workers[i]
		return w.down != nil || !slices.Contains(w.info.models, d.model) || slices.Contains(d.avoid, w)
	}})
	r := placement{shape: chosen.Shape}
	if chosen.Prefill != routing.None {
		r.prefill = p.workers[chosen.Prefill].assign(chosen.Uncached, d.tokens)
	}
	if chosen.Decode != routing.None {
		r.decode = p.workers[chosen.Decode].assign(0, d.tokens)
	}
	return r
}

func (w *worker) assign(toCompute, held int) *assignment {
	s := &assignment{worker: w, info: w.info, responsive: w.responsive, toCompute: toCompute, held: held}
	s.addLoad(1)
	return s
}

func (p *Pool) release(s *assignment) {
	if s != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.addLoad(-1)
	}
}

func (s *assignment) addLoad(sign int) {
	load := &s.load.Load
	load.Requests += sign
	load.PromptTokens += sign * s.toCompute
	load.FreeTokens -= sign * s.held
}
