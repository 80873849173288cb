package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/sampler"
)

// checkDraws samples each row on the device and on the host, and wants equal results and errors.
func (b *bench) checkDraws(logits [][]float32, draws []sampler.Input) {
	b.Helper()
	q := b.queue.(*queue)
	room := keep[device.Buffer](b)(q.NewLogits(len(logits), len(logits[0]))).(*buffer)
	for i, row := range logits {
		check(b, q.gpu.staging.upload(room.base+address(i*room.stride*floatBytes), bytesOf(row)))
	}
	q.Begin(b.oneSequence(len(logits)))
	pending, err := q.Sample(room, draws)
	check(b, err)
	got, err := pending.Wait()
	check(b, err)
	var host sampler.Sampler
	for i, in := range draws {
		want, err := host.Sample(slices.Clone(logits[i]), in)
		if !reflect.DeepEqual(got[i].Result, want) || fmt.Sprint(got[i].Err) != fmt.Sprint(err) {
			b.Errorf("row %d, %+v:\ngot  %+v, %v\nwant %+v, %v", i, in.Sampling, got[i].Result, got[i].Err, want, err)
		}
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomDraw(random *rand.Rand, vocabulary int) ([]float32, sampler.Input) {
	// Coarse logits tie, and the coarsest are all 0 or -0.
	spread, grain := oneOf(random, 0.5, 3, 30), oneOf(random, 1e-9, 1e-9, 0.5, 1000)
	logits := make([]float32, vocabulary)
	for i := range logits {
		logits[i] = float32(math.Round(random.NormFloat64()*spread/grain) * grain)
		if i > 0 && random.IntN(20) == 0 {
			logits[i] = float32(math.Inf(-1))
		}
	}
	in := sampler.Input{Choice: random.IntN(3), Sampling: request.Sampling{
		Temperature: oneOf(random, 0, 1e-4, 0.7, 1, 1, 50), Seed: random.Int64(),
		TopK: oneOf(random, 0, 0, 1, 5, vocabulary/2, vocabulary+1), TopP: oneOf(random, 1, 1, 1e-9, 0.5, 0.95),
		RepetitionPenalty: oneOf(random, 1, 1, 0.5, 1.3), FrequencyPenalty: oneOf(random, 0, 0, 0.7), PresencePenalty: oneOf(random, 0, 0, -1.1),
		Logprobs: random.IntN(2) == 0, TopLogprobs: oneOf(random, 0, 3, request.MaxTopLogprobs),
	}}
	for range random.IntN(100) {
		in.Prompt, in.Output = append(in.Prompt, random.Int32N(int32(vocabulary))), append(in.Output, random.Int32N(int32(min(vocabulary, 30))))
	}
	return logits, in
}

func TestDrawsEqualTheHosts(t *testing.T) {
	g := openGPU(t, Options{})
	for _, c := range onHardware([][2]int{{1, 10}, {7, 40}, {1000, 150}, {20_011, 12}}, [2]int{128_256, 256}) {
		vocabulary, rows := c[0], c[1]
		t.Run(fmt.Sprint("vocabulary ", vocabulary), func(t *testing.T) {
			b := newBench(t, g, device.BFloat16)
			logits, draws := make([][]float32, rows), make([]sampler.Input, rows)
			for i := range rows {
				logits[i], draws[i] = randomDraw(b.random, vocabulary)
			}
			b.checkDraws(logits, draws)
		})
	}
}

func TestABadRowFailsAlone(t *testing.T) {
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	logits := [][]float32{{1, nan, infinity}, {1, 2, 3}, {0, infinity, -nan}, {-infinity, -infinity, -infinity}, {3, 2, 1}}
	in := sampler.Input{Sampling: request.DefaultSampling()}
	in.Sampling.Logprobs, in.Sampling.TopLogprobs, in.Sampling.PresencePenalty = true, 2, 1
	draws := slices.Repeat([]sampler.Input{in}, len(logits))
	draws[4].Output = []int32{3}
	newBench(t, openGPU(t, Options{}), device.BFloat16).checkDraws(logits, draws)
}
