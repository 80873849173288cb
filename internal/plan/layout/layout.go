// Package layout owns the ways to divide workers among roles, their names, such as
// 1P3D and 4U, and starting one on this host for a measurement.
package layout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// MaxWorkers bounds a layout.
const MaxWorkers = 4096

// Layout is prefill and decode workers, or undivided ones.
type Layout struct {
	Prefill, Decode, Undivided int
	// Chunk is --max-num-batched-tokens, or 0 for the default.
	Chunk int
}

var spelling = regexp.MustCompile(`^(?:([1-9]\d{0,5})P([1-9]\d{0,5})D|([1-9]\d{0,5})U)(?::([1-9]\d{0,5}))?$`)

// UnmarshalText reads what String writes, in either case.
func (l *Layout) UnmarshalText(text []byte) error {
	match := spelling.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(string(text))))
	if match == nil {
		return fmt.Errorf("a layout looks like 1P3D, 4U (undivided) or 4U:512 (with a chunk size), got %q", text)
	}
	for i, count := range []*int{&l.Prefill, &l.Decode, &l.Undivided, &l.Chunk} {
		*count, _ = strconv.Atoi(match[i+1]) // a part that is absent gives 0
	}
	if l.Workers() > MaxWorkers {
		return fmt.Errorf("the layout %s has more than %d workers", l, MaxWorkers)
	}
	return nil
}

// ParseAll reads a list of layouts.
func ParseAll(names []string) ([]Layout, error) {
	layouts := make([]Layout, len(names))
	for i, name := range names {
		if err := layouts[i].UnmarshalText([]byte(name)); err != nil {
			return nil, err
		}
	}
	return layouts, nil
}

func (l Layout) String() string {
	name := fmt.Sprintf("%dU", l.Undivided)
	if l.Split() {
		name = fmt.Sprintf("%dP%dD", l.Prefill, l.Decode)
	}
	if l.Chunk > 0 {
		name += fmt.Sprintf(":%d", l.Chunk)
	}
	return name
}

// MarshalText writes the name.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// Split reports whether prefill and decode have workers of their own.
func (l Layout) Split() bool { return l.Undivided == 0 }

// Workers counts them.
func (l Layout) Workers() int { return l.Prefill + l.Decode + l.Undivided }

// BatchTokens is the most tokens in a step.
func (l Layout) BatchTokens() int { return cmp.Or(l.Chunk, defaults.MaxBatchTokens) }

// Roles has an entry for each worker.
func (l Layout) Roles() []discovery.Role {
	return slices.Concat(
		slices.Repeat([]discovery.Role{discovery.Prefill}, l.Prefill),
		slices.Repeat([]discovery.Role{discovery.Decode}, l.Decode),
		slices.Repeat([]discovery.Role{discovery.Undivided}, l.Undivided),
	)
}
