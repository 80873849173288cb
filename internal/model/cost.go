package model

import (
	"cmp"
	"fmt"
	"math"

	"github.com/baton-serving/baton/internal/device"
)

// Cost says what a model takes in memory and in arithmetic. It leaves out norms and biases.
type Cost struct {
	// Every token goes through Layers, and through some of the Experts. The Head serves the
	// tokens that are sampled, and may be the embeddings too. Of Tables only single rows are read.
	Layers, Experts, Head, Tables Share
	// KV has no blocks.
	KV device.KVShape
	// Heads counts a layer's query heads.
	Heads int
	// Attended has, for each layer, the width of what its attention or recurrence gives to the output projection.
	Attended []int

	// matrices counts those of each shape.
	matrices map[device.MatrixShape]int
}

// Share is some of a model's matrices.
type Share struct{ Weights, Bytes int64 }

// WeightBytes is the size of all matrices, without a device's padding.
func (c Cost) WeightBytes() int64 {
	return c.Layers.Bytes + c.Experts.Bytes + c.Head.Bytes + c.Tables.Bytes
}

// KVBytes is the size of the KV that a sequence of so many tokens needs to go on.
func (c Cost) KVBytes(tokens int) int64 { return c.RankKVBytes(1, tokens) }

// AttentionFLOPs counts the operations of attention for the last of so many tokens.
func (c Cost) AttentionFLOPs(tokens int) (operations float64) {
	for _, layer := range c.KV.Layers {
		operations += float64(tokens-layer.FirstSeen(tokens-1)) * float64(2*c.Heads*(layer.HeadSize+layer.ValueSize()))
	}
	return operations
}

// Description is what a model's JSON files say of it.
type Description struct {
	Config *Config
	Cost
	// Quantization is as [Model.Quantization] returns it.
	Quantization string
	// Warnings is for whoever checks the model's other files, to say what a worker would do without.
	Warnings []string
}

// ExpertsInUse is the expected share of the experts that a step of so many tokens reads, if all are equally popular.
func (d *Description) ExpertsInUse(tokens float64) float64 {
	e := d.Config.Experts
	return 1 - math.Pow(1-float64(e.Chosen)/float64(max(e.Count, 1)), tokens)
}

// Describe does what [Load] does with dummy weights, short of making them. It fails
// if and only if the folder's JSON files or the options rule the model out.
func Describe(dir string, opts Options) (*Description, error) {
	config, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	j, err := newJob(config, dummySource{}, opts)
	if err != nil {
		return nil, err
	}
	_, l := j.build(nil)
	if l.err != nil {
		return nil, fmt.Errorf("%s: %w", dir, l.err)
	}
	return l.description(), nil
}

func (l *loader) description() *Description {
	return &Description{Config: l.config, Cost: l.cost, Quantization: cmp.Or(l.atLoad, l.config.quantization.name())}
}

// attended returns the input of a layer's output projection.
func (l *loader) attended(width int) device.Buffer {
	l.cost.Attended = append(l.cost.Attended, width)
	return l.buffer("attended", width)
}
