package worker

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/baton-serving/baton/internal/cluster/zsock"
	"github.com/baton-serving/baton/internal/worker/gpushards"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/auto"
	"github.com/baton-serving/baton/kvconnector/nccl"
	"github.com/baton-serving/baton/kvconnector/shm"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

var connectors = map[string]func(kvconnector.Config) (kvconnector.Connector, error){
	Auto: auto.Open, kvconnector.ZMQ: zmq.Open, kvconnector.SHM: shm.Open, kvconnector.NCCL: nccl.Open,
}

func (w *worker) format() kvconnector.Format {
	l, layout := &w.loaded, w.loaded.kv.Layout()
	format := kvconnector.Format{
		Fingerprint: hex.EncodeToString(l.fingerprint[:]), WeightDType: l.model.DType().String(), KVDType: layout.Stored().String(), Quantization: l.model.Quantization(),
		Layout: layout.String(), Layers: len(layout.Pages), BlockSize: layout.BlockSize, BlockBytes: layout.PageBytes,
		Groups: kvconnector.DescribeGroups(gpushards.GroupsOf(layout)),
	}
	// A proxy or peer that does not know Groups must still see that it cannot pair this worker with one like itself.
	if format.Groups != "" {
		format.Layout += " in groups"
	}
	return format
}

func (w *worker) openConnector() (err error) {
	l, settings := &w.loaded, w.cfg.Transfer
	cfg := kvconnector.Config{
		Address:        netip.AddrPortFrom(w.sockets.grpcAddr.Addr(), uint16(w.cfg.Network.KVPort)).String(),
		AdvertisedHost: w.sockets.advertised,
		ClusterKey:     w.cfg.Network.Trust.Key.Secret(),
		Format:         w.format(),
		GPUShards:      gpushards.Of(l.kv),
		Numerics:       l.device.Info().Numerics, SendType: settings.SendType, Lease: settings.Lease,
		BufferBytes: l.stagingBytes, Channels: settings.Channels, OnFatal: w.fail, Log: w.cfg.Log,
	}
	// NCCL's own sockets are cluster sockets too, and it would pick a network card.
	if cfg.GPUShards != nil && w.sockets.grpcAddr.Addr().IsLoopback() {
		if err := os.Setenv("NCCL_SOCKET_IFNAME", "lo"); err != nil {
			return err
		}
	}
	w.connector, err = connectors[settings.Connector](cfg)
	if errors.Is(err, zsock.ErrListen) {
		return fmt.Errorf("--kv-port: %w", err)
	}
	if err != nil {
		return err
	}
	w.cfg.Log.Info("KV connector is open", "asked", settings.Connector, "can_use", w.connector.Connectors(),
		"send_type", settings.SendType, "port", w.connector.Port())
	return nil
}
