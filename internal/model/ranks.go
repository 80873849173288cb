package model

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/device"
)

// RankCounts returns the tensor-parallel sizes that the model's shapes allow, in rising order.
func (c Cost) RankCounts() []int {
	return slices.DeleteFunc(slices.Clone(device.RankCounts), func(ranks int) bool { return c.checkShapes(ranks) != nil })
}

// CheckRanks refuses a tensor-parallel size, and names those that would work.
func (c Cost) CheckRanks(ranks int) error {
	if err := c.checkShapes(ranks); err != nil {
		return fmt.Errorf("a tensor-parallel size of %d does not suit this model: %w; it can have %s", ranks, err, ListSizes(c.RankCounts()))
	}
	return nil
}

// ListSizes spells sizes as in "1, 2 or 4".
func ListSizes(sizes []int) string {
	names := make([]string, len(sizes))
	for i, size := range sizes {
		names[i] = strconv.Itoa(size)
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return strings.Join(names, "")
}

func (c Cost) checkShapes(ranks int) error {
	if !slices.Contains(device.RankCounts, ranks) {
		return errors.New("no model has that size")
	}
	for _, layer := range c.KV.Layers {
		if layer.Recurrent() && layer.Heads%ranks != 0 {
			return fmt.Errorf("%d ranks cannot share the %d key heads of its recurrent layers", ranks, layer.Heads)
		}
	}
	var errs []error
	for shape := range c.matrices {
		if _, err := shape.Shards(ranks); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return slices.MinFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
}

// RankWeightBytes is [Cost.WeightBytes] for the fullest of so many ranks, which must be among [Cost.RankCounts].
func (c Cost) RankWeightBytes(ranks int) int64 {
	bytes := make([]int64, ranks)
	for shape, count := range c.matrices {
		shards, _ := shape.Shards(ranks)
		for rank, shard := range shards {
			bytes[rank] += int64(count) * shard.Shape.Bytes()
		}
	}
	return slices.Max(bytes)
}

// RankKVBytes is [Cost.KVBytes] for one of so many ranks. It stops falling once each rank has one KV head.
func (c Cost) RankKVBytes(ranks, tokens int) (bytes int64) {
	for _, layer := range c.KV.Layers {
		heads := device.HeadsOf(layer.Heads, 0, ranks).Count
		bytes += int64(tokens-layer.FirstSeen(tokens-1)) * int64(heads*layer.HeadValues()*c.KV.Stored().Size())
	}
	return bytes
}

// RankStateBytes is what a sequence's recurrent state takes in the pool of one of so many ranks. It
// fills whole blocks, so like [Cost.RankKVBytes] it stops falling once each rank has one KV head.
func (c Cost) RankStateBytes(ranks int) int64 {
	shape := c.KV
	shape.Blocks, shape.BlockSize, shape.Ranks = 1, device.MinBlockSize, ranks // a larger block adds only padding
	layout, err := shape.Layout()
	if err != nil { // a worker would not start
		return 0
	}
	return int64(layout.State.Blocks) * layout.BlockBytes()
}

// RoomForKV is what one of so many ranks has left of its memory once it has its weights and room to work.
// It reports whether that is enough to be worth serving with.
func (c Cost) RoomForKV(ranks int, memory int64) (bytes int64, enough bool) {
	// This covers activations, and what a worker sets aside for a GPU's driver and for NCCL.
	const workingBytes, leastTokens = 3 << 30, 1024
	bytes = memory - c.RankWeightBytes(ranks) - min(workingBytes, memory/8)
	return bytes, bytes >= leastTokens*c.RankKVBytes(ranks, 1)+c.RankStateBytes(ranks)
}

// FitAdvice names the smallest tensor-parallel size, above the given one, at which the model fits GPUs of so many bytes.
func (c Cost) FitAdvice(above int, memory int64) string {
	for _, ranks := range c.RankCounts() {
		if _, enough := c.RoomForKV(ranks, memory); enough && ranks > above {
			return fmt.Sprintf("the smallest --tensor-parallel-size that fits is %d", ranks)
		}
	}
	return fmt.Sprintf("it fits at no larger --tensor-parallel-size (it can have %s), so use larger GPUs or a quantized checkpoint", ListSizes(c.RankCounts()))
}

// allocateActivations runs a step with no rows, in which ranks take the memory for their activations.
func (m *Model) allocateActivations() error {
	kv, err := m.NewKVCache(1, device.MinBlockSize)
	if err != nil {
		return err
	}
	_, err = m.Logits(kv, &Batch{})
	return errors.Join(err, kv.Close())
}
