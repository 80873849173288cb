package costmodel

// Reuse is where a worker can get KV that its pool does not have.
type Reuse struct {
	// Each worker has a Host tier of its own, and all share one on Disk.
	Host, Disk Tier
	// NoFetch keeps workers from fetching from each other.
	NoFetch bool
}

// Tier is storage under the pool. Without a size there is none.
type Tier struct {
	GiB float64
	// ReadGBps is in 10^9 bytes a second, for all readers together.
	ReadGBps float64
}

// DefaultReuse is that of workers with no flags. The speeds are those that a
// worker assumes of a tier until it has read from it.
var DefaultReuse = Reuse{Host: Tier{ReadGBps: 5}, Disk: Tier{ReadGBps: 1}}

// WithReuse gives workers of every size the same tiers.
func (s Sizes) WithReuse(reuse Reuse) Sizes {
	return func(ranks int) (Hardware, error) {
		h, err := s(ranks)
		h.Reuse = reuse
		return h, err
	}
}
