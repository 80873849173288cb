package conformance_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/host/supervise"
	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/testkit/standin"
	"github.com/baton-serving/baton/internal/testkit/testnet"
	"github.com/baton-serving/baton/kvconnector"
)

// patience bounds every wait. It is never a measurement.
const patience = 90 * time.Second

var shape = device.KVShape{Layers: device.FullLayers(4, 2, 64), Blocks: 1024, BlockSize: 16, DType: device.BFloat16}

// variant is a connector on a kind of memory, and the transport that it must take.
type variant struct {
	connector string
	gpu       bool
	transport string
	key       string
	// ranks has the exporter's Settings.Ranks and the importer's.
	ranks [2]int
}

const clusterKey = "a key that only these tests have"

var variants = map[string]variant{
	"zmq/cpu":  {connector: kvconnector.ZMQ, transport: "tcp"},
	"shm/cpu":  {connector: kvconnector.SHM, transport: "host-memory"},
	"zmq/gpu":  {connector: kvconnector.ZMQ, gpu: true, transport: "tcp"},
	"shm/gpu":  {connector: kvconnector.SHM, gpu: true, transport: "cuda-ipc"},
	"nccl/gpu": {connector: kvconnector.NCCL, gpu: true}, // whichever transport NCCL finds

	"zmq/cpu+key":  {connector: kvconnector.ZMQ, transport: "tcp", key: clusterKey},
	"shm/cpu+key":  {connector: kvconnector.SHM, transport: "host-memory", key: clusterKey},
	"shm/gpu+key":  {connector: kvconnector.SHM, gpu: true, transport: "cuda-ipc", key: clusterKey},
	"nccl/gpu+key": {connector: kvconnector.NCCL, gpu: true, key: clusterKey},

	"shm/gpu-1-to-2":  {connector: kvconnector.SHM, gpu: true, transport: "cuda-ipc", ranks: [2]int{1, 2}},
	"nccl/gpu-4-to-2": {connector: kvconnector.NCCL, gpu: true, ranks: [2]int{4, 2}},
}

// settings are for the exporter, which is end 0, or the importer. Leases are long, so that only a test that shortens one meets it.
func (v variant) settings(tb testing.TB, end int) Settings {
	tb.Helper()
	if v.connector != kvconnector.ZMQ && runtime.GOOS != "linux" {
		tb.Skip("this connector needs Linux")
	}
	if v.gpu {
		standin.Use(tb)
	}
	ordinal := end
	if v.ranks[end] > 0 {
		ordinal = end * device.MaxRanks
	}
	return Settings{
		Connector: v.connector, GPU: v.gpu, Ordinal: ordinal, Ranks: v.ranks[end], Shape: shape, Address: "127.0.0.1:0",
		Lease: 2 * patience, PeerTimeout: 2 * patience, BufferBytes: 2 << 20, ClusterKey: v.key,
	}
}

// restartable are an exporter's settings, with an address that stays its own while it is dead.
func (v variant) restartable(tb testing.TB) Settings {
	tb.Helper()
	s := v.settings(tb, 0)
	s.Address = "127.0.0.1:" + testnet.ReservePort(tb)
	return s
}

// remote is an End in another process.
type remote struct {
	tb      testing.TB
	client  *rpc.Client
	cmd     *exec.Cmd
	wait    func() error
	address string
	layout  *device.KVLayout
	killed  bool
}

func start(tb testing.TB, s Settings, env ...string) *remote {
	tb.Helper()
	r := launch(tb, s, env...)
	var port int
	r.must("Open", s, &port)
	r.address = fmt.Sprint("127.0.0.1:", port)
	r.layout, _ = s.Shape.Layout() // the end has accepted the shape
	tb.Cleanup(func() {
		if !r.killed {
			r.do("Close", Call{})
		}
	})
	return r
}

func launch(tb testing.TB, s Settings, env ...string) *remote {
	tb.Helper()
	self, _ := os.Executable()
	r, log := &remote{tb: tb, cmd: exec.Command(self)}, &bytes.Buffer{}
	r.cmd.Env = append(append(os.Environ(), endVariable+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	if s.Ranks > 0 {
		r.cmd.Env = append(r.cmd.Env, fmt.Sprint("STANDIN_DEVICES=", 2*device.MaxRanks), "BATON_RANKS_SHARE_GPU=1")
	}
	if s.Connector == kvconnector.NCCL && (fewerGPUsThan(2) || (s.Ranks > 0 && standin.Real() && fewerGPUsThan(2*slices.Max(testedSizes())))) {
		// Two ranks may share a GPU only if they seem to be on different hosts.
		r.cmd.Env = append(r.cmd.Env, fmt.Sprint("NCCL_HOSTID=end-", s.Ordinal), "NCCL_NET=Socket", "NCCL_SOCKET_IFNAME=lo")
	}
	r.cmd.Stderr = log
	stdin, inErr := r.cmd.StdinPipe()
	stdout, outErr := r.cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, r.cmd.Start()); err != nil {
		tb.Fatal(err)
	}
	r.client, r.wait = rpc.NewClient(pipes{stdout, stdin}), sync.OnceValue(r.cmd.Wait)
	tb.Cleanup(func() {
		r.client.Close()
		defer time.AfterFunc(patience, func() { _ = r.cmd.Process.Kill() }).Stop()
		if err := r.wait(); (err != nil && !r.killed) || strings.Contains(log.String(), "DATA RACE") {
			tb.Errorf("an end exited with %v, or had a data race", err)
		}
		if tb.Failed() {
			tb.Logf("the log of %s:\n%s", r.address, log)
		}
	})
	return r
}

func fewerGPUsThan(count int) bool {
	libcuda, err := driver.Load()
	return err == nil && libcuda.DeviceCount < count
}

func (r *remote) try(method string, args, result any) error {
	select {
	case call := <-r.client.Go("End."+method, args, result, nil).Done:
		return call.Error
	case <-time.After(patience):
		return fmt.Errorf("no answer within %v", patience)
	}
}

func (r *remote) must(method string, args, result any) {
	r.tb.Helper()
	if err := r.try(method, args, result); err != nil {
		r.tb.Fatalf("%s(%+v): %v", method, args, err)
	}
}

// do calls each of methods, which are separated by spaces.
func (r *remote) do(methods string, c Call) {
	r.tb.Helper()
	for _, method := range strings.Fields(methods) {
		r.must(method, c, nil)
	}
}

func ask[T any](r *remote, method string, c Call) (result T) {
	r.tb.Helper()
	r.must(method, c, &result)
	return result
}

// kill returns once the process is gone, and its port with it.
func (r *remote) kill() {
	r.killed = true
	r.signal(syscall.SIGKILL)
	_ = r.wait() // it reports the kill
}

func (r *remote) signal(signal syscall.Signal) {
	if err := supervise.Signal(r.cmd.Process, signal); err != nil {
		r.tb.Fatal(err)
	}
	if signal == syscall.SIGSTOP { // a case that fails must not leave the next a frozen end
		r.tb.Cleanup(func() { _ = r.cmd.Process.Signal(syscall.SIGCONT) })
	}
}

// expect waits for a transfer to end with outcome, for a cause that has words.
func (r *remote) expect(c Call, outcome kvconnector.Outcome, words string) Ending {
	r.tb.Helper()
	ending := ask[Ending](r, "Report", c)
	if ending.Outcome != outcome || !strings.Contains(ending.Why, words) {
		r.tb.Fatalf("%s ended %s (%s), want %s (%s)", c.ID, ending.Outcome, ending.Why, outcome, words)
	}
	return ending
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain until %s", what)
		}
	}
}

// pair is an exporter and an importer.
type pair struct{ from, to *remote }

func (v variant) pair(tb testing.TB, adjust func(from, to *Settings)) pair {
	tb.Helper()
	from, to := v.settings(tb, 0), v.settings(tb, 1)
	if adjust != nil {
		adjust(&from, &to)
	}
	return pair{start(tb, from), start(tb, to)}
}

// in makes the pair report to a subtest.
func (p pair) in(tb testing.TB) pair {
	from, to := *p.from, *p.to
	from.tb, to.tb = tb, tb
	return pair{&from, &to}
}

// killExporter keeps the importer still meanwhile. A dying process closes its sockets one by
// one, so the importer could else reconnect and be hung up on, which is another ending.
func (p pair) killExporter() {
	p.to.signal(syscall.SIGSTOP)
	p.from.kill()
	p.to.signal(syscall.SIGCONT)
}

// call describes a whole prompt under a new id.
func (p pair) call(tokens int) Call {
	id := kvconnector.NewTransferID().String()
	return Call{ID: id, Prompt: id[len(id)-1], Tokens: tokens, Layer: len(p.from.layout.Pages), Address: p.from.address}
}

// stale is c with the contents of an earlier prompt.
func (c Call) stale() Call {
	c.Prompt = 0xff
	return c
}

// begin takes a transfer up to its want, with nothing computed.
func (p pair) begin(c Call) {
	p.from.tb.Helper()
	p.from.do("Export Fill Offer", c)
	p.to.do("Import", c)
	p.to.do("Fill", c.stale())
	p.to.do("Want", c)
}

// expectDelivered waits for both ends, and compares the blocks that were wanted.
func (p pair) expectDelivered(c Call) Ending {
	p.from.tb.Helper()
	sent, received := p.from.expect(c, kvconnector.OK, ""), p.to.expect(c, kvconnector.OK, "")
	theirs, ours := ask[[][]uint64](p.from, "Contents", c), ask[[][]uint64](p.to, "Contents", c)
	layout, want := p.from.layout, int64(0)
	for layer := range theirs {
		first := 0
		if !layout.HoldsState(layer) {
			first = max(c.First, layout.Groups[layout.Pages[layer].Group].FirstSeen(c.Tokens-1)/layout.BlockSize)
		}
		want += int64((len(theirs[layer]) - first) * layout.PageBytes)
		for block := range theirs[layer] {
			if same, wanted := theirs[layer][block] == ours[layer][block], block >= first; same != wanted {
				p.to.tb.Fatalf("block %d of layer %d: arrived %v, wanted %v", block, layer, same, wanted)
			}
		}
	}
	if sent.Bytes != want || received.Bytes != want {
		p.to.tb.Fatalf("%d bytes were sent and %d received, want %d", sent.Bytes, received.Bytes, want)
	}
	return received
}

func (p pair) transfer(c Call) Ending {
	p.from.tb.Helper()
	p.begin(c)
	p.from.do("Computed", c)
	return p.expectDelivered(c)
}
