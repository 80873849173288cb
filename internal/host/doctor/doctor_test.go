package doctor

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

func TestAHostWithGPUsIsFineAndTheJSONHasItsVersion(t *testing.T) {
	standin.Use(t)
	report := Examine(t.Context(), "test", netip.AddrPort{}, trust.Key{})
	if err := report.Err(); err != nil || report.Device != "cuda" || !strings.Contains(textOf(t, report), "nccl ok 2.") {
		t.Errorf("%v: %s", err, textOf(t, report))
	}
	text, err := json.Marshal(report)
	if err != nil || !strings.HasPrefix(string(text), `{"format_version":1,`) || strings.Contains(string(text), "null") || report.Peer != nil {
		t.Errorf("%v: %s", err, text)
	}
	for _, name := range []string{"driver", "nvml", "gpus", "nccl", "cublaslt", "libzmq", "cpu", "shm", "dev_shm"} {
		if !slices.ContainsFunc(report.Checks, func(check Check) bool { return check.Name == name && check.Detail != "" }) {
			t.Errorf("%s is not in %s", name, text)
		}
	}
}

func examineWorker(t *testing.T, workerKey, doctorKey trust.Key) (r Report) {
	t.Helper()
	worker, err := zmq.Open(kvconnector.Config{
		Address: "127.0.0.1:0", ClusterKey: workerKey.Secret(),
		Format: kvconnector.Format{Layers: 1, BlockSize: 16, BlockBytes: 4096}, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer worker.Close()
	r.addPeer(t.Context(), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(worker.Port())), doctorKey)
	return r
}

func TestAPeerIsMeasured(t *testing.T) {
	for _, key := range []trust.Key{{}, trust.NewKey()} {
		r := examineWorker(t, key, key)
		if r.Peer == nil || r.Peer.Bytes < firstProbeBytes || r.Peer.GigabytesPerSecond <= 0 || r.Peer.RoundTripSeconds <= 0 ||
			!slices.Equal(r.Peer.Connectors, []string{"zmq"}) || !strings.Contains(textOf(t, r), "GB/s") {
			t.Errorf("key %v: %+v: %s", key, r.Peer, textOf(t, r))
		}
	}
}

func TestAPeerWithAnotherKeyIsAProblemThatSaysSo(t *testing.T) {
	for _, keys := range [][2]trust.Key{{trust.NewKey(), trust.NewKey()}, {trust.NewKey(), {}}, {{}, trust.NewKey()}} {
		if r := examineWorker(t, keys[0], keys[1]); r.Err() == nil || !strings.Contains(r.Checks[0].Detail, "same cluster key") {
			t.Errorf("keys %v: %s", keys, textOf(t, r))
		}
	}
}

func TestAPeerThatDoesNotAnswerIsAProblem(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	var r Report
	r.addPeer(ctx, netip.MustParseAddrPort(silent.Addr().String()), trust.Key{})
	if err := r.Err(); err == nil || !strings.HasSuffix(err.Error(), ": peer") || r.Peer != nil || !strings.Contains(textOf(t, r), "--kv-port") {
		t.Errorf("%v: %s", err, textOf(t, r))
	}
}
