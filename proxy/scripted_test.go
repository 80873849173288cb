package proxy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/testkit/testnet"
	pb "github.com/baton-serving/baton/proto"
	"github.com/baton-serving/baton/proxy"
)

// scripted is a worker that does what no real one can be made to do on cue.
// Its token at each position is 3 more than the position.
type scripted struct {
	pb.UnimplementedWorkerServer
	pb.UnimplementedControlServer
	address string
	// The fields from model to described may be set until a proxy is told of the worker.
	model         struct{ name, fingerprint string }
	format        *pb.KVFormat
	template      string
	poolTokens    uint64
	uptimeSeconds float64
	// blocks, if set, is what the worker reports of its KV blocks.
	blocks chan *pb.BlockReport
	// described, if set, holds up the worker's joining until it is closed.
	described chan struct{}
	server    *grpc.Server
	// before runs ahead of each token, and may end the call.
	before script

	mu     sync.Mutex
	status *pb.Status
	// advancing makes each report show progress, however seldom the script gets to run.
	advancing bool
}

type script func(ctx context.Context, w *scripted, start *pb.Start, position int) error

func startWorker(t *testing.T, role string, before script) *scripted {
	t.Helper()
	// A proxy goes on dialling a dead worker's address, where it must not find another test's.
	listener, err := net.Listen("tcp", "127.0.0.1:"+testnet.ReservePort(t))
	if err != nil {
		t.Fatal(err)
	}
	w := &scripted{address: listener.Addr().String(), server: grpc.NewServer(), before: before}
	w.status = &pb.Status{Incarnation: rand.Uint64(), HttpAddress: w.address, KvAddress: w.address, Role: role}
	pb.RegisterWorkerServer(w.server, w)
	pb.RegisterControlServer(w.server, w)
	go func() { _ = w.server.Serve(listener) }()
	t.Cleanup(w.server.Stop)
	return w
}

func (w *scripted) die(ctx context.Context) error {
	go w.server.Stop()
	<-ctx.Done()
	return ctx.Err()
}

// report changes the status, and returns a copy.
func (w *scripted) report(change func(*pb.Status)) *pb.Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.Serial++
	if change(w.status); w.advancing {
		w.status.Progress++
	}
	return proto.CloneOf(w.status)
}

func (w *scripted) Watch(_ *pb.WatchRequest, stream pb.Control_WatchServer) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if err := stream.Send(w.report(func(*pb.Status) {})); err != nil {
			return err
		}
	}
}

func (w *scripted) Change(_ context.Context, change *pb.ChangeRequest) (*pb.Status, error) {
	return w.report(func(status *pb.Status) { status.Role = change.GetRole() }), nil
}

func (w *scripted) Describe(ctx context.Context, _ *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	if w.described != nil {
		select {
		case <-w.described:
		case <-ctx.Done():
		}
	}
	tokenizer, err := os.ReadFile("../internal/model/tinymodel/model/tokenizer.json")
	files := map[string][]byte{"tokenizer.json": tokenizer}
	if w.template != "" {
		files["chat_template.jinja"] = []byte(w.template)
	}
	return &pb.DescribeResponse{
		Incarnation: w.report(func(*pb.Status) {}).GetIncarnation(), ModelNames: []string{cmp.Or(w.model.name, "m")}, Fingerprint: w.model.fingerprint, Connectors: []string{"zmq"},
		KvFormat: w.format, VocabSize: 1000, MaxModelLen: 1000, PoolTokens: cmp.Or(w.poolTokens, 1000), Files: files, UptimeSeconds: w.uptimeSeconds,
	}, err
}

// Generate serves a request whole.
func (w *scripted) Generate(stream pb.Worker_GenerateServer) error {
	first, err := stream.Recv()
	if err == nil {
		err = stream.Send(&pb.GenerateResponse{Kind: &pb.GenerateResponse_Accepted{Accepted: &pb.Accepted{RequestId: "r"}}})
	}
	start := first.GetStart()
	for position := len(start.GetOutput()); position < int(start.GetMaxTokens()) && err == nil; position++ {
		token := &pb.Token{Position: uint32(position), Id: int32(position + 3)}
		if position+1 == int(start.GetMaxTokens()) {
			token.Finish = pb.FinishReason_FINISH_REASON_LENGTH
		}
		if err = w.before(stream.Context(), w, start, position); err == nil {
			err = stream.Send(&pb.GenerateResponse{Kind: &pb.GenerateResponse_Token{Token: token}})
		}
	}
	return err
}

func (w *scripted) cordon(cordoned bool) {
	w.report(func(status *pb.Status) { status.Cordoned = cordoned })
}

func (w *scripted) compute(busy bool) {
	w.report(func(status *pb.Status) { status.Busy, w.advancing = busy, busy })
}

func healthy(context.Context, *scripted, *pb.Start, int) error { return nil }

func startWorkers(t *testing.T, count int, before script) (workers []*scripted) {
	for range count {
		workers = append(workers, startWorker(t, "undivided", before))
	}
	return workers
}

// front is a running proxy.
type front struct {
	t *testing.T
	clusterapi.Client
}

func startProxy(t *testing.T, cfg proxy.Config, workers ...*scripted) front {
	t.Helper()
	for _, w := range workers {
		cfg.Workers = append(cfg.Workers, w.address)
	}
	listening, ended := make(chan string, 1), make(chan struct{})
	cfg.Host, cfg.Log, cfg.OnListening = "127.0.0.1", slog.New(slog.DiscardHandler), func(http, _ string) { listening <- http }
	go func() {
		defer close(ended)
		if err := proxy.Run(t.Context(), cfg); err != nil {
			t.Error(err)
			close(listening)
		}
	}()
	t.Cleanup(func() { <-ended })
	f := front{t, clusterapi.NewClient("http://"+<-listening, "")}
	f.await(float64(len(workers)), "baton_proxy_workers")
	return f
}

func (f front) await(want float64, name string, labels ...string) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		series, err := f.Metrics(f.t.Context())
		if got := series.Sum(name, labels...); err == nil && got == want {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatalf("%s%v is %v, want %v (%v)", name, labels, got, want, err)
		}
	}
}

// ask fails unless every token of the answer comes, once and in order.
func (f front) ask(prompt, tokens int, moreFields ...string) error {
	reply, err := f.Do(f.t.Context(), http.MethodPost, "/v1/completions",
		strings.NewReader(fmt.Sprintf(`{"prompt":[%d],"max_tokens":%d,"return_token_ids":true%s}`,
			prompt, tokens, strings.Join(append([]string{""}, moreFields...), ","))))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var answer struct {
		Choices [1]struct {
			Tokens []int `json:"token_ids"`
		}
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return err
	}
	got := answer.Choices[0].Tokens
	for position := range tokens {
		if len(got) != tokens || got[position] != position+3 {
			return fmt.Errorf("got the tokens %v", got)
		}
	}
	return nil
}

func (f front) expect(err error, words string) {
	f.t.Helper()
	if (err == nil) != (words == "") || (err != nil && !strings.Contains(err.Error(), words)) {
		f.t.Errorf("got the error %v, want %q", err, words)
	}
}
