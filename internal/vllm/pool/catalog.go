package pool

import (
	"encoding/json"
	"slices"
)

// catalog is the pool's models at one moment. It is replaced, never changed.
type catalog struct {
	// ready has every name that a worker has served, and says whether one does now.
	ready map[string]bool
	// firstNames has one name for each model, however many it answers to.
	firstNames []string
	// cards are for /v1/models, one for each name that is ready.
	cards []json.RawMessage
}

// newCatalog needs Pool.mu.
func newCatalog(workers []*worker) *catalog {
	c := &catalog{ready: map[string]bool{}}
	for _, w := range workers {
		if w.offer == nil {
			continue
		}
		if !slices.ContainsFunc(w.offer.models, c.knows) {
			c.firstNames = append(c.firstNames, w.offer.models[0])
		}
		for i, name := range w.offer.models {
			if !c.ready[name] && w.down == nil {
				c.cards = append(c.cards, w.offer.cards[i])
			}
			c.ready[name] = c.ready[name] || w.down == nil
		}
	}
	return c
}

func (c *catalog) knows(model string) bool {
	_, known := c.ready[model]
	return known
}

func (c *catalog) isReady(model string) bool { return c.ready[model] }
