package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// The first two workers and one proxy become the veterans of a run.
var (
	workerNames = []string{"prefill-1", "decode-1", "prefill-2", "decode-2"}
	proxyNames  = []string{"proxy-1", "proxy-2"}
)

// sizeCycle has the tensor-parallel sizes that each place goes through. At 4, ranks outnumber
// the KV heads. Its length shares no factor with the cycles of send types and connectors.
var sizeCycle = []int{2, 1, 1, 4, 1}

// speculationCycle has the --speculative-config that each place goes through. At first one decode worker speculates and
// the other does not. The tiny model has the vocabulary of every model here, and drafts too slowly to be used for long.
var speculationCycle = []string{"null", `{"method": "ngram"}`, `{"method": "mtp"}`, "null", `{"method": "ngram"}`, "null", `{"model": "baton-tiny", "quantization": "int8"}`}

const (
	orderTimeout = 2 * time.Second
	poll         = 50 * time.Millisecond
)

// server is a place in the cluster, which one process after another fills.
type server struct {
	name, http string
	args       []string
	process    atomic.Pointer[rig.Process]
	// away tells clients to keep off a proxy, as a load balancer would.
	away atomic.Bool
	// starts belongs to the fault that has the server.
	starts int

	// role is empty on a proxy. grpc has a relay for each proxy.
	role          string
	grpc          []*relay
	kv, discovery *relay
}

// cluster has a relay on every link. Workers register with the first proxy,
// and the second has them as a fixed list.
type cluster struct {
	rig              *rig.Rig
	model            servedModel
	workers, proxies []*server
	counterTotals    counterTotals
	// Servers bind the back address. Relays bind the same ports of the front
	// one, which also keeps those ports from others while a server is down.
	front, back string
	// registry is where workers register with the first proxy.
	registry  string
	listeners []net.Listener
}

func (c *cluster) servers() []*server { return slices.Concat(c.workers, c.proxies) }

func (c *cluster) named(name string) *server {
	servers := c.servers()
	return servers[slices.IndexFunc(servers, func(s *server) bool { return s.name == name })]
}

func (c *cluster) processes() (processes []*rig.Process) {
	for _, s := range c.servers() {
		processes = append(processes, s.process.Load())
	}
	return processes
}

// open lays out the cluster and starts it. The caller closes it even after an error.
func (c *cluster) open(ctx context.Context) error {
	network := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))
	c.front, c.back = network+"1", network+"2"
	for range 5*len(workerNames) + 2*len(proxyNames) {
		listener, err := net.Listen("tcp", c.front+":0")
		if err != nil {
			return fmt.Errorf("the run needs all of 127.0.0.0/8 as loopback, as on Linux: %w", err)
		}
		c.listeners = append(c.listeners, listener)
	}
	c.layOut()
	for _, s := range slices.Concat(c.proxies, c.workers) {
		if err := c.start(ctx, s); err != nil {
			return err
		}
	}
	return c.awaitReady(ctx, c.workers...)
}

func (c *cluster) layOut() {
	spare := c.listeners
	take := func() (net.Listener, string) {
		listener := spare[0]
		spare = spare[1:]
		return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	for _, name := range proxyNames {
		_, http := take()
		_, discovery := take()
		c.registry = cmp.Or(c.registry, c.back+":"+discovery)
		c.proxies = append(c.proxies, &server{
			name: name, http: c.back + ":" + http,
			args: []string{"proxy", "--host", c.back, "--port", http, "--drain-timeout", "80s", "--discovery-port", discovery},
		})
	}
	var listed []string
	for _, name := range workerNames {
		_, http := take()
		advertised, grpc := take()
		second, _ := take()
		transfers, kv := take()
		heartbeats, _ := take()
		w := &server{
			name: name, http: c.back + ":" + http, role: strings.Split(name, "-")[0],
			grpc: []*relay{startRelay(advertised, c.back+":"+grpc), startRelay(second, c.back+":"+grpc)},
			kv:   startRelay(transfers, c.back+":"+kv), discovery: startRelay(heartbeats, c.registry),
		}
		w.args = c.model.serveArgs("--role", w.role, "--host", c.back, "--advertise-host", c.front, "--port", http, "--grpc-port", grpc,
			"--kv-port", kv, "--proxy", w.discovery.address(), "--drain-timeout", "10s",
			"--num-gpu-blocks-override", strconv.Itoa(c.model.poolBlocks()), "--max-num-batched-tokens", strconv.Itoa(batchTokens))
		w.args = append(w.args, c.tierArgs(w)...)
		c.workers, listed = append(c.workers, w), append(listed, w.grpc[1].address())
	}
	c.proxies[1].args = append(c.proxies[1].args, "--workers", strings.Join(listed, ","))
}

func (c *cluster) close() {
	for _, w := range c.workers {
		for _, r := range append(w.grpc, w.kv, w.discovery) {
			r.close()
		}
	}
	for _, listener := range c.listeners {
		listener.Close()
	}
}

// start fills a server's place. Workers go through the send types, the sizes and the kinds of
// speculation, and those that are not veterans through the connectors, so that veterans meet both.
func (c *cluster) start(ctx context.Context, s *server, flags ...string) error {
	if i := slices.Index(c.workers, s); i >= 0 {
		flags = append(flags, "--send-type", []string{"PUT_ASYNC", "GET", "PUT"}[s.starts%3],
			"--tensor-parallel-size", strconv.Itoa(sizeCycle[(i+s.starts)%len(sizeCycle)]),
			"--speculative-config", speculationCycle[(i+s.starts)%len(speculationCycle)])
		if i >= 2 && (i+s.starts)%2 == 0 {
			flags = append(flags, "--connector", "zmq")
		}
	}
	s.starts++
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	process, err := c.rig.Start(ctx, s.name, slices.Concat(s.args, flags)...)
	if err == nil {
		s.process.Store(process)
	}
	return err
}

// order changes a worker through one proxy. It takes a round trip to the
// worker, so an answer of Ready is never stale.
func (c *cluster) order(ctx context.Context, proxy, worker *server, change clusterapi.Change) (row clusterapi.Worker, err error) {
	change.Worker = worker.http
	err = proxy.process.Load().API.Call(ctx, clusterapi.WorkerPath, change, &row)
	return row, err
}

// change tries the proxies in turn, as a fault may have either. It waits for one
// that is paused, which could else carry out the order after it has been undone.
func (c *cluster) change(ctx context.Context, worker *server, change clusterapi.Change) error {
	turn := rand.IntN(len(c.proxies))
	return rig.Await(ctx, poll, func(ctx context.Context) error {
		turn++
		_, err := c.order(ctx, c.proxies[turn%len(c.proxies)], worker, change)
		return err
	})
}

func (c *cluster) checkReady(ctx context.Context, proxy, worker *server) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	row, err := c.order(ctx, proxy, worker, clusterapi.Change{})
	if err == nil && row.State != clusterapi.Ready {
		err = fmt.Errorf("it is %s", row.State)
	}
	if err != nil {
		return fmt.Errorf("%s does not have %s back: %w", proxy.name, worker.name, err)
	}
	return nil
}

// awaitReady waits until every proxy gives the workers work.
func (c *cluster) awaitReady(ctx context.Context, workers ...*server) error {
	for _, worker := range workers {
		for _, proxy := range c.proxies {
			if err := rig.Await(ctx, poll, func(ctx context.Context) error { return c.checkReady(ctx, proxy, worker) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// readCounters brings the totals up to date for a run that was cut short.
func (c *cluster) readCounters() {
	ctx, cancel := context.WithTimeout(context.Background(), orderTimeout)
	defer cancel()
	for _, p := range c.processes() {
		_, _ = c.counterTotals.read(ctx, p) // it may be the one that died
	}
}

func (c *cluster) describe(ctx context.Context, proxy *server) (view clusterapi.Cluster, err error) {
	err = proxy.process.Load().API.Call(ctx, clusterapi.ClusterPath, nil, &view)
	return view, err
}
