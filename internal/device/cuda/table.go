package cuda

import (
	"cmp"

	"github.com/baton-serving/baton/internal/nvidia/driver"
)

// maxPending is the number of steps that may be submitted and not yet waited for.
const maxPending = 2

// A table is data that changes with each step but stays at one address, so that a
// graph can read it. The stream keeps one step's copy from overtaking the last
// step's kernels; the host needs a pinned buffer for each step in flight.
type table struct {
	device scratch
	hosts  [maxPending]pinned
	sent   [maxPending]*driver.Event
	turn   int
	owned  closers
}

func (t *table) open(g *gpu) (err error) {
	t.owned.add(&t.device)
	for i := range t.hosts {
		if t.sent[i], err = g.context.NewEvent(); err != nil {
			return err
		}
		t.owned.add(&t.hosts[i], t.sent[i])
	}
	return nil
}

func (t *table) fit(g *gpu, size int) error {
	err := t.device.fit(g, size)
	for i := range t.hosts {
		err = cmp.Or(err, t.hosts[i].fit(g, size))
	}
	return err
}

// A section is part of a table. Sending it sets *at to its address.
type section struct {
	data []byte
	at   *address
}

// send queues a copy of the sections, end to end. At least one must have data.
func (t *table) send(g *gpu, stream *driver.Stream, sections ...section) error {
	const alignment = 16
	size := 0
	for _, s := range sections {
		size += roundUp(len(s.data), alignment)
	}
	t.turn = (t.turn + 1) % maxPending
	if err := cmp.Or(t.fit(g, size), await(t.sent[t.turn])); err != nil {
		return err
	}
	host, offset := t.hosts[t.turn].bytes[:size], 0
	for _, s := range sections {
		*s.at = t.device.base + address(offset)
		offset += roundUp(copy(host[offset:], s.data), alignment)
	}
	return cmp.Or(stream.CopyToDevice(driver.Pointer(t.device.base), host), stream.Record(t.sent[t.turn]))
}

func (t *table) Close() error { return t.owned.Close() }
