package kvconnector

// GPUPool locates KV in the primary context of a CUDA device. Block b of layer
// l is at Base + l*LayerStride + b*Format.BlockBytes, where l counts from the
// first layer of its [Group].
type GPUPool struct {
	Ordinal int
	// Base is the start of one allocation.
	Base        uint64
	Blocks      int
	LayerStride int64
	// Layout names the order of the bytes within a block as it lies in the pool.
	Layout string
}

// GPUShards locates KV that is split by heads over the ranks of a worker, of which there
// are 1, 2, 4 or 8. Workers with any of these sizes can exchange KV from GPU to GPU.
//
// Of h heads, rank r of n holds max(h/n, 1), from head h*r/n on. So with more ranks
// than heads, consecutive ranks hold replicas of one head. Such a head crosses a link
// once, and those ranks copy it from each other, so their contexts must have peer access.
type GPUShards struct {
	// Pools has each rank's. They differ only in Ordinal and Base, and a block has the
	// same id in all. Their Layout is that of a block with all heads.
	Pools []GPUPool
	// BlockBytes takes the place of Format.BlockBytes in these pools.
	BlockBytes int
	// Heads has an entry for each [Group]. A single pool may do without, and
	// then exchanges KV from GPU to GPU only with other single pools.
	Heads []Heads
}

// Heads describes one layer of a block, from its start: Sets sets of Count heads of Bytes
// each. There is a set for each of the model's layers that share this layer. In a rank's
// pool the sets lie end to end too, and each has only that rank's heads.
type Heads struct{ Sets, Count, Bytes int }

// Shards returns GPUShards, or else GPU as a single pool, or nil if the KV is in host memory.
func (c Config) Shards() *GPUShards {
	if c.GPUShards == nil && c.GPU != nil {
		return &GPUShards{Pools: []GPUPool{*c.GPU}, BlockBytes: c.Format.BlockBytes}
	}
	return c.GPUShards
}
