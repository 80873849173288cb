package costmodel

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/model"
)

// truth is a device whose costs the fit must find.
func truth(s Step) float64 {
	return 0.010 + 0.002*float64(s.Tokens) + 0.001*float64(max(1, s.Samples)) + 3e-6*s.Context + 1e-6*s.Pairs
}

// calibrationOfTruth has three rounds, the last of which met a stall. Crowding costs a quarter.
func calibrationOfTruth() Calibration {
	c := Calibration{FormatVersion: FormatVersion, Workers: 2, MaxModelLen: 4096, PoolTokens: 1 << 16}
	for round, pace := range []float64{1, 1, 3} {
		for _, s := range []Sample{
			{Probe: Probe{Streams: 1}, Context: 9}, {Probe: Probe{Streams: 4}, Context: 9}, {Probe: Probe{Streams: 16}, Context: 9},
			{Probe: Probe{PromptTokens: 4}}, {Probe: Probe{PromptTokens: 64}}, {Probe: Probe{PromptTokens: 128}},
			{Probe: Probe{Streams: 4, Long: true}, Context: 900}, {Probe: Probe{PromptTokens: 64, Long: true}, Context: 900},
		} {
			s.Round, s.Seconds, s.RequestSeconds, s.HandOffSeconds = round, pace*truth(s.step()), 0.004, 0.002
			crowded := s
			crowded.Crowded, crowded.Seconds = true, 1.25*s.Seconds
			c.Samples = append(c.Samples, s, crowded)
		}
	}
	return c
}

func TestAFitPredictsStepsOfOtherShapes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "calibration.json")
	if err := calibrationOfTruth().Save(path); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	h, err := c.Fit()
	if err != nil {
		t.Fatal(err)
	}
	var mixed Step
	mixed.Add(2000, 2300, false)
	for stream := range 40 {
		mixed.Add(100*stream, 100*stream+1, true)
	}
	for name, pair := range map[string][2]float64{
		"alone": {h.Alone.Seconds(mixed), truth(mixed)}, "crowded": {h.Crowded.Seconds(mixed), 1.25 * truth(mixed)},
		"request": {h.Alone.PerRequest, 0.004}, "hand-off": {h.HandOff.At(500), 0.002}, "drift": {c.Drift(), 2},
	} {
		if !(math.Abs(pair[0]/pair[1]-1) < 1e-6) {
			t.Errorf("%s: %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestNoiseNeverMakesALargerStepQuicker(t *testing.T) {
	c := Curve{{1, 2}, {2, 6}, {4, 5}, {8, 1}}
	if c.smooth(); c.At(2) != 4 || c.At(8) != 4 || c.At(100) != 4 || c.At(1) != 2 {
		t.Errorf("smoothed to %v", c)
	}
}

func TestDamagedCalibrationsAreRefused(t *testing.T) {
	for want, damage := range map[string]func(*Calibration){
		"pool_tokens":   func(c *Calibration) { c.PoolTokens = 1 << 50 },
		"sample 3":      func(c *Calibration) { c.Samples[2].Seconds = -1 },
		"parallel_size": func(c *Calibration) { c.Ranks = 3 },
		"state_tokens":  func(c *Calibration) { c.StateTokens = c.PoolTokens },
		"lack":          func(c *Calibration) { c.Samples = c.Samples[:5] },
	} {
		c := calibrationOfTruth()
		damage(&c)
		if _, err := c.Fit(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	path := filepath.Join(t.TempDir(), "later.json")
	if err := os.WriteFile(path, []byte(`{"format_version": 2, "samples": "elsewhere"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "format_version 2") {
		t.Errorf("a later format gave %v", err)
	}
}

// Llama-3.1-8B reads 15.0 GB of weights in a step, and has 128 KiB of KV for each token.
func TestAnEstimateFollowsTheModelsSize(t *testing.T) {
	shape, err := model.Describe("../../../bench/gpu/shapes/llama-3.1-8b", model.Options{})
	if err != nil {
		t.Fatal(err)
	}
	gpu, _ := ParseGPU("H100")
	h, err := Estimate{GPU: gpu, Model: shape, TypicalLength: 1000}.At(1)
	read := (h.Alone.Seconds(Step{Tokens: 1, Samples: 1}) - stepSeconds - tokenSeconds) * 3350 * bandwidthShare
	if err != nil || !h.Estimated || h.KVBytesPerToken != 128<<10 || math.Abs(read-15) > 0.05 {
		t.Errorf("%v GB are read, with %+v and %v", read, h, err)
	}
	small, _ := ParseGPU("100, 300, 16, 32")
	if _, err := (Estimate{GPU: small, Model: shape}).At(1); !errors.Is(err, ErrNoRoom) || !strings.Contains(err.Error(), "16.1 GB of weights") {
		t.Errorf("on 16 GB: %v", err)
	}
}

// A token of Llama-3.1-8B has 32 x (3 x 4,096 + 14,336) values to exchange, and 128,256 logits.
func TestRanksDivideTheWeightsAndPayForExchanges(t *testing.T) {
	shape, err := model.Describe("../../../bench/gpu/shapes/llama-3.1-8b", model.Options{})
	if err != nil {
		t.Fatal(err)
	}
	gpu, _ := ParseGPU("100, 300, 16, 1")
	h, err := Estimate{GPU: gpu, Model: shape, TypicalLength: 1000}.At(4)
	if err != nil {
		t.Fatal(err)
	}
	exchanges := (32*4+1)*exchangeSeconds + 2*(32*(3*4096+14336)+2*128256)*0.75/(1e9*linkShare)
	read := (h.Alone.Seconds(Step{Tokens: 1, Samples: 1}) - stepSeconds - tokenSeconds - exchanges) * 300 * bandwidthShare
	pool := (4*(16e9*0.92-reservedBytes) - 16.06e9) / (128 << 10)
	if math.Abs(read-15.01/4) > 0.005 || h.KVBytesPerToken != 128<<10 || math.Abs(float64(h.PoolTokens)-pool) > 100 {
		t.Errorf("a rank reads %v GB, with %+v", read, h)
	}

	gpu, _ = ParseGPU("H100")
	h, err = Estimate{GPU: gpu, Model: shape, TypicalLength: 1000}.At(8)
	if err != nil {
		t.Fatal(err)
	}
	for tokens, isGraph := range map[int]bool{1: true, 2: true, 16: true, 17: false} {
		step := Step{Tokens: 8, Samples: 8}
		step.Add(100, 100+tokens, true)
		if took := h.Alone.Seconds(step); isGraph && took > 0.005 || !isGraph && math.Abs(took-0.0192) > 1e-9 {
			t.Errorf("on 8 GPUs, 8 streams and a chunk of %d tokens take %v s", tokens, took)
		}
	}
	if drafts, took, _ := (Speculation{Acceptance: 1, MaxDrafts: 20}).Best(Step{Tokens: 1, Samples: 1}, 20, h.Alone.Seconds); drafts != 15 || took > 0.005 {
		t.Errorf("a stream gets %d drafts in %v s, and a graph holds 15", drafts, took)
	}
}

func describe(t *testing.T, config string) *model.Description {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	shape, err := model.Describe(dir, model.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

// The sizes are those of gpt-oss-20b. Its experts have 19.1 billion weights of 4.5 bits, of
// which a token uses an eighth, and its other layers and its head have 1.22 billion of 16.
func TestAnEstimateKnowsExpertsWindowsAndQuantization(t *testing.T) {
	shape := describe(t, `{"model_type": "gpt_oss", "vocab_size": 201088, "num_hidden_layers": 24, "hidden_size": 2880, "intermediate_size": 2880,
		"num_attention_heads": 64, "num_local_experts": 32, "quantization_config": {"quant_method": "mxfp4"}}`)
	gpu, _ := ParseGPU("H100")
	h, err := Estimate{GPU: gpu, Model: shape, TypicalLength: 1280}.At(1)
	if err != nil || math.Abs(h.KVBytesPerToken-12*2048*1.1) > 1 {
		t.Fatalf("a token takes %v bytes of KV, and the error is %v", h.KVBytesPerToken, err)
	}
	for streams, want := range map[int]float64{1: 2.44 + 10.75/8, 64: 2.44 + 10.75} {
		seconds := h.Alone.Seconds(Step{Tokens: streams, Samples: streams}) - stepSeconds - float64(streams)*tokenSeconds
		if read := seconds * 3350 * bandwidthShare; math.Abs(read-want) > 0.05 {
			t.Errorf("a step of %d streams reads %v GB, want %v", streams, read, want)
		}
	}
}

// The attention is DeepSeek V3's: 128 heads score a vector of 576 values, and sum 512 of them.
func TestEveryRankHoldsTheLatentAndTheLinkCarriesItOnce(t *testing.T) {
	shape := describe(t, `{"model_type": "deepseek_v3", "vocab_size": 1024, "num_hidden_layers": 3, "hidden_size": 7168, "intermediate_size": 1024, "num_attention_heads": 128}`)
	gpu, _ := ParseGPU("H100")
	const tokenBytes, pairOperations = 3 * 576 * 2, 3 * 128 * 2 * (576 + 512)
	for _, ranks := range []int{1, 8} {
		h, err := Estimate{GPU: gpu, Model: shape, TypicalLength: 1000}.At(ranks)
		pool := (80e9*0.92 - reservedBytes - float64(shape.RankWeightBytes(ranks))) / tokenBytes
		if err != nil || h.KVBytesPerToken != tokenBytes || h.PoolTokens != int(pool) || math.Abs(h.Alone.PerPair*gpu.flops()*float64(ranks)-pairOperations) > 1 {
			t.Errorf("on %d ranks: %+v and %v", ranks, h, err)
		}
		if bound := max(tokenBytes/gpu.bandwidth(), h.Alone.PerPair); h.Alone.PerContextToken != bound || (ranks == 1) != (bound == h.Alone.PerPair) {
			t.Errorf("on %d ranks a token of context takes %v s", ranks, h.Alone.PerContextToken)
		}
	}
}

// The sizes are those of Qwen3.5-27B. A token has 64 KiB of KV in 4 heads, and a state is as large as 2,400 tokens.
func TestAStateCostsTheSameAtAnyLength(t *testing.T) {
	shape := describe(t, `{"model_type": "qwen3_5_text", "vocab_size": 1024, "num_hidden_layers": 64, "hidden_size": 5120, "intermediate_size": 1024,
		"num_attention_heads": 24, "num_key_value_heads": 4, "linear_num_value_heads": 48}`)
	gpu, _ := ParseGPU("H100")
	const stateBytes, pairOperations = 48 * (48*128*128 + 3*80*128) * 4, 16 * 24 * 4 * 256
	for _, test := range []struct{ ranks, length, stateTokens int }{{1, 100, 2400}, {1, 100_000, 2400}, {8, 100, 2400}} {
		h, err := Estimate{GPU: gpu, Model: shape, TypicalLength: test.length}.At(test.ranks)
		if err != nil || h.KVBytesPerToken != 64<<10 || h.StateTokens != test.stateTokens || math.Abs(h.Alone.PerPair*gpu.flops()*float64(test.ranks)-pairOperations) > 1 {
			t.Errorf("%+v: %+v and %v", test, h, err)
		}
		moreStates := h.Alone.Streams.At(11) - h.Alone.Prompt.At(11) - 10*tokenSeconds
		if moved := moreStates * gpu.bandwidth() * float64(test.ranks); math.Abs(moved/(10*2*stateBytes)-1) > 0.01 {
			t.Errorf("%+v: ten more streams move %v bytes", test, moved)
		}
	}
	// Once arithmetic bounds a step, a token takes that of the weights and that of the state.
	h, _ := Estimate{GPU: gpu, Model: shape}.At(1)
	operations := (h.Alone.Prompt.At(5001) - h.Alone.Prompt.At(5000)) * gpu.flops()
	if want := 2*float64(shape.Layers.Weights) + 16*7*stateBytes/4; math.Abs(operations/want-1) > 1e-6 {
		t.Errorf("a token takes as long as %v operations, want %v", operations, want)
	}
}
