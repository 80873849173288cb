package pool

import (
	"encoding/json"
	"slices"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/routing"
)

// Catalog is the pool's models at one moment. It is replaced, never changed.
type Catalog struct {
	// known has every name that a worker has served.
	known []string
	// FirstNames has one name for each model, however many it answers to.
	FirstNames []string
	// Ready are the names that a worker serves now, and Cards their entries for /v1/models.
	Ready []string
	Cards []json.RawMessage
}

// newCatalog needs Pool.mu.
func newCatalog(workers []*worker) *Catalog {
	c := new(Catalog)
	for _, w := range workers {
		if w.info == nil {
			continue
		}
		if !slices.ContainsFunc(w.info.models, c.Knows) {
			c.FirstNames = append(c.FirstNames, w.info.models[0])
		}
		for i, name := range w.info.models {
			if !c.Knows(name) {
				c.known = append(c.known, name)
			}
			if w.down == nil && !c.IsReady(name) {
				c.Ready, c.Cards = append(c.Ready, name), append(c.Cards, w.info.cards[i])
			}
		}
	}
	return c
}

// Knows reports whether a worker has ever served the model.
func (c *Catalog) Knows(model string) bool { return slices.Contains(c.known, model) }

// IsReady reports whether a worker serves the model now.
func (c *Catalog) IsReady(model string) bool { return slices.Contains(c.Ready, model) }

// Catalog returns the pool's models as of the last health check.
func (p *Pool) Catalog() *Catalog { return p.catalog.Load() }

// CanServe reports whether some request could be served now.
func (p *Pool) CanServe() bool {
	fleet := p.fleet(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	shape := p.router.Consider(fleet, routing.Request{Avoid: func(i int) bool { return p.workers[i].down != nil }}).Shape
	return shape == routing.Split || (shape != routing.Nowhere && !p.cfg.NoFallback)
}

// Workers describes each worker for operators.
func (p *Pool) Workers() (rows []clusterapi.Worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		row := clusterapi.Worker{HTTPAddress: w.address, Role: string(w.role), State: clusterapi.Ready, Requests: w.load.Load.Requests}
		if w.down != nil {
			row.State, row.Cause = clusterapi.Unreachable, w.down.Error()
		}
		if w.info != nil {
			row.Model = w.info.models[0]
		}
		rows = append(rows, row)
	}
	return rows
}
