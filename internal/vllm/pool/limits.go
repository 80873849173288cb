package pool

import "time"

// docs/vllm.md lists these. The limits on a request are those of Baton's own API.
const (
	maxBodyBytes = 32 << 20
	maxJSONDepth = 64
	// maxReplyBytes bounds a whole reply, or one event of a stream.
	maxReplyBytes = 256 << 20
	maxAttempts   = 3
	writeBytes    = 64 << 10
)

type timeouts struct {
	// body is for reading a client's request, and write for each writeBytes of the reply.
	body, write time.Duration
	// interval lies between health checks, each of which may take check.
	interval, check time.Duration
	// frozen is how long a worker may leave health checks unanswered before its legs are ended.
	frozen time.Duration
	// quiet is how long a leg may send nothing. A reply that is not streamed is quiet until it is whole.
	quiet time.Duration
}

var defaultTimeouts = timeouts{
	body: time.Minute, write: 30 * time.Second,
	interval: time.Second, check: 5 * time.Second, frozen: 20 * time.Second, quiet: 30 * time.Minute,
}
