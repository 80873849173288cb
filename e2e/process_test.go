package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/host/supervise"
	"github.com/baton-serving/baton/internal/model/tinymodel"
	"github.com/baton-serving/baton/internal/testkit/testnet"
)

// waitLimit bounds every wait. It is long, because no test measures time by it.
const waitLimit = 90 * time.Second

// baseEnv keeps a test away from the hub and from any GPU that it has not asked for.
var baseEnv = []string{"HF_HUB_OFFLINE=1", "BATON_LIBCUDA=/no/driver", "GORACE=atexit_sleep_ms=0"}

// setup is how processes are started. The zero value is the tiny model on a CPU.
type setup struct {
	binary, model string
	env, flags    []string
	clusterKey    trust.Key
	// slowLimit extends waitLimit for the start and the requests of a slow model.
	slowLimit time.Duration
}

func (s setup) withFlags(flags ...string) setup {
	s.flags = slices.Concat(s.flags, flags)
	return s
}

func (s setup) withEnv(env ...string) setup {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s setup) withClusterKey(key trust.Key) setup {
	s.clusterKey = key
	return s.withEnv(trust.KeyVariable + "=" + key.Secret())
}

// process is a running baton.
type process struct {
	t     *testing.T
	setup setup
	*supervise.Child
	supervise.Addresses
	// mayFail allows an exit status other than 0. stopping says that the test has sent SIGTERM or SIGINT.
	mayFail, stopping bool
	// release undoes hold.
	release func()

	mu    sync.Mutex
	lines []string
}

// launch starts a process that the test's end stops. It must then exit with 0.
func (s setup) launch(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, setup: s}
	var err error
	p.Child, err = supervise.Start(supervise.Spec{
		Name: strings.Join(args, " "), Program: cmp.Or(s.binary, baton), Args: args, StopTimeout: waitLimit / 3,
		Env: slices.Concat(baseEnv, []string{"XDG_RUNTIME_DIR=" + t.TempDir()}, s.env),
		Log: func(line string) {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.lines = append(p.lines, line)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.Process.Signal(syscall.SIGCONT)
		if p.stopping { // a second signal would end it at once
			select {
			case <-p.Exited():
			case <-time.After(waitLimit):
			}
		}
		if err := p.Stop(); err != nil && !p.mayFail {
			t.Errorf("%s: %v", p.Name, err)
		}
		if races := p.grep("DATA RACE"); len(races) > 0 {
			t.Errorf("%s has a data race", p.Name)
		}
		if lines := p.grep(""); t.Failed() {
			t.Logf("the log of %s ends:\n%s", p.Name, strings.Join(lines[max(0, len(lines)-60):], "\n"))
		}
	})
	return p
}

func (p *process) ready() *process {
	p.t.Helper()
	return p.readyWithin(max(waitLimit, p.setup.slowLimit))
}

func (p *process) readyWithin(limit time.Duration) *process {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), limit)
	defer cancel()
	var err error
	if p.Addresses, err = p.AwaitReady(ctx); err != nil {
		p.t.Fatal(err)
	}
	p.HTTP = clusterapi.Dialable(p.HTTP)
	return p
}

func (s setup) launchWorker(t *testing.T, flags ...string) *process {
	t.Helper()
	return s.launch(t, slices.Concat([]string{"serve", cmp.Or(s.model, tinymodel.Name), "--port", "0", "--threads", "1", "--drain-timeout", "1s"}, s.flags, flags)...)
}

func (s setup) worker(t *testing.T, flags ...string) *process {
	t.Helper()
	return s.launchWorker(t, flags...).ready()
}

func (s setup) proxy(t *testing.T, flags ...string) *process {
	t.Helper()
	return s.launch(t, append([]string{"proxy", "--port", "0", "--discovery-port", "0"}, flags...)...).ready()
}

// join starts a worker that registers with proxy.
func (s setup) join(proxy *process, role string) *process {
	proxy.t.Helper()
	return s.worker(proxy.t, "--role", role, "--proxy", proxy.Discovery)
}

// cluster is a proxy with one worker of each role.
type cluster struct{ proxy, prefill, decode *process }

func startCluster(t *testing.T, prefill, decode setup, proxyFlags ...string) cluster {
	t.Helper()
	c := cluster{proxy: prefill.proxy(t, proxyFlags...)}
	c.prefill = prefill.launchWorker(t, "--role", "prefill", "--proxy", c.proxy.Discovery)
	c.decode = decode.launchWorker(t, "--role", "decode", "--proxy", c.proxy.Discovery)
	c.proxy.awaitWorkers(c.prefill.ready(), c.decode.ready())
	return c
}

// awaitWorkers waits until the proxy has just these workers.
func (p *process) awaitWorkers(want ...*process) []clusterapi.Worker {
	p.t.Helper()
	var workers []clusterapi.Worker
	eventually(p.t, func() (err error) {
		workers, err = p.api().ReadyWorkers(p.t.Context())
		missing := func(w *process) bool {
			return !slices.ContainsFunc(workers, func(row clusterapi.Worker) bool { return row.HTTPAddress == w.HTTP })
		}
		if err == nil && (len(workers) != len(want) || slices.ContainsFunc(want, missing)) {
			err = fmt.Errorf("the proxy has the workers %+v", workers)
		}
		return err
	})
	return workers
}

func (p *process) api() clusterapi.Client { return clusterapi.NewClient("http://"+p.HTTP, "") }

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	p.stopping = p.stopping || signal == syscall.SIGTERM || signal == syscall.SIGINT
	if err := supervise.Signal(p.Process, signal); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) terminate() { p.signal(syscall.SIGTERM) }

func (p *process) kill() { killTogether(p) }

func killTogether(processes ...*process) {
	for _, p := range processes {
		p.mayFail = true
		p.signal(syscall.SIGKILL)
	}
	for _, p := range processes {
		<-p.Exited()
	}
}

// grep returns the log lines so far that have all of words. The log lags behind the process's
// answers, so a test that needs a line waits for it first.
func (p *process) grep(words ...string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.lines), func(line string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
	})
}

func (p *process) awaitLog(words ...string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if len(p.grep(words...)) == 0 {
			return fmt.Errorf("%s has logged no line with %q", p.Name, words)
		}
		return nil
	})
}

func (p *process) metric(name string, labels ...string) float64 {
	p.t.Helper()
	series, err := p.api().Metrics(p.t.Context())
	if err != nil {
		p.t.Fatal(err)
	}
	return series.Sum(name, labels...)
}

func (p *process) awaitMetric(want float64, name string, labels ...string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if got := p.metric(name, labels...); got != want {
			return fmt.Errorf("%s: %s%v is %v, want %v", p.Name, name, labels, got, want)
		}
		return nil
	})
}

func (p *process) promptTokens(source string) float64 {
	p.t.Helper()
	return p.metric("baton_prompt_tokens_total", `source="`+source+`"`)
}

// recomputedTokens is how many tokens a worker computes of a prompt that the proxy has it import.
// A recurrent state is handed off from before the last one.
func (p *process) recomputedTokens() float64 {
	p.t.Helper()
	return min(p.metric("baton_kv_state_blocks"), 1)
}

// expectImported checks that the worker has got so many prompts of a length by connector, and nothing from its cache.
func (p *process) expectImported(connector string, prompts, length int) {
	p.t.Helper()
	p.awaitTransfers(float64(prompts), "ok")
	imported, computed := p.promptTokens("transfer"), p.promptTokens("computed")
	moved := p.metric("baton_kv_transfer_bytes_total", `connector="`+connector+`"`)
	if imported+computed != float64(prompts*length) || computed != float64(prompts)*p.recomputedTokens() || moved == 0 {
		p.t.Errorf("%s imported %v tokens in %v bytes, and computed %v", p.Name, imported, moved, computed)
	}
}

func (p *process) awaitTransfers(want float64, outcome string) {
	p.t.Helper()
	p.awaitMetric(want, "baton_kv_transfers_total", `outcome="`+outcome+`"`)
}

// awaitClean waits until the workers hold no request, transfer or block.
func awaitClean(workers ...*process) {
	for _, w := range workers {
		w.t.Helper()
		w.awaitMetric(0, "vllm:num_requests_waiting")
		w.awaitMetric(0, "vllm:num_requests_running")
		w.awaitMetric(0, "baton_kv_transfers_in_flight")
		w.awaitMetric(0, "baton_kv_blocks", `state="held"`)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// listen holds a loopback port until the test ends.
func listen(t *testing.T, address string) (net.Listener, string) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func freePort(t *testing.T) string {
	t.Helper()
	return testnet.ReservePort(t)
}
