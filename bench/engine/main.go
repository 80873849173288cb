// Command engine is Baton's side of bench/engine_compare.py. It loads a model
// on the CPU, prints one line of JSON about it, and then answers each line of
// JSON on its input, a workload, with the time that the workload took. To
// {"limits": true} it answers with the machine's limits, and to {"score": passage} with a loss.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/baton-serving/baton/bench/internal/jsonpipe"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/device/parallel"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/model/hub"
)

const blockSize = 16

// A workload gives each stream a context, untimed, and then times its steps.
type workload struct {
	Streams int `json:"streams"`
	Context int `json:"context"`
	Steps   int `json:"steps"`
	// Tokens is what one stream computes in one step.
	Tokens int `json:"tokens"`
	// RecurrentLayer times one such layer in place of the whole model.
	RecurrentLayer bool `json:"recurrent_layer"`
}

type question struct {
	workload
	Limits bool     `json:"limits"`
	Score  *passage `json:"score"`
}

type timing struct {
	cost
	Seconds float64 `json:"seconds"`
	// Token is the likeliest after the last step, to compare with the peer's.
	Token int `json:"token"`
}

func main() {
	name := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a Hugging Face name or a folder")
	var opts model.Options
	flag.StringVar(&opts.DType, "dtype", "auto", "the format of weights and KV")
	flag.StringVar(&opts.Quantization, "quantization", model.Unquantized, "none, int8, int4, or the method of a quantized checkpoint")
	threads := flag.Int("threads", runtime.NumCPU(), "threads that compute")
	ranks := flag.Int("ranks", 1, "the tensor-parallel size; the ranks share the threads")
	flag.Parse()
	if err := serve(*name, opts, *threads, *ranks); err != nil {
		fmt.Fprintln(os.Stderr, "engine:", err)
		os.Exit(1)
	}
}

func serve(name string, opts model.Options, threads, ranks int) error {
	dir, err := hub.Resolve(context.Background(), name, hub.Options{})
	if err != nil {
		return err
	}
	began := time.Now()
	group, err := cpu.OpenGroup(cpu.Options{Threads: threads}, ranks)
	if err != nil {
		return err
	}
	dev := parallel.New(group)
	defer dev.Close()
	m, err := model.Load(dir, dev, opts)
	if err != nil {
		return err
	}
	defer m.Close()

	about := map[string]any{
		"folder": dir, "device": dev.Info().Description, "dtype": m.DType().String(),
		"weight_bytes": m.WeightBytes(), "load_seconds": time.Since(began).Seconds(),
	}
	return jsonpipe.Serve(about, func(asked question) (any, error) {
		if asked.Limits {
			return measureLimits(max(threads, 1))
		}
		if asked.Score != nil {
			return meanLoss(m, *asked.Score)
		}
		return measure(m, asked.workload)
	})
}

func measure(m *model.Model, work workload) (timing, error) {
	if min(work.Streams, work.Steps, work.Tokens) < 1 || work.Context < 0 {
		return timing{}, fmt.Errorf("the workload %+v has nothing to time", work)
	}
	length := work.Context + work.Steps*work.Tokens
	kv, streams, err := newStreams(m, work.Streams, length)
	if err != nil {
		return timing{}, err
	}
	defer kv.Close()

	vocab := m.Config().VocabSize
	tokens := make([]int32, length+work.Streams)
	for position := range tokens {
		tokens[position] = int32((1000 + position%37*101) % vocab) // as in workload.py
	}
	if err := giveContext(m, kv, streams, tokens[:work.Context]); err != nil {
		return timing{}, err
	}

	var step device.Pending
	batch := &model.Batch{Sequences: make([]model.Sequence, work.Streams)}
	clock := layerClock{layers: kv.Layout().Layers}
	if work.RecurrentLayer {
		batch.LayerDone = clock.layerDone
	}
	began := time.Now()
	for start := work.Context; start < length; start += work.Tokens {
		for i, stream := range streams {
			// Streams with equal tokens would all choose the same experts.
			own := tokens[start+work.Streams-1-i:][:work.Tokens]
			batch.Sequences[i] = stream.sequence(own, start)
			batch.Sequences[i].LogitRows = 1
		}
		if step, err = m.Launch(kv, batch); err != nil {
			return timing{}, err
		}
		if _, err := step.Wait(); err != nil {
			return timing{}, err
		}
	}
	seconds := time.Since(began).Seconds()
	if work.RecurrentLayer {
		if clock.timed == 0 {
			return timing{}, errors.New("the model has no two recurrent layers in a row")
		}
		seconds = clock.total.Seconds() / float64(clock.timed) * float64(work.Steps)
	}
	last := make([]float32, vocab)
	err = step.ReadLogits(work.Streams-1, last)
	return timing{costOf(m, work), seconds, slices.Index(last, slices.Max(last))}, err
}

// A layerClock times the stretch from one recurrent layer's state to the next one's, which is a whole layer's work.
type layerClock struct {
	layers []device.KVLayer
	last   time.Time
	total  time.Duration
	timed  int
}

func (c *layerClock) layerDone(layer int) {
	now := time.Now()
	if layer > 0 && c.layers[layer-1].Recurrent() && c.layers[layer].Recurrent() {
		c.total, c.timed = c.total+now.Sub(c.last), c.timed+1
	}
	c.last = now
}
