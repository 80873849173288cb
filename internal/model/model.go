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
	description *Description
	fingerprint [32]byte
	weightBytes int64
	warnings    []string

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
func (m *Model) Config() *Config { return m.description.Config }

// Description returns the model's configuration and cost, which must not be changed.
func (m *Model) Description() *Description { return m.description }

// Warnings says where the checkpoint and its config disagree, and what was done about it.
func (m *Model) Warnings() []string { return m.warnings }

// DType returns the format of the weight matrices and of KV, unless they are quantized.
func (m *Model) DType() device.DType { return m.description.KV.DType }

// Quantization returns [Unquantized], [Int8], [Int4], or the formats of a quantized checkpoint, such as "fp8".
func (m *Model) Quantization() string { return m.description.Quantization }

// WeightBytes returns the device memory that the weights take.
func (m *Model) WeightBytes() int64 { return m.weightBytes }

// Fingerprint identifies the parsed config and every byte of the weights as
// saved, or the seed of dummy weights. Quantized weights count as other weights.
// It does not depend on the dtype in use, the device, or how the checkpoint is
// split into files.
func (m *Model) Fingerprint() [32]byte { return m.fingerprint }

// KVShape describes a pool of blocks, each of blockSize token slots.
func (m *Model) KVShape(blocks, blockSize int) device.KVShape {
	shape := m.description.KV
	shape.Blocks, shape.BlockSize = blocks, blockSize
	return shape
}

// NewKVCache makes such a pool.
func (m *Model) NewKVCache(blocks, blockSize int) (device.KVCache, error) {
	return m.device.NewKVCache(m.KVShape(blocks, blockSize))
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
