package main

import (
	"slices"

	"github.com/baton-serving/baton/bench/internal/variant"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/model/tinymodel"
)

const (
	blockTokens = 16
	// poolTokens is little more than the longest request, so that streams are preempted.
	poolTokens  = 56 * blockTokens
	batchTokens = 192
)

// servedModel is what every worker of a run serves.
type servedModel struct {
	title string
	// args follow "serve".
	args        []string
	groups      []scheduler.Group
	stateBlocks int
}

var tinyModel = servedModel{title: tinymodel.Name, args: []string{tinymodel.Name}}

// windowedExperts is a mixture of experts with a sliding window in alternate layers.
var windowedExperts = variant.Keys{
	"architectures": []string{"GptOssForCausalLM"}, "model_type": "gpt_oss", "head_dim": 32, "intermediate_size": 128,
	"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 40,
}

// recurrentLayers has Gated DeltaNet in alternate layers.
var recurrentLayers = variant.Keys{
	"architectures": []string{"Qwen3_5ForCausalLM"}, "model_type": "qwen3_5_text", "head_dim": 32, "full_attention_interval": 2,
	"linear_num_key_heads": 4, "linear_num_value_heads": 8, "linear_key_head_dim": 16, "linear_value_head_dim": 16,
}

// writeModel makes a variant of the tiny model in dir.
func writeModel(dir, title string, keys variant.Keys) (servedModel, error) {
	args, err := variant.Write(dir, keys)
	if err != nil {
		return servedModel{}, err
	}
	described, err := model.Describe(dir, model.Options{})
	if err != nil {
		return servedModel{}, err
	}
	shape := described.KV
	shape.Blocks, shape.BlockSize = 1, blockTokens
	layout, err := shape.Layout()
	if err != nil {
		return servedModel{}, err
	}
	return servedModel{title: title, args: args, groups: scheduler.GroupsOf(layout), stateBlocks: layout.State.Blocks}, nil
}

func (m servedModel) serveArgs(more ...string) []string {
	return slices.Concat([]string{"serve"}, m.args, []string{"--device", "cpu", "--threads", "1"}, more)
}

// poolBlocks returns the smallest pool that serves poolTokens, with room for a few more recurrent states.
func (m servedModel) poolBlocks() int {
	const states = 4
	pool := scheduler.Config{StateBlocks: states * m.stateBlocks, BlockSize: blockTokens, Groups: m.groups, MaxBatchTokens: batchTokens}
	for pool.PoolTokens(poolTokens) < poolTokens {
		pool.Blocks++
	}
	return pool.Blocks
}
