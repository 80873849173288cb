package model_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/device/cpu"
	"github.com/baton-serving/baton/internal/model"
)

// tinyModels are the folders in testdata that scripts/reference.py wrote.
var tinyModels = func() (names []string) {
	configs, _ := filepath.Glob(filepath.Join("testdata", "*", "config.json"))
	for _, config := range configs {
		names = append(names, filepath.Base(filepath.Dir(config)))
	}
	return names
}()

func tiny(name string) string { return filepath.Join("testdata", name) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError fails unless err is one line that holds want.
func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %q, want one line with %q", err, want)
	}
}

func openCPU(t testing.TB, threads int) device.Device {
	t.Helper()
	dev, err := cpu.Open(cpu.Options{Threads: threads})
	check(t, err)
	t.Cleanup(func() { check(t, dev.Close()) })
	return dev
}

func load(t testing.TB, dir string, dev device.Device, opts model.Options) *model.Model {
	t.Helper()
	m, err := model.Load(dir, dev, opts)
	check(t, err)
	t.Cleanup(func() { check(t, m.Close()) })
	return m
}

func newCache(t testing.TB, m *model.Model, blocks, blockSize int) device.KVCache {
	t.Helper()
	kv, err := m.NewKVCache(blocks, blockSize)
	check(t, err)
	t.Cleanup(func() { check(t, kv.Close()) })
	return kv
}

func blockRange(first, count int) []device.BlockID {
	blocks := make([]device.BlockID, count)
	for i := range blocks {
		blocks[i] = device.BlockID(first + i)
	}
	return blocks
}

// blocksFor is the length of a block table that covers so many tokens.
func blocksFor(t testing.TB, m *model.Model, tokens, blockSize int) int {
	t.Helper()
	layout, err := m.KVShape(1, blockSize).Layout()
	check(t, err)
	return (tokens + blockSize - 1) / blockSize * len(layout.Groups)
}

// stateBlocks is the size of a recurrent state, which most models do not have.
func stateBlocks(t testing.TB, m *model.Model, blockSize int) int {
	t.Helper()
	layout, err := m.KVShape(1, blockSize).Layout()
	check(t, err)
	return layout.State.Blocks
}

// allLogits computes tokens alone, in one step.
func allLogits(t testing.TB, m *model.Model, tokens []int32) []float32 {
	t.Helper()
	blocks := blockRange(0, blocksFor(t, m, len(tokens), 16))
	logits, err := m.Logits(newCache(t, m, len(blocks), 16), &model.Batch{
		Sequences: []model.Sequence{{Tokens: tokens, Blocks: blocks, LogitRows: len(tokens)}},
	})
	check(t, err)
	return append([]float32(nil), logits...)
}

func relativeError(got, want []float32) float64 {
	var noise, signal float64
	for i := range want {
		noise, signal = math.Hypot(noise, float64(got[i]-want[i])), math.Hypot(signal, float64(want[i]))
	}
	return noise / signal
}

func readJSON[T any](t testing.TB, path ...string) (value T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	check(t, json.Unmarshal(data, &value))
	return value
}

// editedCopy copies a tiny model, with the keys of a JSON object set in its config.
func editedCopy(t testing.TB, name, edits string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(tiny(name))))
	editConfig(t, dir, edits)
	return dir
}

func editConfig(t testing.TB, dir, edits string) {
	t.Helper()
	var changed map[string]any
	check(t, json.Unmarshal([]byte(edits), &changed))
	config := readJSON[map[string]any](t, dir, "config.json")
	maps.Copy(config, changed)
	data, err := json.Marshal(config)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), data, 0o600))
}
