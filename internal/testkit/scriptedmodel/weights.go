package scriptedmodel

import (
	"math"
	"math/rand/v2"
	"slices"
)

// The network has one layer, whose MLP adds nothing. Its first head finds the cue in the
// prompt and copies out which script it names, so no script is followed without the
// prompt's KV. Its second head has random weights, which make logprobs depend on the KV of every token.
const (
	hiddenSize = 128
	heads      = 2
	headSize   = hiddenSize / heads
	mlpSize    = 32
)

// Where the hidden state keeps what.
const (
	// biasAt holds bias, which so outweighs the rest that a norm only scales by a constant.
	biasAt = 0
	bias   = 256
	// From randomAt are the random features of the token, and then what the second head makes of them.
	randomAt   = 1
	randomSize = 8
	mixedAt    = randomAt + randomSize
	// From scriptAt the script is one-hot, and from tokenAt the token, unless it is a byte.
	scriptAt = mixedAt + randomSize
	tokenAt  = scriptAt + 8
)

// A logit is a sum. A token that is in the script and also follows the last one beats
// every closer, and a closer beats a token that is only one of the two.
const (
	inScript    = 400
	follows     = 400
	firstCloser = 650
	// margin parts each rank, and each closer, from the next.
	margin = 30
)

// closers end a JSON value soonest, and are preferred in this order.
var closers = []string{endOfTurn, `"`, "}", "]", ",", ":", "1"}

func config(tokens vocabulary) object {
	return object{
		"architectures": []string{"LlamaForCausalLM"}, "model_type": "llama", "torch_dtype": "float32",
		"vocab_size": len(tokens), "eos_token_id": tokens.id(endOfTurn), "tie_word_embeddings": false,
		"hidden_size": hiddenSize, "intermediate_size": mlpSize, "num_hidden_layers": 1, "num_attention_heads": heads,
		"max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 1e9,
	}
}

func weights(scripts []script, tokens vocabulary) map[string]tensor {
	square := func() tensor { return zeros(hiddenSize, hiddenSize) }
	embedding, head := zeros(len(tokens), hiddenSize), zeros(len(tokens), hiddenSize)
	query, key, value, output := square(), square(), square(), square()
	oneHot := func(token string) int { return tokenAt + tokens.id(token) - byteTokens }
	random := rand.New(rand.NewPCG(1, 1))
	randomize := func(features []float32) {
		for i := range features[:randomSize] {
			features[i] = random.Float32() - 0.5
		}
	}

	for id, token := range tokens {
		embedding.row(id)[biasAt] = bias
		randomize(embedding.row(id)[randomAt:])
		randomize(head.row(id)[mixedAt:])
		if id >= byteTokens {
			embedding.row(id)[oneHot(token)] = 1
		}
	}
	for rank, token := range closers {
		head.row(tokens.id(token))[biasAt] = float32(firstCloser-rank*margin) / bias
	}

	// RoPE hardly turns this dimension, so the cue is found at any distance.
	const slowest = headSize/2 - 1
	query.row(slowest)[biasAt] = 1
	for i, s := range scripts {
		key.row(slowest)[oneHot(s.cue)] = 1
		value.row(i)[oneHot(s.cue)] = 1
		output.row(scriptAt + i)[i] = 1
		for _, step := range s.steps() {
			logit := head.row(tokens.id(step.to))
			logit[scriptAt+i], logit[oneHot(step.from)] = inScript, float32(follows-step.rank*margin)
		}
	}

	for i := headSize; i < 2*headSize; i++ {
		for _, projection := range []tensor{query, key, value} {
			randomize(projection.row(i)[randomAt:])
		}
	}
	for i := range randomSize {
		randomize(output.row(mixedAt + i)[headSize:])
	}

	norm := tensor{[]int{hiddenSize}, slices.Repeat([]float32{float32(bias / math.Sqrt(hiddenSize))}, hiddenSize)}
	const layer = "model.layers.0."
	return map[string]tensor{
		"model.embed_tokens.weight":               embedding,
		layer + "input_layernorm.weight":          norm,
		layer + "self_attn.q_proj.weight":         query,
		layer + "self_attn.k_proj.weight":         key,
		layer + "self_attn.v_proj.weight":         value,
		layer + "self_attn.o_proj.weight":         output,
		layer + "post_attention_layernorm.weight": norm,
		layer + "mlp.gate_proj.weight":            zeros(mlpSize, hiddenSize),
		layer + "mlp.up_proj.weight":              zeros(mlpSize, hiddenSize),
		layer + "mlp.down_proj.weight":            zeros(hiddenSize, mlpSize),
		"model.norm.weight":                       norm,
		"lm_head.weight":                          head,
	}
}
