package e2e

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/nvidia/driver"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// The TestGPU tests run on the stand-in libraries, or with BATON_TEST_GPU=real on hardware.

// gpus returns a setup for each of two GPUs. On a host with one GPU, both use it.
func gpus(t *testing.T) (first, second setup) {
	t.Helper()
	standin.Use(t)
	libcuda, err := driver.Load()
	if err != nil {
		t.Fatal(err)
	}
	var setups [2]setup
	for i := range setups {
		gpu, err := libcuda.Device(i % libcuda.DeviceCount)
		if err != nil {
			t.Fatal(err)
		}
		setups[i] = setup{}.withEnv("BATON_LIBCUDA="+os.Getenv("BATON_LIBCUDA"), "CUDA_VISIBLE_DEVICES="+gpu.UUID).
			withFlags("--device", "cuda", "--num-gpu-blocks-override", "256", "--max-num-batched-tokens", "256", "--max-num-seqs", "16")
		if libcuda.DeviceCount == 1 {
			// NCCL lets two ranks share a GPU only if they seem to be on different hosts.
			setups[i] = setups[i].withEnv(fmt.Sprint("NCCL_HOSTID=worker-", i), "NCCL_NET=Socket", "NCCL_SOCKET_IFNAME=lo")
		}
	}
	return setups[0], setups[1]
}

// on puts a model on one of the setups that gpus returns, with exact arithmetic.
func (s setup) on(gpu setup) setup {
	return s.withEnv(gpu.env...).withFlags(gpu.flags...).withFlags("--batch-invariant")
}

func TestGPUClusterAnswersAsOneWorkerDoes(t *testing.T) {
	t.Parallel()
	first, second := gpus(t)
	prefill := first.withFlags("--batch-invariant", "--max-num-batched-tokens", "29")
	decode := second.withEnv("VLLM_BATCH_INVARIANT=1").withFlags("--max-num-seqs", "7")
	reference := first.worker(t, "--batch-invariant", "--enforce-eager")
	// The interpreter computes far slower than the CPU device.
	work := workload{
		record(reference, []body{completion(1, 40, 3), completion(1, 33, 2)}),
		record(reference, []body{completion(2, 1, 4), completion(3, 17, 4).with(sampled).with(streamed), completion(4, 16, 3).with(sampled).with(penalised)}),
	}
	if standin.Real() {
		work = recordWorkload(reference, 600, 20, 3)
	}
	for connector, transport := range map[string]string{"zmq": "tcp", "shm": "cuda-ipc", "nccl": ""} {
		for _, sendType := range sendTypes {
			t.Run(connector+"/"+sendType, func(t *testing.T) {
				c := startCluster(t, prefill.withFlags("--connector", connector, "--send-type", sendType), decode.withFlags("--connector", connector))
				if err := work.sameAnswer(c, connector); err != nil {
					t.Error(err)
				}
				c.decode.awaitMetric(0, "baton_gpu_fallbacks_total", `kind="graph_capture"`)
				c.decode.awaitMetric(1, "baton_kv_links", `connector="`+connector+`"`, `transport="`+transport)
				t.Log(c.decode.grep("paired with KV peer"))
			})
		}
	}
}

// agreesWithinRounding compares the logprobs of two greedy answers, up to the first token at which a near tie makes them differ.
func agreesWithinRounding(got, want reply) error {
	if err := got.failure(); err != nil {
		return err
	}
	for i, token := range want.logprobs("tokens") {
		a, _ := got.logprobs("token_logprobs")[i].(float64) // null for the first token of a prompt
		b, _ := want.logprobs("token_logprobs")[i].(float64)
		if math.Abs(a-b) > 0.1 {
			return fmt.Errorf("token %d has the logprob %v, want %v", i, a, b)
		}
		if got.logprobs("tokens")[i] != token {
			break
		}
	}
	return nil
}

func TestGPUPairsWithACPUWithinRounding(t *testing.T) {
	t.Parallel()
	testGPUWithCPU(t, setup{})
}

func testGPUWithCPU(t *testing.T, cpu setup) {
	gpu, _ := gpus(t)
	gpu = cpu.withEnv(gpu.env...).withFlags(gpu.flags...)
	request := completion(1, 35, 4)
	want := cpu.worker(t).mustPost(request)
	for _, ends := range [][2]setup{{gpu, cpu}, {cpu, gpu}} {
		c := startCluster(t, ends[0].withFlags("--connector", "zmq"), ends[1])
		if err := agreesWithinRounding(c.proxy.post(request), want); err != nil {
			t.Error(err)
		}
		awaitClean(c.prefill, c.decode)
		c.decode.awaitMetric(1, "baton_kv_transfers_other_numerics_total")
		c.decode.expectImported("zmq", 1, 35)
		c.decode.awaitMetric(0, "baton_kv_blocks", `state="cached"`)
	}
}

func TestGPUWithoutCuBLASLtCountsTheFallback(t *testing.T) {
	t.Parallel()
	gpu, _ := gpus(t)
	gpu.withEnv("BATON_LIBCUBLASLT=/no/cublaslt").worker(t).awaitMetric(1, "baton_gpu_fallbacks_total", `kind="cublaslt"`)
}

func TestGPUUpGivesEachWorkerAGPU(t *testing.T) {
	t.Parallel()
	standin.Use(t)
	up := setup{}.withEnv("BATON_LIBCUDA="+os.Getenv("BATON_LIBCUDA")).
		launch(t, "up", "baton-tiny", "--port", "0", "--decode", "2", "--gpu-memory-utilization", "0.8", "--max-num-batched-tokens", "256").ready()
	up.mustPost(completion(1, 20, 3))
	up.awaitLog("[decode-", "paired with KV peer", "transport=cuda-ipc")
	eventually(t, func() error {
		if len(up.grep("--device auto chose cuda")) != 3 {
			return errors.New("not each of the 3 workers chose a GPU")
		}
		return nil
	})
	if !standin.Real() {
		up.awaitLog("more workers than GPUs")
	}
}

func TestAGPUThatCannotServeIsOneClearLine(t *testing.T) {
	t.Parallel()
	if standin.Real() {
		t.Skip("this describes hosts to the stand-ins")
	}
	standin.Use(t)
	gpu := setup{}.withEnv("BATON_LIBCUDA=" + os.Getenv("BATON_LIBCUDA"))
	const serve = "serve baton-tiny --port 0 --device cuda --max-num-batched-tokens 256 "
	big := editedModel(t, "config.json", strings.NewReplacer(`"vocab_size": 1024`, `"vocab_size": 2000000`).Replace)
	if err := errors.Join(
		gpu.withEnv("STANDIN_DRIVER_VERSION=11080").failsToStart(t, serve, "11.8"),
		gpu.withEnv("STANDIN_COMPUTE_CAPABILITY=75").failsToStart(t, serve, "7.5"),
		gpu.withEnv("CUDA_VISIBLE_DEVICES=").failsToStart(t, serve, "no CUDA device"),
		gpu.failsToStart(t, serve+"--gpu-memory-utilization 0.01", "256 MiB"),
		gpu.failsToStart(t, "serve --port 0 --load-format dummy "+big, "MiB"),
		gpu.withEnv("BATON_LIBNCCL=/no/nccl").failsToStart(t, serve+"--role decode --connector nccl", "/no/nccl"),
	); err != nil {
		t.Error(err)
	}
	for _, tooOld := range []string{"STANDIN_DRIVER_VERSION=11080", "STANDIN_COMPUTE_CAPABILITY=75"} {
		gpu.withEnv(tooOld).worker(t).awaitLog("WARN", "--device auto chose cpu", "too old")
	}
}
