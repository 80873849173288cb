package costmodel

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/baton-serving/baton/internal/cluster/defaults"
	"github.com/baton-serving/baton/internal/model"
)

// What an engine is assumed to make of a data sheet. None of it is measured.
const (
	computeShare    = 0.5
	bandwidthShare  = 0.7
	linkShare       = 0.8
	reservedBytes   = 2e9
	stepSeconds     = 0.5e-3
	tokenSeconds    = 10e-6
	requestSeconds  = 2e-3
	handOffSeconds  = 1e-3
	exchangeSeconds = 5e-6
	// Each token decays every value of a recurrent state, and takes it into three multiply-adds. That is in float32, without tensor cores.
	stateOperations = 7
	float32Share    = 1.0 / 16
	// In a step that is no graph, one thread makes about 25 calls of 3 µs for each layer of each rank.
	layerLaunchSeconds = 75e-6
)

// ErrNoRoom is why a size that the model's shapes allow may have no estimate.
var ErrNoRoom = errors.New("no room for KV")

// Estimate works out the costs of a model from a data sheet.
type Estimate struct {
	GPU            GPU
	Name           string
	Model          *model.Description
	ExpertParallel bool
	// TypicalLength is a sequence's. The KV of a model with windows does not grow in step
	// with a sequence, so its costs for each token are averages over one of this length.
	TypicalLength int
}

// At is a [Sizes]. Ranks work at once, so a worker's costs are those of its fullest rank.
func (e Estimate) At(ranks int) (Hardware, error) {
	g, m, length := e.GPU, e.Model, max(e.TypicalLength, 1)
	if err := m.CheckRanks(ranks); err != nil {
		return Hardware{}, err
	}
	kvBytes := float64(m.RankKVBytes(ranks, length)) / float64(length)
	room := g.MemoryGB*1e9*defaults.GPUMemoryUtilization - reservedBytes - float64(m.RankWeightBytes(ranks))
	stateBlocks := math.Ceil(float64(m.RankStateBytes(ranks)) / kvBytes / defaults.BlockSize)
	if room < (1024+stateBlocks*defaults.BlockSize)*kvBytes {
		return Hardware{}, fmt.Errorf("%s has %.1f GB of weights, which leave %w on %d x %s", e.Name, float64(m.WeightBytes())/1e9, ErrNoRoom, ranks, g.Name)
	}
	costs := e.steps(float64(ranks))
	costs.PerPair = m.AttentionFLOPs(length) / float64(length*ranks) / g.flops()
	// All query heads read one latent, so for that kind of layer arithmetic may take longer than reading.
	costs.PerContextToken = max(kvBytes/g.bandwidth(), costs.PerPair)
	return Hardware{
		Model: e.Name, Description: g.Name, Ranks: ranks, Estimated: true, Reuse: DefaultReuse,
		MaxModelLen: m.Config.MaxPositions, PoolTokens: int(min(room/kvBytes, maxPoolTokens)),
		KVBytesPerToken: float64(m.KVBytes(length)) / float64(length), StateTokens: int(stateBlocks) * defaults.BlockSize,
		LinkBytesPerSecond: g.link(), WorkersPerHost: 1, Alone: costs, Crowded: costs, HandOff: Curve{{1, handOffSeconds}},
	}, nil
}

func (g GPU) flops() float64     { return g.TFLOPS * 1e12 * computeShare }
func (g GPU) bandwidth() float64 { return g.MemoryGBps * 1e9 * bandwidthShare }
func (g GPU) link() float64      { return g.LinkGBps * 1e9 * linkShare }

// steps returns the costs without attention. Each part of a step takes the longer of reading
// its bytes and doing its arithmetic, which is at 16 bits whatever the weights' format.
func (e Estimate) steps(ranks float64) Costs {
	g, m := e.GPU, e.Model
	// read and used are the parts of a share that the step reads, and that each row goes through.
	product := func(s model.Share, rows, read, used float64) float64 {
		return max(float64(s.Bytes)*read/g.bandwidth(), 2*float64(s.Weights)*used*rows/g.flops()) / ranks
	}
	head := func(rows float64) float64 {
		return product(m.Head, rows, 1, 1) + e.exchange(ranks, rows, 2*m.Config.VocabSize) + rows*tokenSeconds // logits have 32 bits
	}
	ridge := max(2, float64(m.Layers.Bytes)/float64(m.Layers.Weights)*g.flops()/g.bandwidth()/2) // the rows at which the two are equal
	sizes := []float64{1, ridge, 2 * ridge, 4 * ridge}
	if m.Experts.Weights > 0 { // ever more of them are read, and each sees only some of the rows
		for rows := 2.0; rows < 4*ridge/m.ExpertsInUse(1); rows *= 2 {
			sizes = append(sizes, rows)
		}
		slices.Sort(sizes)
	}
	costs := Costs{PerRequest: requestSeconds}
	if ranks > 1 {
		costs.eagerLaunch = ranks * float64(len(m.KV.Layers)) * layerLaunchSeconds
	}
	// A step reads and writes the state of each of its sequences, and each row goes through one.
	stateBytes := float64(m.KV.StateBytes()) / ranks
	state, recurrence := 2*stateBytes/g.bandwidth(), stateOperations*stateBytes/4/(g.flops()*float32Share)
	for _, rows := range slices.Compact(sizes) {
		layers := stepSeconds + rows*recurrence + product(m.Layers, rows, 1, 1) + product(m.Experts, rows, e.expertsRead(ranks, rows), m.ExpertsInUse(1)) + e.layerExchanges(ranks, rows)
		costs.Prompt = append(costs.Prompt, Point{rows, layers + state + head(1)})
		costs.Streams = append(costs.Streams, Point{rows, layers + rows*state + head(rows)})
	}
	return costs
}

// expertsRead is the share of its experts' weights that the busiest rank reads.
func (e Estimate) expertsRead(ranks, rows float64) float64 {
	share, count := e.Model.ExpertsInUse(rows), float64(e.Model.Config.Experts.Count)
	if !e.ExpertParallel || ranks == 1 || count == 0 {
		return share
	}
	return math.Ceil(share*count/ranks) * ranks / count // it reads whole ones
}

// layerExchanges is the time that a step spends on the four exchanges of each layer. None overlaps with computing.
func (e Estimate) layerExchanges(ranks, rows float64) (seconds float64) {
	c := e.Model.Config
	inner := c.MLPSize
	switch {
	case c.Experts.Count > 0 && e.ExpertParallel:
		inner = c.Experts.Chosen * c.HiddenSize / int(ranks) // a rank fetches only its own columns of the results
	case c.Experts.Count > 0:
		inner = c.Experts.Chosen * c.Experts.Size
	}
	for _, attended := range e.Model.Attended {
		for _, width := range []int{attended, c.HiddenSize, inner, c.HiddenSize} {
			seconds += e.exchange(ranks, rows, width)
		}
	}
	return seconds
}

// exchange is the time in which a rank gathers the other ranks' columns, at 16 bits.
func (e Estimate) exchange(ranks, rows float64, width int) float64 {
	if ranks == 1 {
		return 0
	}
	return exchangeSeconds + 2*rows*float64(width)*(ranks-1)/ranks/e.GPU.link()
}
