package scheduler

import (
	"sort"

	"github.com/baton-serving/baton/internal/device"
)

// Group is layers that share a column of each sequence's block table. A row of
// that table is a run of BlockSize positions.
type Group struct {
	// Window, if not 0, is the number of positions that a token sees, its own included.
	Window int
}

// GroupsOf returns the groups of a KV cache.
func GroupsOf(layout *device.KVLayout) []Group {
	groups := make([]Group, len(layout.Groups))
	for i, group := range layout.Groups {
		groups[i].Window = group.Window
	}
	return groups
}

func (c *Config) withDefaults() Config {
	filled := *c
	if len(filled.Groups) == 0 {
		filled.Groups = []Group{{}}
	}
	return filled
}

func (c *Config) runsFor(tokens int) int { return (tokens + c.BlockSize - 1) / c.BlockSize }

// firstRun is the first run of g that the token at position reads.
func (c *Config) firstRun(g Group, position int) int {
	if g.Window == 0 {
		return 0
	}
	return max(0, position+1-g.Window) / c.BlockSize
}

// reserve is the most runs of a window group that one step can touch. A prompt
// is computed in that many blocks, however long it is.
func (c *Config) reserve(g Group) int { return c.runsFor(g.Window+c.MaxBatchTokens) + 1 }

// peakBlocks is the most blocks that a sequence of so many runs ever needs at once.
func (c *Config) peakBlocks(runs int) (blocks int) {
	blocks = c.StateBlocks
	for _, g := range c.Groups {
		if g.Window == 0 {
			blocks += runs
			continue
		}
		// At admission it may hold the window of a prefix hit, the reserve, and its last window.
		window := c.runsFor(g.Window)
		blocks += min(runs, window+c.reserve(g)+window+1)
	}
	return blocks
}

// PoolTokens returns the length of the longest sequence that the pool can serve. If every
// group has a window there may be no such bound, and the answer is then maxModelLen or more.
func (c *Config) PoolTokens(maxModelLen int) int {
	cfg := c.withDefaults()
	runs := sort.Search(max(cfg.Blocks, cfg.runsFor(maxModelLen)), func(runs int) bool { return cfg.peakBlocks(runs+1) > cfg.Blocks })
	return runs * cfg.BlockSize
}
