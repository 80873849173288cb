package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/baton-serving/baton/bench/internal/comparison"
	"github.com/baton-serving/baton/bench/internal/variant"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/model/tinymodel"
)

// stateCase is a model with few layers, narrow but for what it caches. Its sizes are worked out here, and not asked of Baton.
type stateCase struct {
	name                  string
	keys                  variant.Keys
	perToken, perSequence int
	prompts               []int
}

// The head sizes are those of DeepSeek V3 and of Qwen3.5-27B.
var stateCases = []stateCase{
	{
		name: "latent KV",
		keys: variant.Keys{
			"architectures": []string{"DeepseekV3ForCausalLM"}, "model_type": "deepseek_v3", "num_hidden_layers": 2, "first_k_dense_replace": 2,
			"num_attention_heads": 8, "num_key_value_heads": 8, "q_lora_rank": 128, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128,
		},
		perToken: 2 * (512 + 64) * 2,
		prompts:  []int{1000},
	},
	{
		name: "recurrent state and KV",
		keys: variant.Keys{
			"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text", "num_hidden_layers": 4, "full_attention_interval": 4,
			"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "linear_conv_kernel_dim": 4,
			"linear_num_key_heads": 16, "linear_num_value_heads": 48, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
		},
		perToken: 2 * 4 * 256 * 2,
		// Three layers have a matrix for each value head, and the convolution's inputs of three tokens, in float32.
		perSequence: 3 * (48*128*128 + 3*(16+16+48)*128) * 4,
		prompts:     []int{1, 1000},
	},
}

// stateBytes compares what is handed off with the size of what decode needs.
func (b *bench) stateBytes(ctx context.Context) (rows []comparison.Row, err error) {
	for _, c := range stateCases {
		measured, err := b.handOffBytes(ctx, c)
		rows = append(rows, measured...)
		if err != nil {
			return rows, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return rows, nil
}

// handOffBytes goes from two ranks to four, so that a copy for each rank would show. The counts do not vary, so there is one round.
func (b *bench) handOffBytes(ctx context.Context, model stateCase) (rows []comparison.Row, err error) {
	dir, err := os.MkdirTemp("", "baton-bench-model-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	args, err := variant.Write(dir, model.keys)
	if err != nil {
		return nil, err
	}
	worker := b.workerCommand(append(args, "--connector=zmq")...)
	c, err := b.startCluster(ctx, append(worker, "--tensor-parallel-size=2"), append(worker, "--tensor-parallel-size=4"))
	if err != nil {
		return nil, err
	}
	defer c.stop()
	var before float64
	for i, tokens := range model.prompts {
		if _, err := newCompletion(tinymodel.Name, slices.Repeat([]int{20 + i}, tokens), 2).stream(ctx, c.proxy.url, nil); err != nil {
			return rows, err
		}
		if err := c.decode.await(func() error { return c.decode.expect(ctx, i+1, "baton_kv_transfers_total") }); err != nil {
			return rows, err
		}
		series, err := clusterapi.NewClient(c.decode.url, "").Metrics(ctx)
		if err != nil {
			return rows, err
		}
		total, own := series.Sum("baton_kv_transfer_bytes_total"), float64(tokens*model.perToken+model.perSequence)
		if total-before < own {
			return rows, fmt.Errorf("%v bytes were handed off, and decode needs %v", total-before, own)
		}
		work := fmt.Sprintf("Bytes handed off: %s, %d-token prompt", model.name, tokens)
		rows = append(rows, comparison.Compare(work, "its own size", "kB", []float64{(total - before) / 1e3}, []float64{own / 1e3}, comparison.Target{AtMost: 1.05}))
		before = total
	}
	return rows, c.decode.expect(ctx, len(model.prompts), "baton_kv_transfers_total", `outcome="ok"`)
}
