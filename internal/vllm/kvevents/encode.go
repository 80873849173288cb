package kvevents

import (
	"encoding/binary"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/baton-serving/baton/internal/blockname"
)

// Model is what events say of a worker's KV cache.
type Model struct {
	Fingerprint [32]byte
	BlockSize   int
	// Windows has the window of each group of layers, or 0.
	Windows []int
}

// vLLM calls the pool GPU on any device.
var media = [blockname.Media]string{blockname.Pool: "GPU", blockname.Host: "CPU", blockname.Disk: "STORAGE"}

// event is a BlockRemoved, or the start of a BlockStored.
type event struct {
	Type   string `msgpack:"type"`
	Hashes []any  `msgpack:"block_hashes"`
	Medium string `msgpack:"medium"`
	Group  int    `msgpack:"group_idx"`
}

// stored has no omitempty on the fields that vLLM's class requires, even as nil.
type stored struct {
	event     `msgpack:",inline"`
	Parent    any     `msgpack:"parent_block_hash"`
	Tokens    []int32 `msgpack:"token_ids"`
	BlockSize int     `msgpack:"block_size"`
	LoRAID    any     `msgpack:"lora_id"`
	LoRAName  any     `msgpack:"lora_name"`
	Kind      string  `msgpack:"kv_cache_spec_kind"`
	Window    int     `msgpack:"kv_cache_spec_sliding_window,omitempty"`
}

var allBlocksCleared = map[string]string{"type": "AllBlocksCleared"}

func encodeBatch(events []any, now time.Time) ([]byte, error) {
	const dataParallelRank = 0
	return msgpack.Marshal([]any{float64(now.UnixMicro()) / 1e6, events, dataParallelRank})
}

// translator turns changes into events.
type translator struct {
	Model
	unsalted    blockname.Name
	wholeHashes bool
}

func (t *translator) hash(name blockname.Name) any {
	if t.wholeHashes {
		return name[:]
	}
	return binary.BigEndian.Uint64(name[len(name)-8:])
}

// showsTokens is false for a salted block. Indexers hash the tokens for themselves,
// and one that knows nothing of salts would take it for a block that anyone can use.
func (t *translator) showsTokens(c *blockname.Change) bool {
	return c.Origin.Root == t.unsalted && len(c.Origin.Tokens) > 0
}

// events joins the changes that one event can tell. Stores and removals keep their order.
func (t *translator) events(changes []blockname.Change) (events []any) {
	type column struct {
		group  int
		medium blockname.Medium
	}
	type open struct {
		*stored
		last *blockname.Change
	}
	opened := map[column]open{}
	for i := range changes {
		c := &changes[i]
		if i > 0 && c.Removed != changes[i-1].Removed {
			clear(opened)
		}
		o := opened[column{c.Group, c.Medium}]
		if o.stored == nil || !t.continues(o.last, c) {
			o.stored = t.begin(c)
			if c.Removed {
				events = append(events, &o.event)
			} else {
				events = append(events, o.stored)
			}
		}
		o.Hashes = append(o.Hashes, t.hash(c.Prefix))
		if t.showsTokens(c) {
			o.Tokens = append(o.Tokens, c.Origin.Tokens...)
		}
		opened[column{c.Group, c.Medium}] = open{o.stored, c}
	}
	return events
}

func (t *translator) continues(last, next *blockname.Change) bool {
	if t.showsTokens(next) {
		return t.showsTokens(last) && next.Origin.Parent == last.Prefix
	}
	return !t.showsTokens(last)
}

// begin returns an event with no blocks yet. One without tokens has block size 0, as in vLLM.
func (t *translator) begin(c *blockname.Change) *stored {
	s := &stored{event: event{Type: "BlockStored", Medium: media[c.Medium], Group: c.Group}, Tokens: []int32{}, Kind: "full_attention"}
	if c.Removed {
		s.Type = "BlockRemoved"
	}
	if t.Windows[c.Group] > 0 {
		s.Kind, s.Window = "sliding_window", t.Windows[c.Group]
	}
	if t.showsTokens(c) {
		s.BlockSize = t.BlockSize
		if c.Origin.Parent != c.Origin.Root {
			s.Parent = t.hash(c.Origin.Parent)
		}
	}
	return s
}
