package e2e

import (
	"encoding/json"
	"net/http"
	"testing"
)

// mooncakeDecodeLeg asks prefill's bootstrap route, as a router does when it starts.
func mooncakeDecodeLeg(t *testing.T, bootstrap, transferID string) body {
	t.Helper()
	response, err := http.Get("http://" + bootstrap + "/query")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var ranks map[string]body
	if err := json.NewDecoder(response.Body).Decode(&ranks); err != nil {
		t.Fatal(err)
	}
	return body{"kv_transfer_params": body{
		"do_remote_prefill": true, "do_remote_decode": false, "transfer_id": transferID,
		"remote_bootstrap_addr": "http://" + bootstrap, "remote_engine_id": ranks["0"]["engine_id"],
	}}
}

func TestKVBothWorkersTakeEitherLegInMooncakesStyle(t *testing.T) {
	t.Parallel()
	testMooncakesStyle(t, setup{})
}

func testMooncakesStyle(t *testing.T, model setup) {
	both := model.withFlags("--kv-transfer-config", `{"kv_connector":"MooncakeConnector","kv_role":"kv_both"}`)
	bootstrapPort := freePort(t)
	reference, first := model.launchWorker(t), both.launchWorker(t)
	second := both.withEnv("VLLM_MOONCAKE_BOOTSTRAP_PORT="+bootstrapPort).worker(t, "--port", freePort(t))
	bootstraps := map[*process]string{first: first.ready().HTTP, second: "127.0.0.1:" + bootstrapPort}
	reference.ready()
	for seed, pair := range [][2]*process{{first, second}, {second, first}} {
		prefill, decode := pair[0], pair[1]
		request, transferID := completion(uint64(seed), 50, 8), "xfer-"+prefill.HTTP
		prefilled := prefill.postInBackground(request.with(prefillLeg(transferID)))
		expectAnswer(decode, reference.mustPost(request), request.with(mooncakeDecodeLeg(t, bootstraps[prefill], transferID)))
		if err := prefilled().failure(); err != nil {
			t.Error(err)
		}
		if imported := decode.promptTokens("transfer"); imported != 49 {
			t.Errorf("decode imported %v tokens, want all but the last", imported)
		}
	}
	awaitClean(first, second)

	guarded := model.worker(t, "--role", "decode", "--kv-peers", "127.9.9.0/24")
	if err := guarded.post(completion(3, 5, 2).with(mooncakeDecodeLeg(t, first.HTTP, "t"))).refuses(http.StatusBadRequest, "--kv-peers"); err != nil {
		t.Error(err)
	}
}
