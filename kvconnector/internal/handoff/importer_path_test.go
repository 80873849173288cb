package handoff

import (
	"testing"
	"time"

	"github.com/baton-serving/baton/kvconnector"
)

// latePath takes no chunk until it is open.
type latePath struct {
	Receiver
	open   bool
	stored string
}

func (l *latePath) Store(_ kvconnector.Sink, _ Chunk, payload []byte) (uint64, error) {
	if !l.open {
		return 0, ErrNotYet
	}
	l.stored += string(payload)
	return 0, nil
}

func TestPayloadsThatWaitOutlastTheNetworksMemory(t *testing.T) {
	lent, path, r := []byte("abcd"), &latePath{}, &importer{}
	up := &uplink{path: path, arrivals: []arrival{{payload: lent[:2]}, {payload: lent[2:]}}}
	for _, path.open = range []bool{false, true} {
		if err := r.drain(up, time.Time{}); err != nil {
			t.Fatal(err)
		}
		clear(lent)
	}
	if path.stored != "abcd" {
		t.Errorf("stored %q", path.stored)
	}
}
