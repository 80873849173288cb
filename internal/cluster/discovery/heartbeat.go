// Package discovery owns how workers make themselves known to a proxy: a
// msgpack heartbeat over ZMQ, which is vLLM's registration with more keys.
// Nothing is sent back, so a restarted proxy has its fleet at the next beat.
package discovery

import (
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	// Interval is the time between a worker's heartbeats.
	Interval = time.Second

	maxHeartbeatBytes = 16 << 10
)

// Role is the legs that a worker takes.
type Role string

// The roles. Any worker can also serve a request whole.
const (
	Undivided Role = "undivided"
	Prefill   Role = "prefill"
	Decode    Role = "decode"
	Both      Role = "both"
)

// Roles lists every role.
var Roles = []Role{Prefill, Decode, Both, Undivided}

// RoleNames lists every role as text.
func RoleNames() []string {
	names := make([]string, len(Roles))
	for i, role := range Roles {
		names[i] = string(role)
	}
	return names
}

// Exports reports whether the role takes prefill legs.
func (r Role) Exports() bool { return r == Prefill || r == Both }

// Imports reports whether the role takes decode legs.
func (r Role) Imports() bool { return r == Decode || r == Both }

// Heartbeat tells a proxy where a worker is; the rest it learns over gRPC.
// Addresses are host:port.
type Heartbeat struct {
	// Type is "P" or "D", for vLLM's proxies. It follows from Role.
	Type        string `msgpack:"type,omitempty"`
	HTTPAddress string `msgpack:"http_address"`
	KVAddress   string `msgpack:"zmq_address"`
	GRPCAddress string `msgpack:"grpc_address"`
	Role        Role   `msgpack:"role"`
	// Leaving marks a worker's last heartbeat.
	Leaving bool `msgpack:"leaving,omitempty"`
}

// encode gives a worker of both roles each type in turn, as vLLM's proxies know no third.
func (h Heartbeat) encode(turn int) ([]byte, error) {
	h.Type = map[Role]string{Prefill: "P", Decode: "D", Both: []string{"P", "D"}[turn%2]}[h.Role]
	return msgpack.Marshal(&h)
}

func decode(frame []byte) (Heartbeat, error) {
	var h Heartbeat
	if err := msgpack.Unmarshal(frame, &h); err != nil {
		return Heartbeat{}, fmt.Errorf("not a heartbeat: %w", err)
	}
	switch {
	case h.GRPCAddress == "":
		return Heartbeat{}, errors.New("no grpc_address: the sender is not a Baton worker")
	case h.Role != Undivided && !h.Role.Exports() && !h.Role.Imports():
		return Heartbeat{}, fmt.Errorf("unknown role %.32q", h.Role)
	case h.Role != Undivided && h.KVAddress == "":
		return Heartbeat{}, errors.New("no zmq_address")
	}
	return h, nil
}
