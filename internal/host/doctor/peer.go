package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

const (
	// A short probe finds the size of one that lasts about probeTime, on a slow path or a fast one.
	firstProbeBytes = 8 << 20
	maxProbeBytes   = 4 << 30
	probeTime       = 500 * time.Millisecond
	peerTimeout     = time.Minute
)

// Peer is a measurement of the TCP path to a worker, which the zmq connector takes.
type Peer struct {
	Address            string  `json:"address"`
	Bytes              int64   `json:"bytes"`
	GigabytesPerSecond float64 `json:"gigabytes_per_second"`
	RoundTripSeconds   float64 `json:"round_trip_seconds"`
	// Connectors are those that the worker offers, best first.
	Connectors []string `json:"connectors"`
}

func (r *Report) addPeer(ctx context.Context, address netip.AddrPort, key trust.Key) {
	peer, err := measure(ctx, address.String(), key)
	if err != nil {
		r.Checks = append(r.Checks, Check{
			Name: "peer", Status: Problem, Detail: fmt.Sprintf("%v: %v", address, err),
			Advice: "Name the --kv-port of a worker that has a role; the proxy's /cluster has it as kv_address. Give doctor the cluster key if the worker has one. On another host the worker needs --host.",
		})
		return
	}
	r.Peer = &peer
	r.Checks = append(r.Checks, Check{Name: "peer", Status: OK, Detail: fmt.Sprintf("%v: %.3g GB/s by TCP (%s sent), round trip %.2f ms; it offers %s",
		address, peer.GigabytesPerSecond, humanize.Bytes(uint64(peer.Bytes)), 1e3*peer.RoundTripSeconds, strings.Join(peer.Connectors, ", "))})
}

func measure(ctx context.Context, address string, key trust.Key) (Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	got, err := zmq.Probe(ctx, address, key.Secret(), firstProbeBytes)
	if err == nil && got.Duration < probeTime {
		got, err = zmq.Probe(ctx, address, key.Secret(), int64(min(firstProbeBytes*probeTime.Seconds()/got.Duration.Seconds(), maxProbeBytes)))
	}
	if err != nil {
		return Peer{}, err
	}
	return Peer{address, got.Bytes, float64(got.Bytes) / got.Duration.Seconds() / 1e9, got.RoundTrip.Seconds(), got.Connectors}, nil
}
