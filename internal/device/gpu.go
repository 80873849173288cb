package device

// GPU is a device with memory of its own.
type GPU interface {
	Device
	// UUID is the driver's name for the hardware, such as "GPU-6a96bd7e-...".
	UUID() string
	// Memory returns the hardware's free and total bytes, and those that this
	// device has allocated.
	Memory() (free, total, ours int64, err error)
	// Fallbacks may be called from any goroutine.
	Fallbacks() GPUFallbacks
}

// GPUFallbacks counts the times that a faster way to compute was given up.
type GPUFallbacks struct {
	// GraphCapture counts steps whose CUDA graph could not be captured.
	GraphCapture int64
	// CuBLASLt counts the times that the library was missing or failed its check.
	CuBLASLt int64
}

// GPUKVCache is the KV cache of a [GPU], which connectors may reach in place.
type GPUKVCache interface {
	KVCache
	Pool() GPUPool
}

// GPUPool says where a cache's blocks are. Page i of block b is PageBytes
// long, at Base + i*LayerStride + b*PageBytes.
type GPUPool struct {
	Ordinal int
	// Base starts one allocation, which may be exported to other processes.
	Base        uint64
	Blocks      int
	LayerStride int64
	// Layout names the bytes of a block in the pool. It is not [KVLayout.String]. A rank's
	// pool names a block with all heads, so that it is the same at every number of ranks.
	Layout string
}

// A GPU replays a step as a CUDA graph if it has at most MaxGraphRows tokens, and no sequence has more than
// MaxGraphTokens. That covers decoding, checking drafts, and the first step after a hand-off.
const (
	MaxGraphRows   = 512
	MaxGraphTokens = 16
)
