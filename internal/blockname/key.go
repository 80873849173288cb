package blockname

import "encoding/binary"

// Key is 64 bits of a name, by which workers report blocks to proxies. A collision
// costs only a poor route, since workers look blocks up by their whole names.
type Key uint64

// Key returns the key of the prefix n in groups with no window.
func (n Name) Key() Key { return Key(binary.LittleEndian.Uint64(n[len(n)-8:])) }

// Within returns the key of the same prefix in groups with a window of so many
// tokens. Its upper half is that of k.
func (k Key) Within(window int) Key { return k ^ Key(uint32(window)) }

// StateWindow is the window under which a snapshot of recurrent state is reported. As with
// a window of one token, a prefix can go on where it is held, whatever became of earlier ones.
const StateWindow = 1

// Nowhere stands in a report for the medium of a block that the worker no longer has.
const Nowhere = Media

// Placement is the quickest medium in which a worker has a block.
type Placement struct {
	Key    Key
	Medium Medium
}
