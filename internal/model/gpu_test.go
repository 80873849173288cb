package model_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
	"github.com/baton-serving/baton/internal/testkit/standin"
)

// small keeps the stand-in GPU from clearing room for batches that never come.
var small = model.Options{MaxBatchTokens: 400, MaxLogitRows: 8}

func warningsTo(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func openGPU(t testing.TB, opts cuda.Options) device.GPU {
	t.Helper()
	standin.Use(t)
	opts.Log = warningsTo(t)
	dev, err := cuda.Open(opts)
	check(t, err)
	t.Cleanup(func() { check(t, dev.Close()) })
	return dev.(device.GPU)
}

func TestGPULogitsMatchTransformers(t *testing.T) {
	// In float16 glm4-moe's fifth token chooses between two groups of experts, whose ranks differ by 0.0004, the other way, and every later token sees that.
	// One token of qwen3_5 magnifies the rounding of activations: transformers in float16 is off by 0.13 there.
	inFloat16 := slices.DeleteFunc(slices.Clone(tinyModels), func(name string) bool { return name == "glm4-moe" || name == "qwen3_5" })
	// A GPU rounds activations too, as PyTorch does at 16 bits. For time, each mode takes one format.
	t.Run("fast", func(t *testing.T) {
		checkAgainstTransformers(t, openGPU(t, cuda.Options{}), inFloat16, map[string]float64{"float16": 0.05})
	})
	t.Run("invariant", func(t *testing.T) {
		checkAgainstTransformers(t, openGPU(t, cuda.Options{BatchInvariant: true}), tinyModels, map[string]float64{"bfloat16": 0.4})
	})
}

func TestGPUBatchInvariance(t *testing.T) {
	dev := openGPU(t, cuda.Options{BatchInvariant: true})
	for seed, c := range []struct{ name, kvDType, quantization string }{
		{name: "llama-untied"}, {name: "opt-postnorm"}, {name: "gpt2"}, {name: "qwen3", kvDType: "fp8"}, {name: "qwen2"},
		{name: "gemma2"}, {name: "mxfp4-gpt-oss", kvDType: "fp8"}, {name: "granite-moe"}, {name: "int4-compressed"},
		{name: "qwen3_5"}, {name: "deepseek-v3"}, {name: "gpt2", quantization: model.Int4},
	} {
		name, opts := c.name, small
		opts.DType, opts.KVDType = []string{"bfloat16", "float16"}[seed%2], c.kvDType
		opts.Quantization = c.quantization
		t.Run(name+"/"+opts.DType+opts.KVDType+opts.Quantization, func(t *testing.T) {
			random, m := rand.New(rand.NewPCG(uint64(seed), 0)), load(t, tiny(name), dev, opts)
			kv, whole := scatteredSequences(t, m, random, 8<<(seed%5))
			var want [][]float32
			for _, s := range whole {
				want = append(want, allLogits(t, m, s.Tokens))
			}
			checkInRandomSteps(t, m, kv, random, whole, want)
		})
	}
}

// The devices differ because the CPU also rounds the inputs of these products. int4 itself changes the logits by 0.29.
func TestGPUQuantizesAtLoadAsTheCPUDoes(t *testing.T) {
	gpu, cpu := openGPU(t, cuda.Options{}), openCPU(t, 2)
	for _, c := range []struct {
		name, format string
		limit        float64
	}{{"opt-postnorm", model.Int8, 0.04}, {"llama-tied", model.Int4, 0.08}} {
		name, format := c.name, c.format
		tokens := readJSON[[]int32](t, tiny(name), "tokens.json")
		opts := model.Options{DType: "float16", Quantization: format, MaxBatchTokens: len(tokens)}
		onGPU, onCPU := load(t, tiny(name), gpu, opts), load(t, tiny(name), cpu, opts)
		off := relativeError(allLogits(t, onGPU, tokens), allLogits(t, onCPU, tokens))
		if !(off < c.limit) || onGPU.Fingerprint() != onCPU.Fingerprint() {
			t.Errorf("%s in %s: the logits are off by %g of their size, or the fingerprints differ", name, format, off)
		}
	}
}

// A realShape is a tiny model's config with the sizes of a released one.
type realShape struct {
	tiny                                            string
	hidden, inner, heads, keyHeads, headSize, vocab int
	// more holds further keys, each with a comma before it.
	more string
}

func (s realShape) keys() string {
	return fmt.Sprintf(`{"hidden_size": %d, "intermediate_size": %d, "num_attention_heads": %d, "num_key_value_heads": %d, "head_dim": %d,
		"vocab_size": %d, "num_hidden_layers": 2, "max_position_embeddings": 4096 %s}`, s.hidden, s.inner, s.heads, s.keyHeads, s.headSize, s.vocab, s.more)
}

// Two layers of a real shape reach the splits, spans, tiles and library products that serving does. They are
// Llama 3's 1B and 8B, Gemma 3 4B, Qwen3 30B-A3B in FP8, gpt-oss 20B, Qwen3.5 9B, and DeepSeek V3's attention on one of eight ranks.
// The stand-in, and -short, get miniatures.
func TestGPUAgreesWithTheCPUOnRealShapes(t *testing.T) {
	const (
		gemma  = `, "query_pre_attn_scalar": 256, "sliding_window_pattern": 2, "sliding_window": `
		qwen   = `, "moe_intermediate_size": 768, "num_experts_per_tok": 8, "num_experts": `
		hybrid = `, "layer_types": ["linear_attention", "full_attention"], "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, `
		gptOSS = `, "sliding_window": 128, "num_experts_per_tok": 4, "num_local_experts": `
		latent = `, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128, "q_lora_rank": null, "moe_intermediate_size": `
	)
	shapes := []realShape{
		{"llama-tied", 128, 512, 2, 1, 64, 300, ""}, {"gemma3", 64, 64, 1, 1, 256, 100, gemma + "40"}, {"mxfp4-gpt-oss", 64, 64, 2, 1, 64, 100, gptOSS + "6"},
		{"qwen3_5", 64, 64, 1, 1, 64, 100, hybrid + `"linear_value_head_dim": 8, "linear_num_key_heads": 1, "linear_num_value_heads": 1`},
		{"deepseek-v3", 64, 64, 1, 1, 64, 100, latent + "16"},
	}
	prompt, batches := 140, []int{1, 9}
	if standin.Real() && !testing.Short() {
		shapes = []realShape{
			{"llama-tied", 2048, 8192, 32, 8, 64, 128256, ""}, {"llama-tied", 4096, 14336, 32, 8, 128, 32000, ""},
			{"gemma3", 2560, 10240, 8, 4, 256, 32000, gemma + "1024"},
			{"fp8-blocks", 2048, 6144, 32, 4, 128, 32000, qwen + "128"}, {"mxfp4-gpt-oss", 2880, 2880, 64, 8, 64, 32000, gptOSS + "32"},
			{"qwen3_5", 4096, 12288, 16, 4, 256, 32000, hybrid + `"linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32`},
			{"deepseek-v3", 2048, 11264, 16, 16, 64, 32000, latent + "1408"},
		}
		prompt, batches = 1100, []int{1, 5, 20, 64, 100}
	}
	for _, shape := range shapes {
		dir := editedCopy(t, shape.tiny, shape.keys())
		var config *model.Config
		// Gemma's dummy norms sharpen its attention, and a router has close choices, so both magnify bfloat16's rounding.
		dtype := "float16"
		if shape.tiny == "llama-tied" {
			dtype = "bfloat16"
		}
		logitsOn := func(dev device.Device) (all []float32) {
			m := load(t, dir, dev, model.Options{Dummy: true, DType: dtype, MaxBatchTokens: prompt})
			config = m.Config()
			blocks := blockRange(0, blocksFor(t, m, prompt, 16))
			state := blockRange(len(blocks), stateBlocks(t, m, 16))
			kv, tokens := newCache(t, m, len(blocks)+len(state), 16), make([]int32, prompt)
			for i := range tokens {
				tokens[i] = int32(i * 7919 % m.Config().VocabSize)
			}
			forward := func(sequences ...model.Sequence) {
				logits, err := m.Logits(kv, &model.Batch{Sequences: sequences})
				check(t, err)
				all = append(all, logits...)
			}
			forward(model.Sequence{Tokens: tokens, Blocks: blocks, State: state, LogitRows: 2}.SavingInPlace())
			for _, size := range batches {
				var batch []model.Sequence
				for start := prompt - size; start < prompt; start++ {
					batch = append(batch, model.Sequence{Tokens: tokens[start:][:1], Start: start, Blocks: blocks, State: state, LogitRows: 1})
				}
				forward(batch...)
			}
			return all
		}
		want := logitsOn(openCPU(t, 0))
		for _, opts := range []cuda.Options{{}, {BatchInvariant: true}} {
			const tolerance = 0.05 // of the largest logit
			worst := make([]float64, len(want)/config.VocabSize)
			for i, got := range logitsOn(openGPU(t, opts)) {
				worst[i/config.VocabSize] = max(worst[i/config.VocabSize], math.Abs(float64(got-want[i])))
			}
			slices.Sort(worst) // NaN comes first
			share := worst[len(worst)-1] / float64(slices.Max(want))
			if config.Experts.Count > 0 {
				// Among many experts, rounding changes a close choice in a good part of the rows.
				share = worst[len(worst)/2] / float64(slices.Max(want))
			}
			t.Logf("%v, %+v: off by %.2g of the largest logit", shape.tiny, opts, share)
			if math.IsNaN(worst[0]) || share > tolerance {
				t.Errorf("that is more than %g", tolerance)
			}
		}
	}
}

// A generation is one sequence and its draws so far.
type generation struct {
	sampler.Input
	blocks, state []device.BlockID
	results       []sampler.Result
}

func newGenerations() []*generation {
	all := make([]*generation, 3)
	for i := range all {
		sampling := request.DefaultSampling()
		sampling.Seed, sampling.Temperature, sampling.Logprobs, sampling.TopLogprobs = int64(i), 2*float64(i), true, i
		all[i] = &generation{Input: sampler.Input{Sampling: sampling, Prompt: []int32{5, 6, 7, 8}[i:]}, blocks: blockRange(2*i, 2)}
	}
	return all
}

func nextStep(all []*generation) (batch *model.Batch, draws []sampler.Input) {
	batch = &model.Batch{}
	for _, g := range all {
		s := model.Sequence{Tokens: g.Prompt, Blocks: g.blocks, State: g.state, LogitRows: 1}
		if drawn := len(g.Output); drawn > 0 {
			s.Tokens, s.Start = g.Output[drawn-1:], len(g.Prompt)+drawn-1
		}
		batch.Sequences, draws = append(batch.Sequences, s.SavingInPlace()), append(draws, g.Input)
	}
	return batch, draws
}

func drawing(batch *model.Batch, draws []sampler.Input, carried []int) *model.Batch {
	return &model.Batch{Sequences: batch.Sequences, Draws: draws, Carried: carried}
}

// drawAhead launches each step before it waits for the last, so that every token but the first is carried.
func drawAhead(t *testing.T, m *model.Model, kv device.KVCache, all []*generation, steps int) {
	order, carried := all, []int(nil)
	finish := func() {}
	for range steps {
		batch, draws := nextStep(order)
		launched, err := m.Launch(kv, drawing(batch, draws, carried))
		check(t, err)
		finish()
		rows := order
		finish = func() {
			drawn, err := launched.Wait()
			check(t, err)
			for i, g := range rows {
				check(t, drawn[i].Err)
				g.results = append(g.results, drawn[i].Result)
			}
		}
		for _, g := range order {
			g.Output = append(g.Output, -1)
		}
		order, carried = []*generation{order[2], order[0], order[1]}, []int{2, 0, 1}
	}
	finish()
}

func TestLaunchesThatRunAheadDrawWhatTheHostDoes(t *testing.T) {
	const steps = 10
	dev := openGPU(t, cuda.Options{BatchInvariant: true})
	m := load(t, tiny("llama-tied"), dev, small)
	kv, vocab := newCache(t, m, 6, 8), m.Config().VocabSize
	_, _, loaded, err := dev.Memory()
	check(t, err)

	want := newGenerations()
	var host sampler.Sampler
	for range steps {
		batch, draws := nextStep(want)
		logits, err := m.Logits(kv, batch)
		check(t, err)
		for i, g := range want {
			result, err := host.Sample(logits[i*vocab:][:vocab], draws[i])
			check(t, err)
			g.Output, g.results = append(g.Output, result.Token), append(g.results, result)
		}
	}

	got := newGenerations()
	drawAhead(t, m, kv, got, steps)
	for i := range want {
		if !reflect.DeepEqual(got[i].results, want[i].results) {
			t.Errorf("sequence %d:\ngot  %v\nwant %v", i, got[i].results, want[i].results)
		}
	}
	if _, _, now, err := dev.Memory(); err != nil || now != loaded {
		t.Errorf("serving took the device from %d bytes to %d (%v)", loaded, now, err)
	}
}

func TestLaunchAnnouncesLayersDuringWait(t *testing.T) {
	m := load(t, tiny("llama-tied"), openGPU(t, cuda.Options{}), small)
	kv, blocks, tokens := newCache(t, m, 1, 8), blockRange(0, 1), []int32{1, 2, 3}
	var announced []byte
	launched, err := m.Launch(kv, &model.Batch{
		Sequences: []model.Sequence{{Tokens: tokens, Blocks: blocks}},
		LayerDone: func(layer int) {
			data := make([]byte, kv.Layout().PageBytes)
			check(t, kv.ReadBlocks(layer, blocks, len(tokens), data))
			announced = append(announced, data...)
		},
	})
	check(t, err)
	drawn, err := launched.Wait()
	check(t, err)
	if len(drawn) != 0 || !slices.Equal(announced, readKV(t, kv, blocks, len(tokens))) {
		t.Errorf("got %d draws, want none, or the layers were not announced complete and in order", len(drawn))
	}
}

func TestBadLaunchesAreRefused(t *testing.T) {
	m := load(t, tiny("gpt2"), openGPU(t, cuda.Options{}), small)
	kv := newCache(t, m, 6, 8)
	batch, draws := nextStep(newGenerations())
	refused := func(batch *model.Batch, draws []sampler.Input, carried []int) error {
		_, err := m.Launch(kv, drawing(batch, draws, carried))
		return err
	}
	single := &model.Batch{Sequences: []model.Sequence{{Tokens: []int32{1}, Blocks: blockRange(0, 1), LogitRows: 1}}}
	wantError(t, refused(batch, draws[:2], nil), "one draw for each row")
	wantError(t, refused(single, draws[:1], []int{0}), "not one that the last launch drew")
	var launches []device.Pending
	for range 2 {
		launched, err := m.Launch(kv, drawing(batch, draws, nil))
		check(t, err)
		launches = append(launches, launched)
	}
	wantError(t, refused(batch, draws, []int{0, 1, 2}), "sequences of one token")
	wantError(t, refused(batch, draws, nil), "two steps are pending")
	for _, launched := range launches {
		if drawn, err := launched.Wait(); err != nil || len(drawn) != len(draws) {
			t.Errorf("a sound launch gave %v and the error %v", drawn, err)
		}
	}
	_, err := launches[0].Wait()
	wantError(t, err, "waited for already")

	m = load(t, tiny("gpt2"), openCPU(t, 1), small)
	kv = newCache(t, m, 6, 8)
	if m.RunsAhead() {
		t.Error("the CPU claims to run ahead")
	}
	wantError(t, refused(single, draws[:1], []int{0}), "does not run ahead")
	wantError(t, refused(batch, draws[:2], nil), "one draw for each row")
}

func TestALaunchMayOutgrowThePendingOne(t *testing.T) {
	dev := openGPU(t, cuda.Options{BatchInvariant: true})
	m := load(t, tiny("gpt2"), dev, model.Options{MaxBatchTokens: 16, MaxLogitRows: 1})
	kv, all := newCache(t, m, 6, 8), newGenerations()
	slices.Reverse(all)
	var launches []device.Pending
	for _, count := range []int{1, len(all)} {
		batch, draws := nextStep(all[:count])
		launched, err := m.Launch(kv, drawing(batch, draws, nil))
		check(t, err)
		launches = append(launches, launched)
	}
	alone, err := launches[0].Wait()
	check(t, err)
	together, err := launches[1].Wait()
	check(t, err)
	if !reflect.DeepEqual(alone[0], together[0]) || alone[0].Err != nil {
		t.Errorf("alone the sequence drew %+v, and in the larger launch %+v", alone[0], together[0])
	}
}

func TestEveryDeviceDrawsWhatTheSamplerDoes(t *testing.T) {
	devices := map[string]func(*testing.T) device.Device{
		"cpu": func(t *testing.T) device.Device { return openCPU(t, 3) },
		"gpu": func(t *testing.T) device.Device { return openGPU(t, cuda.Options{BatchInvariant: true}) },
	}
	for name, open := range devices {
		t.Run(name, func(t *testing.T) {
			m := load(t, tiny("gpt2"), open(t), small)
			kv, vocab, tokens := newCache(t, m, 1, 16), m.Config().VocabSize, []int32{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8}
			batch := &model.Batch{Sequences: []model.Sequence{{Tokens: tokens, Blocks: blockRange(0, 1), LogitRows: len(tokens)}}}
			logits, err := m.Logits(kv, batch)
			check(t, err)
			for row := range tokens {
				draw := sampler.Input{Sampling: request.DefaultSampling(), Output: tokens[:row]}
				draw.Sampling.Logprobs, draw.Sampling.PresencePenalty = true, 1
				switch row % 3 { // two rows in three need the host
				case 1:
					draw.Given = &tokens[row]
				case 2:
					draw.Allowed = []uint64{0xff00}
				}
				batch.Draws = append(batch.Draws, draw)
			}
			pending, err := m.Launch(kv, batch)
			check(t, err)
			got, err := pending.Wait()
			check(t, err)
			for row, draw := range batch.Draws {
				want, err := new(sampler.Sampler).Sample(logits[row*vocab:][:vocab], draw)
				check(t, errors.Join(err, got[row].Err))
				if !reflect.DeepEqual(got[row].Result, want) {
					t.Errorf("row %d: got %+v, want %+v", row, got[row].Result, want)
				}
			}
		})
	}
}
