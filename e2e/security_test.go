package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/testkit/testnet"
	pb "github.com/baton-serving/baton/proto"
)

var ourKey, otherKey = trust.NewKey(), trust.NewKey()

func holding(key trust.Key) setup {
	return setup{}.withEnv(trust.KeyVariable + "=" + key.Secret())
}

// wiretap stands between a dialler and a port of the test's own, and keeps what passes.
type wiretap struct {
	mu   sync.Mutex
	seen []byte
}

func startWiretap(t *testing.T, address, target string) *wiretap {
	t.Helper()
	listener, _ := listen(t, address)
	tap := &wiretap{}
	go testnet.Forward(listener, target, func(near, far net.Conn) {
		for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
			go func() { _, _ = io.Copy(io.MultiWriter(tap, to), from); to.Close() }()
		}
	})
	return tap
}

func (w *wiretap) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, data...)
	return len(data), nil
}

func (w *wiretap) saw(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Contains(w.seen, []byte(text))
}

// behind returns a worker that peers reach at 127.0.0.2, through what front puts there.
func behind(t *testing.T, s setup, front func(flag, address, target string)) setup {
	for _, flag := range []string{"--kv-port", "--grpc-port"} {
		port := freePort(t)
		front(flag, "127.0.0.2:"+port, "127.0.0.1:"+port)
		s = s.withFlags(flag, port)
	}
	return s.withFlags("--advertise-host", "127.0.0.2")
}

// The same taps on a cluster with no key show that there is something to see.
func TestAKeyHidesPromptsAndKVAndChangesNoAnswer(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	// Protobuf writes small token ids as single bytes, so this prompt spells itself on the wire.
	prompt := strings.Repeat("a private matter; ", 5)
	var ids []int
	for _, letter := range prompt {
		ids = append(ids, int(letter))
	}
	request := probe(0, 1, 8).with(body{"prompt": ids})
	want := setup{}.worker(t).mustPost(request)
	for _, test := range []struct {
		connector string
		key       trust.Key
	}{{"zmq", trust.Key{}}, {"zmq", ourKey}, {"shm", ourKey}} {
		t.Run(fmt.Sprint(test.connector, " with key ", test.key), func(t *testing.T) {
			taps, member := map[string]*wiretap{}, holding(test.key).withFlags("--connector", test.connector)
			c := startCluster(t, behind(t, member, func(flag, address, target string) { taps[flag] = startWiretap(t, address, target) }), member)
			expectAnswer(c.proxy, want, request)
			c.prefill.awaitTransfers(1, "ok")
			if c.decode.promptTokens("transfer") != float64(len(ids)) || c.decode.metric("baton_kv_transfer_bytes_total", `connector="`+test.connector+`"`) == 0 {
				t.Error("the KV did not come by the connector")
			}
			for what, seen := range map[string]bool{
				"the prompt":         taps["--grpc-port"].saw(prompt),
				"a KV header":        taps["--kv-port"].saw("digest"),
				"the last KV block":  taps["--kv-port"].saw(string(make([]byte, 128))), // its empty slots are zeros
				"a connector's name": taps["--kv-port"].saw("carrier"),
			} {
				if seen != test.key.IsZero() {
					t.Errorf("%s is in the clear: %v", what, seen)
				}
			}
		})
	}
}

func TestSealedKVThatWasChangedIsRecomputed(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	relays, member := map[string]*relay{}, holding(ourKey).withFlags("--connector", "zmq", "--send-type", "GET")
	c := startCluster(t, behind(t, member, func(flag, address, target string) { relays[flag] = startRelay(t, address, target) }), member)
	reference := setup{}.worker(t)
	relays["--kv-port"].damageAt.Store(50_000)
	expectAnswer(c.proxy, reference.mustPost(probe(1, 200, 8)), probe(1, 200, 8))
	c.decode.awaitTransfers(1, "recomputed")
	c.proxy.awaitLog("WARN", "sealed KV was changed")
	awaitClean(c.prefill, c.decode)

	// The proxy may avoid the pair for a while, so the next hand-off is driven from here.
	if err := handOffOverHTTP(c.prefill, c.decode, probe(2, 200, 8)).differsFrom(reference.mustPost(probe(2, 200, 8))); err != nil {
		t.Error(err)
	}
	c.decode.awaitTransfers(1, "ok")
}

func handOffOverHTTP(prefill, decode *process, request body) reply {
	prefill.t.Helper()
	exported := prefill.mustPost(request.with(body{"max_tokens": 1, "kv_transfer_params": body{"do_remote_decode": true}}))
	return decode.post(request.with(body{"kv_transfer_params": exported.field("kv_transfer_params")}))
}

// generate returns how a worker answers a call of Generate that is empty.
func generate(t *testing.T, address string, key trust.Key) codes.Code {
	t.Helper()
	conn, err := rpc.Dial(netip.MustParseAddrPort(address), trust.Policy{Key: key})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	stream, err := pb.NewWorkerClient(conn).Generate(ctx)
	if err == nil {
		_ = stream.Send(&pb.GenerateRequest{}) // Recv has the cause
		_, err = stream.Recv()
	}
	return status.Code(err)
}

func TestAStrangerCanNeitherRegisterNorGenerateNorFetchKV(t *testing.T) {
	t.Parallel()
	const prompt = "zebra quartz and other words that no log may have"
	grpcPort, member := freePort(t), holding(ourKey).withFlags("--log-level", "debug")
	proxy := holding(ourKey).proxy(t, "--log-level", "debug")
	prefill := member.worker(t, "--role", "prefill", "--proxy", proxy.Discovery, "--grpc-port", grpcPort)
	processes := []*process{proxy, prefill}
	if code := generate(t, "127.0.0.1:"+grpcPort, ourKey); code != codes.InvalidArgument {
		t.Errorf("a member's empty call gave %v", code)
	}
	for _, key := range []trust.Key{{}, otherKey} {
		stranger := holding(key).worker(t, "--role", "decode", "--proxy", proxy.Discovery)
		processes = append(processes, stranger)
		stranger.awaitLog("cannot register", "same cluster key")
		if code := generate(t, "127.0.0.1:"+grpcPort, key); code != codes.Unavailable {
			t.Errorf("Generate with the key %v gave %v", key, code)
		}
		stranger = holding(key).worker(t, "--role", "decode") // one that awaits its proxy takes no HTTP calls
		processes = append(processes, stranger)
		if err := handOffOverHTTP(prefill, stranger, body{"prompt": prompt, "max_tokens": 2}).failure(); err != nil {
			t.Error(err)
		}
		stranger.awaitLog("KV transfer ended", "same cluster key")
		if stranger.awaitTransfers(1, "recomputed"); stranger.metric("baton_kv_transfer_bytes_total") > 0 {
			t.Errorf("a worker with the key %v fetched KV", key)
		}
	}
	proxy.awaitWorkers(prefill)
	prefill.awaitLog("refused a gRPC peer", "same cluster key")

	proxy.mustPost(body{"prompt": prompt, "max_tokens": 2})
	for _, p := range processes {
		for _, private := range []string{ourKey.Secret(), otherKey.Secret(), ourKey.AdminToken(), "zebra quartz"} {
			if lines := p.grep(private); len(lines) > 0 {
				t.Errorf("%s logged %s", p.Name, lines[0])
			}
		}
		if lines := p.grep("same cluster key"); len(lines) > 10 {
			t.Errorf("%s complained %d times", p.Name, len(lines))
		}
	}
}

// libzmq gives up for good on a peer that speaks another mechanism.
func TestAWorkerRegistersOnceItsProxyHasTheKey(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	proxy := setup{}.proxy(t, "--discovery-port", port)
	worker := holding(ourKey).worker(t, "--role", "decode", "--proxy", proxy.Discovery)
	worker.awaitLog("cannot register", "same cluster key")
	proxy.kill()
	holding(ourKey).proxy(t, "--discovery-port", port).awaitWorkers(worker)
}

func TestTheAPIKeyMakesNobodyAnAdmin(t *testing.T) {
	t.Parallel()
	const apiKey = "for clients"
	proxy := holding(ourKey).proxy(t, "--api-key", apiKey)
	for bearer, admitted := range map[string]bool{"": false, apiKey: false, otherKey.AdminToken(): false, ourKey.AdminToken(): true, ourKey.Secret(): true} {
		response, err := clusterapi.NewClient("http://"+proxy.HTTP, bearer).Do(t.Context(), http.MethodGet, clusterapi.RequestsPath, nil)
		if err == nil {
			response.Body.Close()
		}
		if (err == nil) != admitted || (err != nil && !strings.Contains(err.Error(), "needs the cluster key")) {
			t.Errorf("the bearer of %q got %v", bearer, err)
		}
	}
}

func TestAnAPIKeyAloneGuardsAdminCallsAndTheWorkersOwnAPIs(t *testing.T) {
	t.Parallel()
	const apiKey = "for clients"
	bearer, proxy := []string{"Authorization", "Bearer " + apiKey}, setup{}.proxy(t, "--api-key", apiKey)
	open := setup{}.worker(t, "--role", "prefill", "--proxy", proxy.Discovery)
	// The first call comes before the proxy can have reached the worker, or just after.
	if err := open.post(hello).refuses(http.StatusUnauthorized, "call the proxy"); err != nil {
		t.Error(err)
	}
	keyed := setup{}.worker(t, "--role", "decode", "--proxy", proxy.Discovery, "--api-key", apiKey)
	keyed.mustPost(hello, bearer...)
	eventually(t, func() error { return proxy.post(hello, bearer...).failure() })

	if out, err := proxy.tell("cordon", open.HTTP); err == nil || !strings.Contains(out, "needs the API key") {
		t.Errorf("an admin call with no key printed %q", out)
	}
	proxy.mustTell("cordon", open.HTTP, "--api-key", apiKey)

	proxy.kill()
	if err := open.post(hello).refuses(http.StatusUnauthorized, "call the proxy"); err != nil {
		t.Errorf("with the proxy gone: %v", err)
	}
	open.awaitMetric(2, "baton_http_responses_total", `code="401"`)
}

func TestAMemberServesNobodyBeforeItsProxyHasSpoken(t *testing.T) {
	t.Parallel()
	_, silent := listen(t, "127.0.0.1:0")
	worker := holding(ourKey).worker(t, "--role", "decode", "--proxy", "127.0.0.1:"+silent)
	if err := worker.post(hello).refuses(http.StatusServiceUnavailable, "no proxy has told"); err != nil {
		t.Error(err)
	}
}

func TestAForeignPageIsRefusedUnlessListed(t *testing.T) {
	t.Parallel()
	worker := setup{}.worker(t, "--allowed-origins", `["https://chat.example", "https://docs.example"]`)
	if err := worker.post(hello, "Origin", "https://other.example").refuses(http.StatusForbidden, "--allowed-origins"); err != nil {
		t.Error(err)
	}
	if got := worker.mustPost(hello, "Origin", "https://docs.example").header; got.Get("Access-Control-Allow-Origin") != "https://docs.example" {
		t.Errorf("the headers are %v", got)
	}
}
