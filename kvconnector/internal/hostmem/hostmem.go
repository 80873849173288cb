// Package hostmem is the carrier that passes chunks through a ring of shared
// host memory, one for each link, which only the exporter can write.
//
// The ring is a System V segment that is marked for removal as soon as it is
// made. Linux still lets the importer attach to it, and frees it with its last
// user however that ends. So it leaves nothing behind, takes no room in
// /dev/shm, and works between containers that share only an IPC namespace.
package hostmem

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// headerBytes holds the token and keeps the slots aligned.
const headerBytes = 4096

// slotBytes is small enough for a chunk to stay in the cache from its copy to its checksum and on.
const slotBytes = 512 << 10

// setup tells the importer where the ring is.
type setup struct {
	// Place names the host and IPC namespace in which Segment has a meaning.
	Place   string `msgpack:"place"`
	Segment int    `msgpack:"segment"`
	// Token is at the start of the segment, and shows that it is the right one.
	Token string `msgpack:"token"`
}

type carrier struct {
	handoff.HostPath
	place string
}

// New returns the carrier, or why this host cannot have it.
func New(cfg kvconnector.Config) (handoff.Carrier, error) {
	here, err := place()
	if err != nil {
		return nil, err
	}
	return &carrier{HostPath: handoff.HostPath{BlockBytes: cfg.Format.BlockBytes}, place: here}, nil
}

func (*carrier) Name() string { return kvconnector.SHM + "/host" }
func (*carrier) Close() error { return nil }

func (c *carrier) MaxChunkBytes() int { return max(slotBytes, c.BlockBytes) }

func (c *carrier) ringBytes() int { return headerBytes + handoff.Window*c.MaxChunkBytes() }

func (c *carrier) OpenSender(handoff.Peer) (handoff.Sender, []byte, error) {
	id, memory, err := create(c.ringBytes())
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make %d bytes of shared memory: %w", c.ringBytes(), err)
	}
	r, where := &ring{carrier: c, memory: memory}, setup{Place: c.place, Segment: id, Token: rand.Text()}
	copy(memory, where.Token)
	encoded, err := msgpack.Marshal(&where)
	if err != nil {
		r.Close()
		return nil, nil, err
	}
	return r, encoded, nil
}

func (c *carrier) OpenReceiver(_ handoff.Peer, encoded []byte) (handoff.Receiver, error) {
	var where setup
	if err := msgpack.Unmarshal(encoded, &where); err != nil {
		return nil, err
	}
	if where.Place != c.place {
		return nil, errors.New("the workers are on different hosts, or in different IPC namespaces")
	}
	memory, err := attach(where.Segment)
	if err != nil {
		return nil, fmt.Errorf("cannot attach to prefill's shared memory: %w", err)
	}
	r := &ring{carrier: c, memory: memory}
	if len(memory) != c.ringBytes() || where.Token == "" || !bytes.HasPrefix(memory, []byte(where.Token)) {
		r.Close()
		return nil, errors.New("the shared memory is not prefill's")
	}
	return r, nil
}

// ring is either end of a path. Both take the slots in turn, and the window
// keeps the sender from coming round to one that is still to be read.
type ring struct {
	*carrier
	memory []byte
	turn   int
}

func (*ring) Transport() string { return "host-memory" }
func (r *ring) Close()          { detach(r.memory) }

func (r *ring) nextSlot(chunk handoff.Chunk) []byte {
	start := headerBytes + r.turn*r.MaxChunkBytes()
	r.turn = (r.turn + 1) % handoff.Window
	return r.memory[start : start+chunk.Bytes(r.BlockBytes)]
}

func (r *ring) Send(source kvconnector.Source, chunk handoff.Chunk) ([]byte, uint64, error) {
	sum, err := r.Read(source, chunk, r.nextSlot(chunk))
	return nil, sum, err
}

func (r *ring) Store(sink kvconnector.Sink, chunk handoff.Chunk, _ []byte) (uint64, error) {
	slot := r.nextSlot(chunk)
	if sink == nil {
		return 0, nil
	}
	return r.Write(sink, chunk, slot)
}
