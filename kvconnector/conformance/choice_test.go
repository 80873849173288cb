package conformance_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/kvconnector"
)

const (
	noPeerAccess = "STANDIN_PEER_ACCESS=0"
	noNCCL       = "BATON_LIBNCCL=/no/nccl"
)

func TestAutoTakesTheBestThatWorks(t *testing.T) {
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	autoCPU, autoGPU := variant{connector: "auto"}, variant{connector: "auto", gpu: true}
	for name, test := range map[string]struct {
		from, to variant
		toEnv    []string
		want     string
		// declined is prefill's count and decode's. What hellos rule out is never put to decode.
		declined [2]int
	}{
		"CPUs":                 {autoCPU, autoCPU, nil, "shm host-memory", [2]int{}},
		"one end names zmq":    {autoCPU, variants["zmq/cpu"], nil, "zmq tcp", [2]int{}},
		"a GPU and a CPU":      {autoGPU, autoCPU, nil, "shm host-memory", [2]int{}},
		"GPUs":                 {autoGPU, autoGPU, nil, "shm cuda-ipc", [2]int{}},
		"GPUs with no IPC":     {autoGPU, autoGPU, []string{noPeerAccess}, "nccl ", [2]int{1, 1}},
		"and no NCCL":          {autoGPU, autoGPU, []string{noPeerAccess, noNCCL}, "shm host-memory", [2]int{1, 1}},
		"and a different NCCL": {autoGPU, autoGPU, []string{noPeerAccess, "STANDIN_NCCL_VERSION=22000"}, "shm host-memory", [2]int{2, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := test.from.settings(t, 0), test.to.settings(t, 1)
			to.Numerics = "other"
			p := pair{start(t, from), start(t, to, test.toEnv...)}
			if p.transfer(p.call(40)).SameNumerics {
				t.Error("unlike numerics went unreported")
			}
			for i, end := range []*remote{p.from, p.to} {
				status := ask[kvconnector.Status](end, "Status", Call{})
				if link := status.Links[0]; !strings.HasPrefix(link.Connector+" "+link.Transport, test.want) || status.Declined != test.declined[i] {
					t.Errorf("the status is %+v", status)
				}
			}
		})
	}
}

func TestANamedConnectorIsNeverSwapped(t *testing.T) {
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	overNCCL := variants["nccl/gpu"]
	tiny := overNCCL.settings(t, 0)
	tiny.BufferBytes = 1000
	for want, settings := range map[string]Settings{
		"needs a GPU": variant{connector: kvconnector.NCCL}.settings(t, 0), "/no/nccl": overNCCL.settings(t, 0), "kv_buffer_size": tiny,
	} {
		if err := launch(t, settings, noNCCL).try("Open", settings, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("opening gave %v, want %q", err, want)
		}
	}

	shared := overNCCL.settings(t, 0)
	if err := launch(t, shared, "NCCL_COMM_ID=127.0.0.1:1").try("Open", shared, nil); err == nil || !strings.Contains(err.Error(), "NCCL_COMM_ID") {
		t.Errorf("opening with a fixed NCCL id gave %v", err)
	}

	from := start(t, overNCCL.settings(t, 0))
	for want, to := range map[string]*remote{
		"no connector in common": start(t, variants["zmq/cpu"].settings(t, 1)),
		"decode has NCCL 2.20":   start(t, overNCCL.settings(t, 1), "STANDIN_NCCL_VERSION=22000"),
	} {
		c := pair{from, to}.call(20)
		from.do("Export Offer Computed", c)
		to.do("Import", c)
		to.expect(c, kvconnector.Rejected, want)
		from.expect(c, kvconnector.Rejected, want)
	}
}

func TestUnderAKeyAutoLeavesNCCLToWorkersOnLoopback(t *testing.T) {
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	key := strings.Repeat("k", 32)
	for _, test := range []struct{ exporter, importer, want string }{
		{"127.0.0.1:0", "127.0.0.1:0", "nccl"},
		{"0.0.0.0:0", "127.0.0.1:0", "shm"},
		{"127.0.0.1:0", "0.0.0.0:0", "shm"},
	} {
		auto := variant{connector: "auto", gpu: true, key: key}
		from, to := auto.settings(t, 0), auto.settings(t, 1)
		from.Address, to.Address = test.exporter, test.importer
		p := pair{start(t, from), start(t, to, noPeerAccess)}
		p.transfer(p.call(40))
		if link := ask[kvconnector.Status](p.from, "Status", Call{}).Links[0]; link.Connector != test.want {
			t.Errorf("from %s to %s, KV went by %s", test.exporter, test.importer, link.Connector)
		}
	}
}

func TestNCCLLoadsItsKernelsBeforeAnyPeerComes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nccl.log")
	start(t, variants["nccl/gpu"].settings(t, 0), "NCCL_DEBUG=INFO", "NCCL_DEBUG_FILE="+path)
	if log, err := os.ReadFile(path); !regexp.MustCompile(`nranks 1 .*Init COMPLETE`).Match(log) {
		t.Errorf("NCCL has made no communicator of one rank (%v):\n%s", err, log)
	}
}
