package eviction

const (
	// An epoch is the unit of age. So many of them pass while a cache's worth of blocks is used.
	epochsPerFill = 8
	// minEpoch keeps the work at the end of an epoch small for each use.
	minEpoch = 8
	// epochs is the greatest age that is measured.
	epochs = 32 * epochsPerFill
	// sampledPerFill bounds the memory: a larger cache follows only a sample of the names.
	sampledPerFill = 512
	// decay makes the measurements forget an epoch after a few fills.
	decay = 1 - 1.0/(4*epochsPerFill)
	// Protection must promise this share more hits on ordinary blocks than LRU, and leastHits more for each use.
	leastGain, leastHits = 0.1, 0.001
	// margin lengthens the protection, since conversations grow, and their rounds with them.
	margin = 1.15
)

// A block is hot if its last return took less than a fill, as a shared system prompt's does.
// Any policy keeps those, so they are measured apart, or their hits would hide all others.
const (
	ordinary = iota
	hot
	classes
)

// history measures how long blocks take to be used again, and derives the protection from that.
type history struct {
	// now counts uses. protection is the age below which a block is protected, and is 0 for LRU.
	now, protection int64
	epochLength     int64
	// One name in so many is followed.
	sampling uint64
	lastUse  map[uint64]sample
	// cohorts is a ring with the uses of each epoch.
	cohorts [epochs]cohort
	// waiting counts the uses that have reached each age, and returned those whose block was used again at it.
	waiting, returned [classes][epochs]float64
	// room is the mean number of evictable blocks over the last fill's worth of evictions.
	room float64
}

type sample struct {
	epoch int64
	class int
}

type cohort struct {
	keys []uint64
	// waiting counts the uses whose block has not been used again.
	waiting [classes]float64
}

func newHistory(blocks int) *history {
	return &history{
		epochLength: int64(max(minEpoch, blocks/epochsPerFill)), sampling: uint64(max(1, blocks/sampledPerFill)),
		lastUse: map[uint64]sample{}, room: float64(blocks),
	}
}

func (h *history) noteRoom(blocks int) {
	h.room += (float64(blocks) - h.room) / float64(h.epochLength*epochsPerFill)
}

func (h *history) observe(key uint64) {
	epoch := h.now / h.epochLength
	if key%h.sampling == 0 {
		h.follow(key, epoch)
	}
	h.now++
	if h.now%h.epochLength == 0 {
		h.protection = h.bestProtection()
		h.begin(epoch + 1)
	}
}

func (h *history) follow(key uint64, epoch int64) {
	use := sample{epoch, ordinary}
	if last, known := h.lastUse[key]; known {
		age := epoch - last.epoch
		h.returned[last.class][age]++
		h.cohorts[last.epoch%epochs].waiting[last.class]--
		if age < epochsPerFill {
			use.class = hot
		}
	}
	h.lastUse[key] = use
	c := &h.cohorts[epoch%epochs]
	c.keys = append(c.keys, key)
	c.waiting[use.class]++
	h.waiting[use.class][0]++
}

// begin makes every cohort an epoch older, and forgets the oldest.
func (h *history) begin(epoch int64) {
	oldest := &h.cohorts[epoch%epochs]
	for _, key := range oldest.keys {
		if h.lastUse[key].epoch == epoch-epochs {
			delete(h.lastUse, key)
		}
	}
	*oldest = cohort{keys: oldest.keys[:0]}
	// The floor keeps counts that only decay from becoming subnormal numbers, which are slow.
	const floor = 1e-9
	for age := range min(epoch+1, epochs) {
		for class, waiting := range h.cohorts[(epoch-age)%epochs].waiting {
			h.waiting[class][age] = max(floor, h.waiting[class][age]*decay+waiting)
			h.returned[class][age] = max(floor*floor, h.returned[class][age]*decay)
		}
	}
}

// bestProtection compares the hits of keeping blocks up to each age. Keeping all of them fills the
// room at some age, which is LRU. Beyond it, only the share of ordinary blocks that fits can be kept.
func (h *history) bestProtection() int64 {
	uses := h.waiting[ordinary][0] + h.waiting[hot][0]
	if uses == 0 {
		return 0
	}
	room := h.room / float64(h.epochLength)
	// These are for each use: the chance that its block is still waiting, its hits, and the epochs for which it takes room.
	var waiting, hits, taken [classes]float64
	for class := range classes {
		waiting[class] = h.waiting[class][0] / uses
	}
	var best float64
	bestAge := -1
	for age := range epochs {
		for class := range classes {
			if reached := h.waiting[class][age]; reached > 0 {
				returned := waiting[class] * min(1, h.returned[class][age]/reached)
				hits[class] += returned
				waiting[class] -= returned
			}
			taken[class] += waiting[class]
		}
		if taken[hot]+taken[ordinary] <= room {
			continue
		}
		if taken[hot] >= room {
			break
		}
		gained := hits[hot] + hits[ordinary]*(room-taken[hot])/taken[ordinary]
		if best == 0 { // LRU keeps blocks up to this age
			best = gained + leastGain*hits[ordinary] + leastHits
		} else if gained > best {
			best, bestAge = gained, age
		}
	}
	return int64(margin * float64(bestAge+1) * float64(h.epochLength))
}
