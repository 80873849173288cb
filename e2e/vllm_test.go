package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

// The command lines of vLLM's own example, but for the program's name.
const (
	vllmProxy   = `proxy --port 11001 --discovery-port 30001`
	vllmPrefill = `serve facebook/opt-125m --enforce-eager --host 0.0.0.0 --port 20003 --dtype float16 --max-model-len 2048 --gpu-memory-utilization 0.5 --kv-transfer-config {"kv_connector":"P2pNcclConnector","kv_role":"kv_producer","kv_port":"21001","kv_connector_extra_config":{"proxy_ip":"0.0.0.0","proxy_port":"30001","http_port":"20003","send_type":"PUT_ASYNC"}}`
	vllmDecode  = `serve facebook/opt-125m --enforce-eager --host 0.0.0.0 --port 20005 --dtype float16 --max-model-len 2048 --gpu-memory-utilization 0.5 --kv-transfer-config {"kv_connector":"P2pNcclConnector","kv_role":"kv_consumer","kv_buffer_size":"5e9","kv_port":"22001","kv_connector_extra_config":{"proxy_ip":"0.0.0.0","proxy_port":"30001","http_port":"20005","send_type":"PUT_ASYNC"}}`
	vllmRequest = `{"model":"facebook/opt-125m","prompt":"The capital of France is","max_tokens":20}`
)

func runVLLMCommandLines(t *testing.T, s setup, model string) {
	t.Helper()
	named := strings.NewReplacer("facebook/opt-125m", model).Replace
	c := cluster{
		proxy:   s.launch(t, strings.Fields(vllmProxy)...),
		prefill: s.withEnv("CUDA_VISIBLE_DEVICES=0").launch(t, strings.Fields(named(vllmPrefill))...),
		decode:  s.withEnv("CUDA_VISIBLE_DEVICES=1").launch(t, strings.Fields(named(vllmDecode))...),
	}
	c.proxy.ready().awaitWorkers(c.prefill.ready(), c.decode.ready())
	// The request is sampled, and so may end at its first token, before any hand-off.
	for try := 0; c.decode.promptTokens("transfer") == 0; try++ {
		got := c.proxy.postRaw("/v1/completions", named(vllmRequest))
		if err := got.failure(); err != nil || got.field("model") != model || try == 5 {
			t.Fatalf("try %d: %v, %v", try, got.chunks, err)
		}
	}
	if computed := c.decode.promptTokens("computed"); computed != 0 {
		t.Errorf("decode computed %v prompt tokens", computed)
	}
	c.decode.awaitLog("paired with KV peer", "connector=")
}

// The hub's cache is given a small OPT in the form that the real one has:
// pytorch_model.bin, vocab.json and merges.txt.
func TestVLLMCommandLines(t *testing.T) {
	t.Parallel()
	vocab := map[string]int{"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "Ġ": 4, "Th": 5}
	for char := '!'; char <= '~'; char++ {
		vocab[string(char)] = len(vocab)
	}
	vocabJSON, _ := json.Marshal(vocab)
	const checkpoint = "../internal/model/testdata/opt-prenorm"
	cache, commit := t.TempDir(), strings.Repeat("a", 40)
	repo := filepath.Join(cache, "models--facebook--opt-125m")
	writeFiles(t, repo, map[string]string{"refs/main": commit})
	writeFiles(t, filepath.Join(repo, "snapshots", commit), map[string]string{
		"config.json": readFile(t, checkpoint, "config.json"), "pytorch_model.bin": readFile(t, checkpoint, "pytorch_model.bin"),
		"vocab.json": string(vocabJSON), "merges.txt": "#version: 0.2\nT h\n",
		"tokenizer_config.json": `{"add_bos_token":true,"bos_token":"</s>","eos_token":"</s>","unk_token":"</s>","pad_token":"<pad>"}`,
	})
	runVLLMCommandLines(t, setup{}.withEnv("HF_HUB_CACHE="+cache), "facebook/opt-125m")
}
