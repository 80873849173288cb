// Package model owns a language model's weights on a device, and turns batches
// of tokens into KV and logits. It reads Hugging Face folders, and each
// architecture is one file, written against package device.
//
// Call [Load], make a cache with [Model.NewKVCache], and call [Model.Launch]
// from one goroutine at a time. The caller decides which blocks belong to which
// sequence, and closes cache, model and device, in that order.
//
// Logits and KV are batch-invariant, as package device defines it, if the device is.
package model

import (
	"errors"

	"github.com/baton-serving/baton/internal/device"
)

// Model is a loaded model.
type Model struct {
	config       *Config
	dtype        device.DType
	quantization string
	fingerprint  [32]byte
	weightBytes  int64
	warnings     []string
	// headIsCopy is nil until a saved head has been compared with the embeddings.
	headIsCopy *bool

	maxBatchTokens, maxModelLen int

	device  device.Device
	memory  []device.Memory // all but pass.logits
	network network
	pass    pass
	// async is pass.Queue, if that runs ahead.
	async device.AsyncQueue

	logitRows int // the room in pass.logits
}

// Config returns the model's configuration, which must not be changed.
func (m *Model) Config() *Config { return m.config }

// Warnings says where the checkpoint and its config disagree, and what was done about it.
func (m *Model) Warnings() []string { return m.warnings }

// DType returns the format of KV, and of the weight matrices unless they are quantized.
func (m *Model) DType() device.DType { return m.dtype }

// Quantization returns [Unquantized] or [Int8].
func (m *Model) Quantization() string { return m.quantization }

// WeightBytes returns the device memory that the weights take.
func (m *Model) WeightBytes() int64 { return m.weightBytes }

// Fingerprint identifies the parsed config and every byte of the weights as
// saved, or the seed of dummy weights. Quantized weights count as other weights.
// It does not depend on the dtype in use, the device, or how the checkpoint is
// split into files.
func (m *Model) Fingerprint() [32]byte { return m.fingerprint }

// BlockBytes returns the size of one KV block over all layers.
func (m *Model) BlockBytes(blockSize int) int64 {
	return int64(m.config.Layers) * int64(m.kvShape(1, blockSize).BlockBytes())
}

// NewKVCache makes a pool of blocks, each of blockSize token slots.
func (m *Model) NewKVCache(blocks, blockSize int) (device.KVCache, error) {
	return m.device.NewKVCache(m.kvShape(blocks, blockSize))
}

func (m *Model) kvShape(blocks, blockSize int) device.KVShape {
	return device.KVShape{
		Layers: m.config.Layers, Blocks: blocks, BlockSize: blockSize,
		Heads: m.config.KVHeads, HeadSize: m.config.HeadSize, DType: m.dtype,
	}
}

// Close frees the model's device memory. Closing twice is harmless.
func (m *Model) Close() error {
	var errs []error
	if m.pass.Queue != nil {
		errs = append(errs, m.pass.Close())
	}
	if m.pass.logits != nil {
		errs = append(errs, m.pass.logits.Close())
	}
	for _, memory := range m.memory {
		errs = append(errs, memory.Close())
	}
	m.network, m.pass, m.async, m.memory = nil, pass{}, nil, nil
	return errors.Join(errs...)
}
