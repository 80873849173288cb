package kvconnector_test

import (
	"crypto/sha256"
	"fmt"

	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

// blocks is a prompt's KV, with one slice of blocks for each layer. It is a Source and a Sink.
type blocks [][]byte

const blockBytes = 4

func (b blocks) ReadBlocks(layer, first, _ int, dst []byte) error {
	copy(dst, b[layer][first*blockBytes:])
	return nil
}

func (b blocks) WriteBlocks(layer, first, _ int, src []byte) error {
	copy(b[layer][first*blockBytes:], src)
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// One prompt of three blocks and two layers moves between two ends. They would
// usually be in two processes, and get the id and the address from the proxy.
func Example() {
	cfg := kvconnector.Config{
		Address: "127.0.0.1:0",
		Format:  kvconnector.Format{Fingerprint: "my-model", Layers: 2, BlockSize: 16, BlockBytes: blockBytes},
	}
	prefill, decode := must(zmq.Open(cfg)), must(zmq.Open(cfg))
	defer prefill.Close()
	defer decode.Close()
	id := kvconnector.NewTransferID()
	prompt := kvconnector.Prompt{Digest: sha256.Sum256([]byte("my-model, and the prompt's tokens")), Tokens: 40}

	// Prefill offers its blocks, and then announces each layer as it is computed.
	export := must(prefill.Export(id, prompt))
	export.Offer(blocks{[]byte("a0a0a1a1a2a2"), []byte("b0b0b1b1b2b2")})
	export.Computed(0, prompt.Tokens)
	export.Computed(1, prompt.Tokens)

	// Decode finds room only after the offer. Its prefix cache has block 0, so it asks for the rest.
	claim := must(decode.Import(id, prompt, fmt.Sprint("127.0.0.1:", prefill.Port())))
	received := blocks{[]byte("have........"), []byte("have........")}
	select {
	case <-claim.Offered():
		claim.Want(1, received)
	case <-claim.Done():
	}

	// Report waits for the end. Only then may either end use its blocks for something else.
	fmt.Println(export.Report().Outcome, claim.Report().Outcome, claim.Report().Bytes)
	fmt.Printf("%s\n", received)
	// Output:
	// ok ok 16
	// [havea1a1a2a2 haveb1b1b2b2]
}
