package e2e

import (
	"context"
	"net/netip"
	"regexp"
	"strconv"
	"testing"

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
	return s.withFlags("--num-gpu-blocks-override", strconv.Itoa(holdableBlocks),
		"--kv-transfer-config", `{"kv_connector_extra_config":{"kv_lease_duration":3600}}`)
}

var holdable = setup{}.holdable()

// hold keeps a stream on a holdable worker from passing heldLength, until p.release.
// The worker counts the pinned blocks as one request and one transfer.
func (p *process) hold() {
	p.t.Helper()
	if blocks := p.metric("baton_kv_blocks"); blocks != holdableBlocks {
		p.t.Fatalf("%s has %v blocks; start it from a holdable setup", p.Name, blocks)
	}
	p.awaitLog("worker is ready")
	address := regexp.MustCompile(`grpc\W+([\d.:]+)`).FindStringSubmatch(p.grep("worker is ready")[0])[1]
	connection, err := rpc.Dial(netip.MustParseAddrPort(address), trust.Policy{})
	if err != nil {
		p.t.Fatal(err)
	}
	var ctx context.Context
	ctx, p.release = context.WithCancel(p.t.Context())
	context.AfterFunc(ctx, func() { connection.Close() })
	leg, err := pb.NewWorkerClient(connection).Generate(ctx)
	if err == nil {
		err = leg.Send(&pb.GenerateRequest{Kind: &pb.GenerateRequest_Start{Start: &pb.Start{
			ExternalId: "hold", Name: "hold", Prompt: make([]int32, holdableBlocks*blockTokens-heldLength), MaxTokens: 1,
			Sampling:         &pb.Sampling{TopP: 1, RepetitionPenalty: 1},
			KvTransferParams: &pb.KVTransferParams{TransferId: "hold", DoRemoteDecode: true},
		}}})
	}
	for said := new(pb.GenerateResponse); err == nil && said.GetToken() == nil; {
		said, err = leg.Recv()
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// openHeld streams a completion of token ids to workers that hold it, and reads all
// that they can make. The token after the last with KV needs no block yet.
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

// longStream is sampled, so that going on from the wrong place would show.
var longStream = probe(1, 100, 1900).with(streamed).with(body{"temperature": 1.5, "seed": 3, "logprobs": 0})

// interrupt holds longStream on the cluster's holdable decode worker, and gives that
// worker to stop. The stream cannot go on there until the worker's release.
func (c cluster) interrupt(t *testing.T, stop func(*process)) reply {
	t.Helper()
	c.decode.hold()
	defer c.decode.release()
	running := c.proxy.openHeld(longStream)
	stop(c.decode)
	return running.finish()
}
