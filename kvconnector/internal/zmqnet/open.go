package zmqnet

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

// Open binds cfg.Address and starts a connector with carriers, best first. It
// owns them even if it fails.
func Open(cfg kvconnector.Config, carriers ...handoff.Carrier) (kvconnector.Connector, error) {
	node, err := start(cfg, carriers)
	if err == nil {
		return node, nil
	}
	for _, carrier := range carriers {
		err = errors.Join(err, carrier.Close())
	}
	return nil, err
}

func start(cfg kvconnector.Config, carriers []handoff.Carrier) (node *handoff.Node, err error) {
	sockets, err := networkFor(cfg)
	if err != nil {
		return nil, err
	}
	if err = sockets.listen(cfg.Address); err == nil {
		node, err = handoff.Start(cfg, sockets, carriers)
	}
	if err != nil {
		return nil, errors.Join(err, sockets.Close())
	}
	return node, nil
}

// Dialler returns a network that binds no port. clusterKey may be empty.
func Dialler(clusterKey string) (handoff.Network, error) {
	return networkFor(kvconnector.Config{ClusterKey: clusterKey, Log: slog.New(slog.DiscardHandler)})
}

type listeningNetwork interface {
	handoff.Network
	listen(address string) error
}

func networkFor(cfg kvconnector.Config) (_ listeningNetwork, err error) {
	var key trust.Key
	if cfg.ClusterKey != "" {
		if key, err = trust.ParseKey(cfg.ClusterKey); err != nil {
			return nil, err
		}
	}
	plain, err := newNetwork(handoff.MaxFrameBytes(cfg.Format), key, cmp.Or(cfg.Log, slog.Default()))
	if err != nil {
		return nil, err
	}
	if key.IsZero() {
		return plain, nil
	}
	return &sealedNetwork{network: plain, sealedLinks: map[handoff.Link]*sealedLink{}}, nil
}
