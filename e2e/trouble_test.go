package e2e

import (
	"fmt"
	"strconv"
	"testing"
)

// A tight worker has blocks of 8 tokens, and its pool serves at least 96. Once
// tightPinned tokens are pinned, it has room for one sequence of 3 runs of blocks.
const tightPinned = 88

// tight takes the number of blocks with which that holds for the model.
func (s setup) tight(blocks int) setup {
	return s.withFlags("--num-gpu-blocks-override", strconv.Itoa(blocks), "--max-num-batched-tokens", "8", "--max-num-seqs", "8").withLease(3600)
}

// outgrowsPinned starts in the 3 runs that are left to a tight worker, and cannot end in them.
var outgrowsPinned = completion(7, 20, 24).with(streamed).with(body{"temperature": 1.5, "seed": 3})

// preempted streams outgrowsPinned until c's tight decode worker has taken its blocks away.
func (c cluster) preempted(t *testing.T) *call {
	t.Helper()
	before := c.decode.metric("vllm:num_preemptions_total")
	c.decode.pin(fmt.Sprint("pin-", before), tightPinned)
	running := c.proxy.open(t.Context(), outgrowsPinned)
	c.decode.awaitMetric(before+1, "vllm:num_preemptions_total")
	return running
}

// sameAnswerThroughTrouble runs work, and then a stream whose tight decode worker preempts it, and one whose decode worker is killed.
func (w workload) sameAnswerThroughTrouble(t *testing.T, stream reply, prefill, decode setup, connector string) {
	t.Helper()
	skipWhereMissing(t, connector)
	prefill, decode = prefill.withFlags("--connector", connector), decode.withFlags("--connector", connector)
	c := startCluster(t, prefill, decode)
	if err := w.sameAnswer(c, connector); err != nil {
		t.Fatal(err)
	}
	if c.prefill.promptTokens("cache") == 0 {
		t.Error("prefill had no prefix hit")
	}

	running := c.preempted(t)
	c.decode.release()
	if err := running.finish().differsFrom(stream); err != nil {
		t.Fatalf("after a preemption: %v", err)
	}
	awaitClean(c.prefill, c.decode)

	running = c.preempted(t)
	spare := decode.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, spare)
	c.decode.kill()
	if err := running.finish().differsFrom(stream); err != nil {
		t.Fatalf("after a kill: %v", err)
	}
	awaitClean(c.prefill, spare)
	moved, computed := spare.metric("baton_kv_transfer_bytes_total", `connector="`+connector+`"`), spare.promptTokens("computed")
	if moved == 0 || computed != spare.recomputedTokens() {
		t.Errorf("the stream went on with %v bytes imported and %v prompt tokens computed", moved, computed)
	}
}

// testTroubleOnGPUs has few requests, for the interpreter is slow, and only the carriers that reach into a GPU's pool.
func testTroubleOnGPUs(t *testing.T, model setup, tightBlocks int) {
	first, second := gpus(t)
	model = model.withFlags("--block-size", "8")
	reference := model.on(first).worker(t, "--enforce-eager")
	work := workload{
		record(reference, []body{completion(1, 40, 2), completion(1, 33, 2)}),
		record(reference, []body{completion(2, 1, 2), completion(3, 17, 2).with(sampled)}),
	}
	stream := reference.mustPost(outgrowsPinned)
	for _, connector := range []string{"shm", "nccl"} {
		t.Run(connector, func(t *testing.T) {
			work.sameAnswerThroughTrouble(t, stream, model.on(first).withFlags("--max-num-batched-tokens", "13"), model.on(second).tight(tightBlocks), connector)
		})
	}
}
