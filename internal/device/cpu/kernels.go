package cpu

// #include <stdlib.h>
// #include "ops.h"
import "C"

import (
	"log/slog"
	"slices"
	"sync"

	"golang.org/x/sys/cpu"
)

// kernelVersion goes into the numerics id. It rises with any change to the bits
// that the kernels compute.
const kernelVersion = 1

// A kernelSet is the kernels as compiled for one instruction set.
type kernelSet struct {
	name  string
	table *C.struct_kernels
}

// fastKernels lists the vector kernels that this processor can run, best first.
func fastKernels() []kernelSet { return slices.Clone(findFastKernels()) }

var findFastKernels = sync.OnceValue(func() (sets []kernelSet) {
	for _, family := range []struct {
		base kernelSet
		// An extension changes only the product with integer weights.
		extension    string
		hasExtension bool
		product      C.struct_kernel
	}{
		{kernelSet{"avx512", C.baton_kernels_avx512()}, "vnni", cpu.X86.HasAVX512VNNI, C.baton_integer_linear_avx512_vnni()},
		{kernelSet{"avx2", C.baton_kernels_avx2()}, "vnni", cpu.X86.HasAVXVNNI, C.baton_integer_linear_avx_vnni()},
		{kernelSet{"neon", C.baton_kernels_neon()}, "dotprod", cpu.ARM64.HasASIMDDP, C.baton_integer_linear_dotprod()},
	} {
		if family.base.table == nil {
			continue
		}
		if family.hasExtension {
			table := (*C.struct_kernels)(C.malloc(C.sizeof_struct_kernels)) // for the life of the process
			*table = *family.base.table
			table.by_kind[C.OP_INTEGER_LINEAR] = family.product
			sets = append(sets, kernelSet{family.base.name + "-" + family.extension, table})
		}
		sets = append(sets, family.base)
	}
	return sets
})

func plainKernels() kernelSet { return kernelSet{"plain", C.baton_kernels_plain()} }

// wideKernels has the tile shapes of AVX-512 and runs anywhere. It is for tests,
// which cannot call C themselves.
func wideKernels() kernelSet { return kernelSet{"wide", C.baton_kernels_wide()} }

// chooseKernels returns the first candidate that passes check, or else the plain set.
func chooseKernels(candidates []kernelSet, check func(kernelSet) error, log *slog.Logger) kernelSet {
	for _, set := range candidates {
		err := check(set)
		if err == nil {
			return set
		}
		log.Warn("CPU kernels failed their start-up check; falling back to slower ones", "kernels", set.name, "err", err)
	}
	return plainKernels()
}
