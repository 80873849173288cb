package model

import (
	"cmp"
	"slices"
)

// sharedKeys are the keys of config.json that Llama and its relatives share. A
// family sets its defaults in them, and then calls parse.
type sharedKeys struct {
	Vocab     int `json:"vocab_size"`
	Positions int `json:"max_position_embeddings"`
	Layers    int `json:"num_hidden_layers"`
	Hidden    int `json:"hidden_size"`
	MLP       int `json:"intermediate_size"`
	Heads     int `json:"num_attention_heads"`
	// KVHeads is a pointer because null means Heads, whatever the default.
	KVHeads    *int    `json:"num_key_value_heads"`
	HeadSize   int     `json:"head_dim"`
	Activation string  `json:"hidden_act"`
	Epsilon    float32 `json:"rms_norm_eps"`
	Tied       bool    `json:"tie_word_embeddings"`

	rope ropeRules
}

// parse reads the shared keys into a Config of the given family, and the family's own into own.
func (keys sharedKeys) parse(file configFile, f family, own ...any) (*Config, error) {
	keys.Activation, keys.Epsilon = "silu", cmp.Or(keys.Epsilon, 1e-6)
	if err := file.decode(append(own, &keys)...); err != nil {
		return nil, err
	}
	if err := checkSizes(map[string]int{
		"vocab_size": keys.Vocab, "max_position_embeddings": keys.Positions, "num_hidden_layers": keys.Layers,
		"hidden_size": keys.Hidden, "intermediate_size": keys.MLP, "num_attention_heads": keys.Heads,
	}); err != nil {
		return nil, err
	}
	attention := AttentionConfig{Heads: keys.Heads, KVHeads: *cmp.Or(keys.KVHeads, &keys.Heads), HeadSize: cmp.Or(keys.HeadSize, keys.Hidden/keys.Heads)}
	if err := attention.check(); err != nil {
		return nil, err
	}
	var ropeErr error
	attention.Rope, ropeErr = keys.rope.parse(file, keys.Positions, attention.HeadSize)
	activation, activationErr := parseActivation("hidden_act", keys.Activation)
	positions := keys.Positions
	if keys.rope.layerType == "" { // Gemma's limit already allows for its scaling
		positions = max(positions, attention.Rope.reach(positions))
	}
	return &Config{
		VocabSize: keys.Vocab, MaxPositions: positions, Layers: keys.Layers,
		HiddenSize: keys.Hidden, EmbeddingSize: keys.Hidden, TiedHead: keys.Tied,
		AttentionConfig: attention, MLPConfig: MLPConfig{MLPSize: keys.MLP, Activation: activation}, NormEpsilon: keys.Epsilon,
		family: f,
	}, cmp.Or(ropeErr, activationErr)
}

// biasKeys say which linear layers have a bias, in the families that read them.
type biasKeys struct {
	Attention bool `json:"attention_bias"`
	MLP       bool `json:"mlp_bias"`
}

// The values of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
)

// windowKeys say which layers have a sliding window.
type windowKeys struct {
	Window     *int     `json:"sliding_window"`
	LayerTypes []string `json:"layer_types"`
}

// sliding returns whether each layer slides. Without layer_types, byDefault decides.
func (keys windowKeys) sliding(layers int, byDefault func(layer int) bool) ([]bool, error) {
	return layersOfType(slidingAttention, keys.LayerTypes, layers, byDefault)
}

// layersOfType returns whether each layer is of that type, where all others must have full attention.
func layersOfType(wanted string, types []string, layers int, byDefault func(layer int) bool) ([]bool, error) {
	matches := make([]bool, layers)
	for i := range matches {
		switch {
		case types == nil:
			matches[i] = byDefault(i)
		case i >= len(types):
			return nil, configError("layer_types has %d entries for %d layers", len(types), layers)
		case types[i] == wanted:
			matches[i] = true
		case types[i] != fullAttention:
			return nil, configError("layer type %q is not supported", types[i])
		}
	}
	return matches, nil
}

// apply sets c.Windows. A window that covers every position is none.
func (keys windowKeys) apply(c *Config, byDefault func(layer int) bool) error {
	slides, err := keys.sliding(c.Layers, byDefault)
	if err != nil || !slices.Contains(slides, true) || keys.Window == nil || *keys.Window >= c.MaxPositions {
		return err
	}
	c.Windows = make([]int, c.Layers)
	for i := range c.Windows {
		if slides[i] {
			c.Windows[i] = *keys.Window
		}
	}
	return checkSizes(map[string]int{"sliding_window": *keys.Window})
}

func everyLayer(int) bool { return true }

func noLayer(int) bool { return false }
