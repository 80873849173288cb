package worker

import (
	"context"
	"net/netip"
	"time"

	"github.com/baton-serving/baton/internal/cluster/discovery"
)

// resolveEvery is how soon a worker follows a proxy's name to a new address.
const resolveEvery = 2 * time.Second

// register sends heartbeats to one proxy until ctx ends.
func (w *worker) register(ctx context.Context, proxy proxyAddress) error {
	for address := proxy.resolved; ctx.Err() == nil; {
		here, moveOn := context.WithCancel(ctx)
		moved := make(chan netip.AddrPort, 1)
		go func() {
			moved <- w.awaitMove(here, proxy.name, address)
			moveOn()
		}()
		if err := discovery.Announce(here, address.String(), w.cfg.Network.Trust, w.heartbeat); err != nil {
			moveOn()
			return err
		}
		address = <-moved
	}
	return nil
}

// awaitMove returns the next address that name resolves to. While it resolves to none, the last one stands.
func (w *worker) awaitMove(ctx context.Context, name string, last netip.AddrPort) netip.AddrPort {
	for {
		select {
		case <-ctx.Done():
			return last
		case <-time.After(resolveEvery):
		}
		if address, err := w.cfg.Network.Trust.Peer(ctx, name); err == nil && address != last {
			w.cfg.Log.Info("a proxy has a new address", "proxy", name, "address", address)
			return address
		}
	}
}

func (w *worker) heartbeat() discovery.Heartbeat {
	status := w.status()
	return discovery.Heartbeat{
		Role: discovery.Role(status.GetRole()), HTTPAddress: status.GetHttpAddress(), KVAddress: status.GetKvAddress(),
		GRPCAddress: w.sockets.clusterAddress(int(w.sockets.grpcAddr.Port())),
	}
}
