package proxy

import (
	"maps"
	"slices"
	"sync"

	"github.com/baton-serving/baton/internal/request"
)

// streamTable is a proxy's live streams. It is safe for concurrent use.
type streamTable struct {
	limit int
	mu    sync.Mutex
	live  map[*stream]struct{}
	// relayed counts the vLLM pool's requests, which share the limit.
	relayed int
	// names are those of the streams whose workers add no random suffix.
	names map[string]bool
}

func newStreamTable(limit int) *streamTable {
	return &streamTable{limit: limit, live: map[*stream]struct{}{}, names: map[string]bool{}}
}

// add refuses a duplicate of a live name for workers that would. They cannot do
// it alone: the two requests might go to different ones.
func (t *streamTable) add(s *stream) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkRoom(); err != nil {
		return err
	}
	if s.uniqueNames {
		if t.names[s.req.Name] {
			return request.Invalid("request_id", "request id %q is in use, and the workers are set to add no random suffix to it", s.req.Name)
		}
		t.names[s.req.Name] = true
	}
	t.live[s] = struct{}{}
	return nil
}

// checkRoom is called with the lock held.
func (t *streamTable) checkRoom() error {
	if len(t.live)+t.relayed >= t.limit {
		return request.Errorf(request.KindOverloaded, "the proxy has %d requests in flight (--max-requests)", t.limit)
	}
	return nil
}

func (t *streamTable) addRelayed() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.checkRoom()
	if err == nil {
		t.relayed++
	}
	return err
}

func (t *streamTable) removeRelayed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relayed--
}

func (t *streamTable) remove(s *stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.live, s)
	if s.uniqueNames {
		delete(t.names, s.req.Name)
	}
}

func (t *streamTable) list() []*stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.live))
}

func (t *streamTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.live) + t.relayed
}
