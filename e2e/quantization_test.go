package e2e

import "testing"

var int8Weights = setup{}.withFlags("--quantization", "int8")

// A model in int4 has matrices in int8 too.
func TestAnInt4ClusterAnswersAsOneInt4WorkerDoes(t *testing.T) {
	t.Parallel()
	int4Weights := setup{}.withFlags("--quantization", "int4")
	work := recordWorkload(int4Weights.worker(t), 300, 12, 1)
	prefill, decode := batchedDifferently(int4Weights.withFlags("--connector", "zmq"))
	if err := work.sameAnswer(startCluster(t, prefill, decode), "zmq"); err != nil {
		t.Error(err)
	}
	if int8Weights.worker(t).mustPost(work.alone.requests[0]).differsFrom(work.alone.replies[0]) == nil {
		t.Error("int4 gave the very logprobs of int8")
	}
}

func TestAnInt8StreamNeverGoesOnAt16Bits(t *testing.T) {
	t.Parallel()
	want := int8Weights.worker(t).mustPost(longStream)
	c := startCluster(t, int8Weights, int8Weights.holdable())
	unquantized := setup{}.join(c.proxy, "decode")
	c.proxy.awaitWorkers(c.prefill, c.decode, unquantized)
	c.proxy.awaitLog("WARN", "will not be paired")
	if err := c.interrupt(t, (*process).kill).differsFrom(want); err != nil {
		t.Error(err)
	}
	c.proxy.awaitMetric(1, "baton_proxy_fallbacks_total", `reason="no_decode"`)
	if computed := unquantized.promptTokens("computed"); computed != 0 {
		t.Errorf("the 16-bit worker computed %v tokens", computed)
	}
}

func TestGPUPairsWithACPUInInt4(t *testing.T) {
	t.Parallel()
	gpu, _ := gpus(t)
	cpu, request := setup{}.withFlags("--quantization", "int4"), completion(1, 20, 2)
	c := startCluster(t, gpu.withFlags("--quantization", "int4", "--connector", "zmq"), cpu)
	if err := agreesWithinRounding(c.proxy.post(request), cpu.worker(t).mustPost(request)); err != nil {
		t.Error(err)
	}
	if imported := c.decode.promptTokens("transfer"); imported != 20 {
		t.Errorf("decode imported %v tokens", imported)
	}
}
