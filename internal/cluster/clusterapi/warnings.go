package clusterapi

import (
	"fmt"
	"maps"
	"slices"

	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// Warn sets Warnings from the workers and the departures.
func (c *Cluster) Warn() {
	ready := map[string][]Worker{}
	for _, d := range c.Departed {
		if !d.Drained {
			ready[d.Model] = nil
		}
	}
	for _, w := range c.Workers {
		workers := ready[w.Model]
		if w.State == Ready {
			workers = append(workers, w)
		}
		ready[w.Model] = workers
	}
	delete(ready, "") // of workers that have yet to say what they serve
	c.Warnings = []string{}
	for _, model := range slices.Sorted(maps.Keys(ready)) {
		if lack := lackOf(ready[model]); lack != "" {
			c.Warnings = append(c.Warnings, fmt.Sprintf(lack, model))
		}
	}
}

// lackOf says what keeps a model's ready workers from handing off. It has a %s for the model.
func lackOf(ready []Worker) string {
	type kind struct{ fingerprint, dtype string }
	exporters, importers := map[kind]bool{}, map[kind]bool{}
	for _, w := range ready {
		role, its := discovery.Role(w.Role), kind{w.Fingerprint, w.DType}
		if role.Exports() {
			exporters[its] = true
		}
		if role.Imports() {
			importers[its] = true
		}
		if exporters[its] && importers[its] {
			return ""
		}
	}
	switch {
	case len(ready) == 0:
		return "No worker is ready for %s."
	case len(exporters) > 0 && len(importers) > 0:
		return "No prefill and decode worker for %s have the same weights and dtype, so none can hand off."
	case len(exporters) > 0:
		return "No decode worker is ready for %s."
	case len(importers) > 0:
		return "No prefill worker is ready for %s."
	}
	return "" // all are undivided
}
