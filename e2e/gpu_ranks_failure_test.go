package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

// breakRank runs a stream on a worker of four stand-in GPUs, gives one of them the trouble
// in mid-stream, and checks that a worker of one GPU finishes the stream with the same answer.
func breakRank(t *testing.T, trouble string, rank int, proxyFlags ...string) (proxy, broken *process) {
	t.Helper()
	// The interpreter is slow, so the pool is small, and the stream is held at the end of its first block.
	const poolBlocks, promptTokens, tokensBefore = 3, blockTokens - 3, 4
	standin.Require(t)
	gpu := shardedModels(t)["dense"].withEnv("BATON_LIBCUDA="+os.Getenv("BATON_LIBCUDA"), "STANDIN_DEVICES=4").withLease(3600).
		withFlags("--device", "cuda", "--batch-invariant", "--num-gpu-blocks-override", strconv.Itoa(poolBlocks), "--max-num-batched-tokens", "32", "--max-num-seqs", "4")
	request, faults := completion(1, promptTokens, 2*tokensBefore).with(sampled).with(streamed), t.TempDir()

	proxy = setup{}.proxy(t, proxyFlags...)
	broken = gpu.withRanks(4).withEnv("STANDIN_FAULT_DIR="+faults).join(proxy, "both")
	broken.mayFail = true
	proxy.awaitWorkers(broken)
	broken.pin("hold", (poolBlocks-1)*blockTokens)
	running := proxy.open(t.Context(), request)
	for made := range tokensBefore {
		if !running.next() {
			t.Fatalf("the stream ended after %d tokens: %v", made, running.failure())
		}
	}
	spare := gpu.join(proxy, "both")
	proxy.awaitWorkers(broken, spare)

	if err := os.WriteFile(filepath.Join(faults, trouble+"-"+strconv.Itoa(rank)), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	broken.release()
	got := running.finish()
	// The spare has computed them all, unless it warmed up before the trouble came.
	if resumed := spare.metric("baton_prompt_tokens_total"); resumed != promptTokens+tokensBefore {
		t.Errorf("the stream went on from %v tokens", resumed)
	}
	if err := got.differsFrom(spare.mustPost(request)); err != nil {
		t.Error(err)
	}
	proxy.awaitWorkers(spare)
	return proxy, broken
}

func TestGPURankThatFaultsEndsItsWorker(t *testing.T) {
	t.Parallel()
	proxy, broken := breakRank(t, "fault", 3)
	broken.awaitLog("rank 3 on GPU 3", "ILLEGAL_ADDRESS")
	<-broken.Exited()
	if err := broken.Stop(); err == nil {
		t.Error("the worker exited with 0")
	}
	proxy.awaitMetric(0, "baton_proxy_worker_departures_total", `cause="stalled"`)
}

func TestGPURankThatHangsStallsItsWorker(t *testing.T) {
	t.Parallel()
	proxy, broken := breakRank(t, "hang", 1, "--stall-timeout", "5s")
	proxy.awaitMetric(1, "baton_proxy_worker_departures_total", `cause="stalled"`)
	broken.kill()
}

func TestGPUThatHangsInALoanStallsItsWorker(t *testing.T) {
	t.Parallel()
	standin.Require(t)
	gpu, _ := gpus(t)
	proxy, faults := setup{}.proxy(t, "--stall-timeout", "2s"), t.TempDir()
	lender := gpu.withEnv("STANDIN_FAULT_DIR="+faults).join(proxy, "both")
	lender.mayFail = true
	proxy.awaitWorkers(lender)
	lender.mustPost(completion(1, blockTokens+1, 1))
	awaitClean(lender)
	if err := os.WriteFile(filepath.Join(faults, "hang-0"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// No request runs from here on. The new worker's warm-up alone meets the hang.
	gpu.join(proxy, "both")
	proxy.awaitMetric(1, "baton_proxy_worker_departures_total", `cause="stalled"`)
	lender.kill()
}
