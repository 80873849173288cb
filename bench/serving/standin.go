package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/model/tinymodel"
	pb "github.com/baton-serving/baton/proto"
)

const (
	standInModel = "stand-in"
	standInToken = 300
	statusEvery  = 250 * time.Millisecond
)

// fleet is pairs of workers that compute nothing. Each speaks both Baton's gRPC
// and vLLM's HTTP, and sends every token as a message of its own.
type fleet struct {
	// grpc lists every worker. prefill and decode are URLs.
	grpc, prefill, decode []string
	// pause runs before each token but the first.
	pause atomic.Pointer[func(position int)]
	// handOffs counts the decode legs that came with what prefill gave them.
	handOffs atomic.Int64
}

// startFleet serves until ctx ends.
func startFleet(ctx context.Context, pairs int) (*fleet, error) {
	dir, err := tinymodel.Dir()
	if err != nil {
		return nil, err
	}
	tokenizer, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	if err != nil {
		return nil, err
	}
	f := &fleet{}
	f.pace(0)
	for range pairs {
		for role, urls := range map[string]*[]string{"prefill": &f.prefill, "decode": &f.decode} {
			w := &standIn{fleet: f, role: role, incarnation: rand.Uint64(), tokenizer: tokenizer}
			if err := w.serve(ctx); err != nil {
				return nil, err
			}
			f.grpc, *urls = append(f.grpc, w.grpcAddress), append(*urls, "http://"+w.httpAddress)
		}
	}
	return f, nil
}

// pace makes tokens come at each multiple of step, for all streams together, as an engine's do.
func (f *fleet) pace(step time.Duration) {
	f.pause.Store(new(func(int) { time.Sleep(time.Until(time.Now().Truncate(step).Add(step))) }))
}

type standIn struct {
	pb.UnimplementedWorkerServer
	pb.UnimplementedControlServer
	*fleet
	role, grpcAddress, httpAddress string
	incarnation                    uint64
	tokenizer                      []byte
}

func (w *standIn) serve(ctx context.Context) error {
	calls, err := listen()
	if err != nil {
		return err
	}
	requests, err := listen()
	if err != nil {
		return err
	}
	w.grpcAddress, w.httpAddress = calls.Addr().String(), requests.Addr().String()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/completions", w.complete)
	mux.HandleFunc("GET /", func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(reply, `{"object":"list","data":[{"id":%q,"object":"model"}]}`, standInModel)
	})
	grpcServer, httpServer := rpc.NewServer(trust.Policy{}), &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	pb.RegisterWorkerServer(grpcServer, w)
	pb.RegisterControlServer(grpcServer, w)
	go func() { _ = grpcServer.Serve(calls) }()
	go func() { _ = httpServer.Serve(requests) }()
	context.AfterFunc(ctx, func() { grpcServer.Stop(); _ = httpServer.Close() })
	return nil
}

func (w *standIn) Watch(_ *pb.WatchRequest, stream pb.Control_WatchServer) error {
	for serial := uint64(1); ; serial++ {
		status := &pb.Status{Incarnation: w.incarnation, Serial: serial, HttpAddress: w.httpAddress, KvAddress: w.grpcAddress, Role: w.role}
		if err := stream.Send(status); err != nil {
			return err
		}
		time.Sleep(statusEvery)
	}
}

func (w *standIn) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return &pb.DescribeResponse{
		Incarnation: w.incarnation, ModelNames: []string{standInModel}, Connectors: []string{"zmq"},
		VocabSize: 1 << 16, MaxModelLen: 1 << 17, PoolTokens: 1 << 20, Files: map[string][]byte{"tokenizer.json": w.tokenizer},
	}, nil
}

// Generate plays one leg. Errors in sending are dropped, since the client counts its tokens.
func (w *standIn) Generate(stream pb.Worker_GenerateServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	tokens := int(first.GetStart().GetMaxTokens())
	sendToken := func(position int) {
		token := &pb.Token{Position: uint32(position), Id: standInToken}
		if position == tokens-1 {
			token.Finish = pb.FinishReason_FINISH_REASON_LENGTH
		}
		_ = stream.Send(&pb.GenerateResponse{Kind: &pb.GenerateResponse_Token{Token: token}})
	}
	delivered := &pb.GenerateResponse{Kind: &pb.GenerateResponse_Transfer{Transfer: &pb.TransferReport{Outcome: "ok", Connector: "zmq"}}}
	_ = stream.Send(&pb.GenerateResponse{Kind: &pb.GenerateResponse_Accepted{Accepted: &pb.Accepted{RequestId: w.role}}})
	if w.role == "prefill" {
		sendToken(0)
		return stream.Send(delivered)
	}
	if supplied, err := stream.Recv(); supplied.GetToken() == nil {
		return err
	}
	w.handOffs.Add(1)
	_ = stream.Send(delivered)
	for position := 1; position < tokens; position++ {
		(*w.pause.Load())(position)
		sendToken(position)
	}
	return nil
}

const (
	replyStart   = `{"id":"cmpl-0123456789abcdef0123456789abcdef","object":"text_completion","created":1,"model":"` + standInModel + `",`
	choiceStart  = `"choices":[{"index":0,"text":" the","logprobs":null,"stop_reason":null,"finish_reason":`
	tokenEvent   = "data: " + replyStart + choiceStart + "null}]}\n\n"
	lastEvents   = "data: " + replyStart + choiceStart + `"length"}]}` + "\n\ndata: [DONE]\n\n"
	prefillReply = replyStart + choiceStart + `"length"}],"kv_transfer_params":{"do_remote_prefill":true,"do_remote_decode":false,` +
		`"remote_block_ids":[1,2,3,4,5,6,7,8],"remote_engine_id":"e","remote_host":"127.0.0.1","remote_port":5600,"tp_size":1}}`
)

// complete plays one leg of vLLM's NIXL exchange.
func (w *standIn) complete(reply http.ResponseWriter, request *http.Request) {
	var body struct {
		Tokens   int `json:"max_tokens"`
		Transfer struct {
			Blocks []int `json:"remote_block_ids"`
		} `json:"kv_transfer_params"`
	}
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		http.Error(reply, err.Error(), http.StatusBadRequest)
		return
	}
	if w.role == "prefill" {
		reply.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(reply, prefillReply)
		return
	}
	if len(body.Transfer.Blocks) > 0 {
		w.handOffs.Add(1)
	}
	reply.Header().Set("Content-Type", "text/event-stream")
	for position := 1; position < body.Tokens; position++ {
		_, _ = io.WriteString(reply, tokenEvent)
		reply.(http.Flusher).Flush()
		(*w.pause.Load())(position)
	}
	_, _ = io.WriteString(reply, lastEvents)
}
