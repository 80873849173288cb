package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"testing"

	"google.golang.org/grpc"

	"github.com/baton-serving/baton/internal/cluster/rpc"
	"github.com/baton-serving/baton/internal/cluster/trust"
	pb "github.com/baton-serving/baton/proto"
)

// A test that needs a stream to be running holds it at a known token. It pins all
// but a few blocks of the decode worker's pool, with a prefill leg that nobody
// claims. The stream fills those few, and then waits for room like any other.
const (
	blockTokens = 16
	// holdableBlocks is the tiny model's context.
	holdableBlocks = 128
	// heldLength is how many tokens, with its prompt's, a held stream has KV for.
	heldLength = 8 * blockTokens
)

// holdable gives workers a pool that is quick to fill, and a lease that outlasts a test.
func (s setup) holdable() setup {
	return s.withFlags("--num-gpu-blocks-override", strconv.Itoa(holdableBlocks)).withLease(3600)
}

// withLease sets for how many seconds a worker keeps an export that nobody claims.
func (s setup) withLease(seconds int) setup {
	return s.withFlags("--kv-transfer-config", fmt.Sprintf(`{"kv_connector_extra_config":{"kv_lease_duration":%d}}`, seconds))
}

var holdable = setup{}.holdable()

// hold keeps a stream on a holdable worker from passing heldLength, until p.release.
// The worker counts the pinned blocks as one request and one transfer.
func (p *process) hold() {
	p.t.Helper()
	if blocks := p.metric("baton_kv_blocks"); blocks != holdableBlocks {
		p.t.Fatalf("%s has %v blocks; start it from a holdable setup", p.Name, blocks)
	}
	p.pin("hold", holdableBlocks*blockTokens-heldLength)
}

// pin takes the blocks of a prompt of so many tokens until p.release. An id is good for one call.
func (p *process) pin(id string, tokens int) {
	p.t.Helper()
	var ctx context.Context
	ctx, p.release = context.WithCancel(p.t.Context())
	p.firstToken(ctx, &pb.Start{
		ExternalId: id, Name: id, Prompt: make([]int32, tokens), MaxTokens: 1,
		Sampling:         &pb.Sampling{TopP: 1, RepetitionPenalty: 1},
		KvTransferParams: &pb.KVTransferParams{TransferId: id, DoRemoteDecode: true},
	})
}

func (p *process) grpcAddress() string {
	p.t.Helper()
	p.awaitLog("worker is ready")
	return regexp.MustCompile(`grpc\W+([\d.:]+)`).FindStringSubmatch(p.grep("worker is ready")[0])[1]
}

// dial connects to a worker's gRPC API until ctx ends.
func (p *process) dial(ctx context.Context, key trust.Key) *grpc.ClientConn {
	p.t.Helper()
	connection, err := rpc.Dial(netip.MustParseAddrPort(p.grpcAddress()), trust.Policy{Key: key})
	if err != nil {
		p.t.Fatal(err)
	}
	context.AfterFunc(ctx, func() { connection.Close() })
	return connection
}

// firstToken starts a leg that lasts as long as ctx, and waits for its first token.
func (p *process) firstToken(ctx context.Context, start *pb.Start) *pb.Token {
	p.t.Helper()
	leg, err := pb.NewWorkerClient(p.dial(ctx, p.setup.clusterKey)).Generate(ctx)
	if err == nil {
		err = leg.Send(&pb.GenerateRequest{Kind: &pb.GenerateRequest_Start{Start: start}})
	}
	var response *pb.GenerateResponse
	for err == nil && response.GetToken() == nil {
		response, err = leg.Recv()
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return response.GetToken()
}

// openHeld streams a completion of token ids from a held worker, and reads every token that
// the worker has room for. That is one past heldLength, since the newest token needs no KV yet.
func (p *process) openHeld(request body, headers ...string) *call {
	p.t.Helper()
	running := p.open(p.t.Context(), request, headers...)
	for made := range heldLength + 1 - len(request["prompt"].([]int)) {
		if !running.next() {
			p.t.Fatalf("the stream ended after %d tokens: %v", made, running.failure())
		}
	}
	return running
}

// beyondHold has a prompt for which a held worker has no room.
var beyondHold = completion(1, 2*heldLength, 8)

// longStream is sampled, so that resuming at the wrong position changes the answer.
var longStream = completion(1, 100, 1900).with(streamed).with(body{"temperature": 1.5, "seed": 3, "logprobs": 0})

// interrupt holds longStream on the cluster's holdable decode worker, and calls stop
// with that worker. The stream cannot go on there until the worker is released.
func (c cluster) interrupt(t *testing.T, stop func(*process)) reply {
	t.Helper()
	c.decode.hold()
	defer c.decode.release()
	running := c.proxy.openHeld(longStream)
	stop(c.decode)
	return running.finish()
}

// unclaimedExport is a prefill leg that nobody claims. It fills the pool of a smallPool worker.
var (
	unclaimedExport = completion(9, 120, 1).with(body{"kv_transfer_params": body{"do_remote_decode": true, "transfer_id": "unclaimed"}})
	smallPool       = setup{}.withFlags("--num-gpu-blocks-override", "8")
)
