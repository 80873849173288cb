package blockname

// Medium is where a worker keeps a block. A lower one is quicker to read.
type Medium uint8

// The media.
const (
	Pool Medium = iota
	Host
	Disk
	// Media is their number.
	Media
)

func (m Medium) String() string { return [...]string{"pool", "host", "disk", "nowhere"}[m] }

// Block is the KV of one group of layers for the last run of a prefix, or a part of the
// snapshot of the recurrent state after that prefix. The state's group comes after all others.
type Block struct {
	Prefix Name
	Group  int
	// Index is the block's place in a snapshot.
	Index int
}

// groupBits is the part of a Kind that holds the group. A model has far fewer kinds of layer.
const groupBits = 12

// Kind tells the blocks of one prefix apart. It is the group, if the index is 0.
func (b Block) Kind() uint32 { return uint32(b.Group | b.Index<<groupBits) }

// BlockOf is the inverse of [Block.Kind].
func BlockOf(prefix Name, kind uint32) Block {
	return Block{Prefix: prefix, Group: int(kind % (1 << groupBits)), Index: int(kind >> groupBits)}
}

// Name returns what the block is looked up by.
func (b Block) Name() Name { return b.Prefix.In(int(b.Kind())) }

// Origin says how a prefix got its name: it is Parent.Extend(Tokens), in a chain that
// starts at Root. The two are equal for a first run. The zero Origin is an unknown one.
type Origin struct {
	Root, Parent Name
	// Tokens are never written again, so they may be kept.
	Tokens []int32
}

// Change says that a block can now be found in a medium, or no longer can.
// For each block and medium, the two alternate.
type Change struct {
	Block
	Medium  Medium
	Removed bool
	// ID is the block's place in the pool, if that is the medium. Its KV stays as it
	// is from when it is stored until after it is removed.
	ID int32
	// Origin is set for a block that is stored, if it is known.
	Origin Origin
}

// Observer is told of each change as it happens, in order for each medium. Media may
// call it at the same time, and one of them is the engine's loop, so it must not wait.
type Observer func(Change)

// And returns an observer that calls o and then other. Either may be nil.
func (o Observer) And(other Observer) Observer {
	if o == nil {
		return other
	}
	if other == nil {
		return o
	}
	return func(c Change) {
		o(c)
		other(c)
	}
}
