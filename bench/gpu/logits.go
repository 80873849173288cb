package main

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cuda"
	"github.com/baton-serving/baton/internal/model"
)

// decodedTokens end each comparison one step at a time, because decode has
// kernels and graphs of its own.
const decodedTokens = 8

func logitsCommand(args []string) error {
	flags := flag.NewFlagSet("logits", flag.ExitOnError)
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() == 0 {
		return errors.New("logits needs a folder that transformers_logits.py wrote")
	}
	var made, failed int
	for _, invariant := range []bool{false, true} {
		dev, err := cuda.Open(cuda.Options{BatchInvariant: invariant})
		if err != nil {
			return err
		}
		fmt.Println(dev.Info().Description)
		for _, dir := range flags.Args() {
			for _, dtype := range []string{"bfloat16", "float16"} {
				made++
				outcome, err := compareLogits(dev, dir, dtype)
				if err != nil {
					failed++
					outcome = "FAILED: " + err.Error()
				}
				fmt.Printf("  %-18s %-9s %s\n", filepath.Base(dir), dtype, outcome)
			}
		}
		if err := dev.Close(); err != nil {
			return err
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d comparisons failed", failed, made)
	}
	fmt.Printf("%d comparisons are within tolerance\n", made)
	return nil
}

func compareLogits(dev device.Device, dir, dtype string) (outcome string, err error) {
	want, err := readReference(dir)
	if err != nil {
		return "", err
	}
	m, err := model.Load(dir, dev, model.Options{DType: dtype, MaxBatchTokens: len(want.tokens), MaxModelLen: len(want.tokens)})
	if err != nil {
		return "", err
	}
	defer m.Close()
	got, err := lastLogits(m, want.tokens, len(want.logits)/m.Config().VocabSize)
	if err != nil {
		return "", err
	}
	return want.judge(got, dtype)
}

// lastLogits returns the logits of the last rows tokens.
func lastLogits(m *model.Model, tokens []int32, rows int) ([]float32, error) {
	layout, err := m.KVShape(1, blockSize).Layout()
	if err != nil {
		return nil, err
	}
	blocks := make([]device.BlockID, layout.State.Blocks+divideUp(len(tokens), blockSize)*len(layout.Groups))
	for i := range blocks {
		blocks[i] = device.BlockID(len(blocks) - 1 - i) // backwards, so that the table matters
	}
	state, table := blocks[:layout.State.Blocks], blocks[layout.State.Blocks:]
	kv, err := m.NewKVCache(len(blocks), blockSize)
	if err != nil {
		return nil, err
	}
	defer kv.Close()

	var all []float32
	for start, end := 0, max(1, len(tokens)-decodedTokens); end <= len(tokens); start, end = end, end+1 {
		chunk := model.Sequence{Tokens: tokens[start:end], Start: start, Blocks: table, State: state, LogitRows: max(0, end-max(start, len(tokens)-rows))}
		logits, err := m.Logits(kv, &model.Batch{Sequences: []model.Sequence{chunk.SavingInPlace()}})
		if err != nil {
			return nil, err
		}
		all = append(all, logits...)
	}
	return all, nil
}
