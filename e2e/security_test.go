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

// recorder forwards connections to a port of the test's own, and records the bytes that pass.
type recorder struct {
	mu   sync.Mutex
	seen []byte
}

func startRecorder(t *testing.T, address, target string) *recorder {
	t.Helper()
	listener, _ := listen(t, address)
	r := &recorder{}
	go testnet.Forward(listener, target, func(near, far net.Conn) {
		for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
			go func() { _, _ = io.Copy(io.MultiWriter(r, to), from); to.Close() }()
		}
	})
	return r
}

func (r *recorder) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, data...)
	return len(data), nil
}

func (r *recorder) saw(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.seen, []byte(text))
}

// The cluster with no key is the control: there the recorders must find the prompt and the KV.
func TestAKeyHidesPromptsAndKVAndChangesNoAnswer(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	// Protobuf writes small token ids as single bytes, so this prompt's ids read as its text on the wire.
	prompt := strings.Repeat("a private matter; ", 5)
	var ids []int
	for _, letter := range prompt {
		ids = append(ids, int(letter))
	}
	request := completion(0, 1, 8).with(body{"prompt": ids})
	want := setup{}.worker(t).mustPost(request)
	for _, test := range []struct {
		connector string
		key       trust.Key
	}{{"zmq", trust.Key{}}, {"zmq", ourKey}, {"shm", ourKey}} {
		t.Run(fmt.Sprint(test.connector, " with key ", test.key), func(t *testing.T) {
			recorders, member := map[string]*recorder{}, setup{}.withClusterKey(test.key).withFlags("--connector", test.connector)
			c := startCluster(t, member.advertising(t, func(flag, address, target string) { recorders[flag] = startRecorder(t, address, target) }), member)
			expectAnswer(c.proxy, want, request)
			c.prefill.awaitTransfers(1, "ok")
			if c.decode.promptTokens("transfer") != float64(len(ids)) || c.decode.metric("baton_kv_transfer_bytes_total", `connector="`+test.connector+`"`) == 0 {
				t.Error("the KV did not come by the connector")
			}
			for what, seen := range map[string]bool{
				"the prompt":         recorders["--grpc-port"].saw(prompt),
				"a KV header":        recorders["--kv-port"].saw("digest"),
				"the last KV block":  recorders["--kv-port"].saw(string(make([]byte, 128))), // its empty slots are zeros
				"a connector's name": recorders["--kv-port"].saw("carrier"),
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
	member := setup{}.withClusterKey(ourKey).withFlags("--connector", "zmq", "--send-type", "GET")
	prefill, link := member.relayed(t)
	c := startCluster(t, prefill, member)
	reference := setup{}.worker(t)
	link.damageAt.Store(50_000)
	expectAnswer(c.proxy, reference.mustPost(completion(1, 200, 8)), completion(1, 200, 8))
	c.decode.awaitTransfers(1, "recomputed")
	c.proxy.awaitLog("WARN", "sealed KV was changed")
	awaitClean(c.prefill, c.decode)

	// The proxy may avoid the pair for a while, so the next hand-off is driven from here.
	if err := handOffOverHTTP(c.prefill, c.decode, completion(2, 200, 8)).differsFrom(reference.mustPost(completion(2, 200, 8))); err != nil {
		t.Error(err)
	}
	c.decode.awaitTransfers(1, "ok")
}

func handOffOverHTTP(prefill, decode *process, request body) reply {
	prefill.t.Helper()
	exported := prefill.mustPost(request.with(body{"max_tokens": 1, "kv_transfer_params": body{"do_remote_decode": true}}))
	return decode.post(request.with(exported.handoff()))
}

// generate returns how a worker answers a call of Generate that is empty.
func generate(t *testing.T, address string, key trust.Key) codes.Code {
	t.Helper()
	conn, err := rpc.Dial(netip.MustParseAddrPort(address), trust.Policy{Key: key})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	stream, err := pb.NewWorkerClient(conn).Generate(ctx)
	if err == nil {
		_ = stream.Send(&pb.GenerateRequest{}) // Recv has the cause
		_, err = stream.Recv()
	}
	return status.Code(err)
}

func TestAWorkerWithoutTheKeyCanNeitherRegisterNorGenerateNorFetchKV(t *testing.T) {
	t.Parallel()
	const prompt = "zebra quartz and other words that no log may have"
	grpcPort, member := freePort(t), setup{}.withClusterKey(ourKey).withFlags("--log-level", "debug")
	proxy := setup{}.withClusterKey(ourKey).proxy(t, "--log-level", "debug")
	prefill := member.worker(t, "--role", "prefill", "--proxy", proxy.Discovery, "--grpc-port", grpcPort)
	processes := []*process{proxy, prefill}
	if code := generate(t, "127.0.0.1:"+grpcPort, ourKey); code != codes.InvalidArgument {
		t.Errorf("a member's empty call gave %v", code)
	}
	for _, key := range []trust.Key{{}, otherKey} {
		outsider := setup{}.withClusterKey(key).join(proxy, "decode")
		processes = append(processes, outsider)
		outsider.awaitLog("cannot register", "same cluster key")
		if code := generate(t, "127.0.0.1:"+grpcPort, key); code != codes.Unavailable {
			t.Errorf("Generate with the key %v gave %v", key, code)
		}
		outsider = setup{}.withClusterKey(key).worker(t, "--role", "decode") // one that awaits its proxy takes no HTTP calls
		processes = append(processes, outsider)
		if err := handOffOverHTTP(prefill, outsider, body{"prompt": prompt, "max_tokens": 2}).failure(); err != nil {
			t.Error(err)
		}
		outsider.awaitLog("KV transfer ended", "same cluster key")
		outsider.awaitTransfers(1, "recomputed")
		if outsider.metric("baton_kv_transfer_bytes_total") > 0 {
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

// By itself, libzmq never reconnects to a peer that had another security mechanism.
func TestAWorkerRegistersOnceItsProxyHasTheKey(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	proxy := setup{}.proxy(t, "--discovery-port", port)
	worker := setup{}.withClusterKey(ourKey).join(proxy, "decode")
	worker.awaitLog("cannot register", "same cluster key")
	proxy.kill()
	setup{}.withClusterKey(ourKey).proxy(t, "--discovery-port", port).awaitWorkers(worker)
}

func TestUnderAClusterKeyTheAPIKeyIsNoAdminKey(t *testing.T) {
	t.Parallel()
	const apiKey = "for clients"
	proxy := setup{}.withClusterKey(ourKey).proxy(t, "--api-key", apiKey)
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
	open := setup{}.join(proxy, "prefill")
	// The first call comes before the proxy can have reached the worker, or just after.
	if err := open.post(hello).refuses(http.StatusUnauthorized, "call the proxy"); err != nil {
		t.Error(err)
	}
	keyed := setup{}.worker(t, "--role", "decode", "--proxy", proxy.Discovery, "--api-key", apiKey)
	keyed.mustPost(hello, bearer...)
	eventually(t, func() error { return proxy.post(hello, bearer...).failure() })

	if out, err := proxy.cli("cordon", open.HTTP); err == nil || !strings.Contains(out, "needs the API key") {
		t.Errorf("an admin call with no key printed %q", out)
	}
	proxy.mustCLI("cordon", open.HTTP, "--api-key", apiKey)

	proxy.kill()
	if err := open.post(hello).refuses(http.StatusUnauthorized, "call the proxy"); err != nil {
		t.Errorf("with the proxy gone: %v", err)
	}
	open.awaitMetric(2, "baton_http_responses_total", `code="401"`)
}

func TestAWorkerWithAClusterKeyRefusesHTTPUntilAProxyReachesIt(t *testing.T) {
	t.Parallel()
	_, silent := listen(t, "127.0.0.1:0")
	worker := setup{}.withClusterKey(ourKey).worker(t, "--role", "decode", "--proxy", "127.0.0.1:"+silent)
	if err := worker.post(hello).refuses(http.StatusServiceUnavailable, "no proxy has told"); err != nil {
		t.Error(err)
	}
}

func TestAnotherOriginIsRefusedUnlessListed(t *testing.T) {
	t.Parallel()
	worker := setup{}.worker(t, "--allowed-origins", `["https://chat.example", "https://docs.example"]`)
	if err := worker.post(hello, "Origin", "https://other.example").refuses(http.StatusForbidden, "--allowed-origins"); err != nil {
		t.Error(err)
	}
	if got := worker.mustPost(hello, "Origin", "https://docs.example").header; got.Get("Access-Control-Allow-Origin") != "https://docs.example" {
		t.Errorf("the headers are %v", got)
	}
}
