package proxy

import (
	"crypto/sha256"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/failover"
	"github.com/baton-serving/baton/internal/request"
)

// family is what the choices of one prompt share. They keep to one modelKey,
// and to one decode worker where they can, which then holds their prompt once.
type family struct {
	mu     sync.Mutex
	model  modelKey
	home   *worker
	digest failover.Prompt
	// first is what the first choice found of the prompt, which serves the first attempt of the others.
	first prompt
}

// route picks workers for s. Only a prompt that has had no token may change its weights.
func (f *family) route(s *stream, d demand) (route, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(s.output) == 0 && s.req.Choice == 0 {
		f.model = s.fleet.successor(s.model, s.textDigest, d.total)
	}
	s.model, d.home = f.model, f.home
	if s.attempts == 0 && s.req.Choice > 0 {
		d.prompt = f.first
	} else {
		d.prompt = s.fleet.lookUp(s.model, s.req.CacheSalt, slices.Concat(s.req.Prompt, s.output))
	}
	if s.req.Choice == 0 && len(s.output) == 0 {
		f.first = d.prompt
	}
	to, err := s.fleet.route(s.model, d)
	if err == nil {
		f.home = to.decode.worker
	}
	return to, err
}

// prompt digests all that a worker is asked, except what differs between a
// client's retries. So a harmful schema casts no suspicion on the same text without it.
func (f *family) prompt(model string, req *request.Request) (failover.Prompt, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.digest == (failover.Prompt{}) {
		start := rpc.StartOf(req)
		start.ExternalId, start.Name, start.Traceparent, start.Priority, start.Sampling.Seed = "", model, "", 0, 0
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(start)
		if err != nil {
			return f.digest, err
		}
		f.digest = sha256.Sum256(encoded)
	}
	return f.digest, nil
}
