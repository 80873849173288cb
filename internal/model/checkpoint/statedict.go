package checkpoint

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/nlpodyssey/gopickle/types"
)

// storage is a flat buffer, which several views may share.
type storage struct {
	key      string
	dtype    DType
	elements int
	size     int64
}

// view is a tensor as PyTorch pickles it. start and strides count elements.
type view struct {
	storage        *storage
	dtype          DType
	start          int
	shape, strides []int
}

// stateDict is what the pickle of a checkpoint describes.
type stateDict struct {
	entries  []types.DictEntry
	storages map[string]*storage
}

// torchGlobals is all that a pickle may name, apart from the plain containers
// that gopickle builds itself. None of it runs anything.
var torchGlobals = map[string]any{
	"torch._utils._rebuild_tensor":    &constructor{rebuildTensor},
	"torch._utils._rebuild_tensor_v2": &constructor{rebuildTensor},
	"torch._utils._rebuild_tensor_v3": &constructor{rebuildTensorWithDType},
	"torch._utils._rebuild_parameter": &constructor{rebuildParameter},

	"torch.BFloat16Storage":        BF16,
	"torch.HalfStorage":            F16,
	"torch.FloatStorage":           F32,
	"torch.DoubleStorage":          DType("F64"),
	"torch.ComplexFloatStorage":    DType("C64"),
	"torch.ComplexDoubleStorage":   DType("C128"),
	"torch.BoolStorage":            DType("BOOL"),
	"torch.ByteStorage":            DType("U8"),
	"torch.CharStorage":            DType("I8"),
	"torch.ShortStorage":           DType("I16"),
	"torch.IntStorage":             DType("I32"),
	"torch.LongStorage":            DType("I64"),
	"torch.storage.UntypedStorage": DType("U8"),

	"torch.float8_e4m3fn": DType("F8_E4M3"),
	"torch.float8_e5m2":   DType("F8_E5M2"),
	"torch.uint16":        DType("U16"),
	"torch.uint32":        DType("U32"),
	"torch.uint64":        DType("U64"),
}

func findTorchGlobal(module, name string) (any, error) {
	if global, ok := torchGlobals[module+"."+name]; ok {
		return global, nil
	}
	return nil, fmt.Errorf("it refers to %.80q; Baton runs no code and reads only a state dict of plain tensors", module+"."+name)
}

// constructor stands in for a Python function.
type constructor struct{ build func(args []any) (any, error) }

// Call implements types.Callable.
func (c *constructor) Call(args ...any) (any, error) { return c.build(args) }

var errTensorRecord = errors.New("malformed tensor record")

// rebuildTensor takes (storage, start, shape, strides, ...).
func rebuildTensor(args []any) (any, error) {
	stored, hasStorage := at[*storage](args, 0)
	start, hasStart := at[int](args, 1)
	shape, hasShape := intsAt(args, 2)
	strides, hasStrides := intsAt(args, 3)
	if !hasStorage || !hasStart || !hasShape || !hasStrides || len(shape) != len(strides) {
		return nil, errTensorRecord
	}
	return &view{storage: stored, dtype: stored.dtype, start: start, shape: shape, strides: strides}, nil
}

// rebuildTensorWithDType serves the types that have no storage class of their own.
func rebuildTensorWithDType(args []any) (any, error) {
	built, err := rebuildTensor(args)
	dtype, ok := at[DType](args, 6)
	if err != nil || !ok {
		return nil, errTensorRecord
	}
	built.(*view).dtype = dtype
	return built, nil
}

func rebuildParameter(args []any) (any, error) {
	tensor, ok := at[*view](args, 0)
	if !ok {
		return nil, errTensorRecord
	}
	return tensor, nil
}

func readStateDict(reader *bufio.Reader) (*stateDict, error) {
	state := &stateDict{storages: map[string]*storage{}}
	value, err := unpickle(reader, state.loadStorage)
	state.entries = dictEntries(value)
	return state, err
}

// loadStorage resolves the persistent id ("storage", class, key, device,
// elements), to which the legacy format adds a slice of the storage.
func (s *stateDict) loadStorage(id any) (any, error) {
	var fields []any
	if tuple, ok := id.(*types.Tuple); ok {
		fields = *tuple
	}
	dtype, hasDType := at[DType](fields, 1)
	key, hasKey := at[string](fields, 2)
	elements, hasElements := at[int](fields, 4)
	if !hasDType || !hasKey || !hasElements {
		return nil, errors.New("malformed storage record")
	}
	if len(fields) > 5 && fields[5] != nil {
		return nil, errors.New("storage slices, from before PyTorch 0.4, are unsupported")
	}
	size, err := byteSize([]int{elements}, elementBytes[dtype])
	if err != nil {
		return nil, err
	}
	s.storages[key] = &storage{key: key, dtype: dtype, elements: elements, size: size}
	return s.storages[key], nil
}

// locate turns the views into tensors, given where each storage lies in file.
// Entries that are not tensors, such as a step counter, are left out.
func (s *stateDict) locate(file *weightFile, extents map[string]extent) (map[string]*Tensor, error) {
	tensors := map[string]*Tensor{}
	for _, entry := range s.entries {
		name, named := entry.Key.(string)
		view, isTensor := entry.Value.(*view)
		if !named || !isTensor {
			continue
		}
		stored, ok := extents[view.storage.key]
		if !ok {
			return nil, tensorError(name, errors.New("its storage is missing"))
		}
		if err := file.checkHolds(stored.offset, stored.size); err != nil {
			return nil, err
		}
		tensor, err := view.within(stored)
		if err != nil {
			return nil, tensorError(name, err)
		}
		tensor.Name, tensor.file = name, file
		tensors[name] = tensor
	}
	return tensors, nil
}

func (v *view) within(stored extent) (*Tensor, error) {
	width := elementBytes[v.dtype]
	size, err := byteSize(v.shape, width)
	if err != nil {
		return nil, err
	}
	tensor := &Tensor{DType: v.dtype, Shape: v.shape, size: size}
	if size == 0 {
		return tensor, nil
	}
	if !v.contiguous() {
		tensor.strided = true
		return tensor, nil
	}
	skipped, err := byteSize([]int{v.start}, width)
	if err != nil || size > stored.size-skipped {
		return nil, fmt.Errorf("%s %v at element %d does not fit its storage of %d bytes", v.dtype, v.shape, v.start, stored.size)
	}
	tensor.offset = stored.offset + skipped
	return tensor, nil
}

func (v *view) contiguous() bool {
	rowMajor := 1
	for i := len(v.shape) - 1; i >= 0; i-- {
		// The stride of a dimension of length one is never used, and is arbitrary.
		if v.shape[i] != 1 && v.strides[i] != rowMajor {
			return false
		}
		rowMajor *= v.shape[i]
	}
	return true
}

// at returns values[i] if it exists and is a T.
func at[T any](values []any, i int) (value T, ok bool) {
	if i < len(values) {
		value, ok = values[i].(T)
	}
	return value, ok
}

// intsAt returns values[i] if it is a shape or strides.
func intsAt(values []any, i int) ([]int, bool) {
	tuple, ok := at[*types.Tuple](values, i)
	if !ok || tuple.Len() > maxDimensions {
		return nil, false
	}
	ints := make([]int, tuple.Len())
	for j := range ints {
		if ints[j], ok = at[int](*tuple, j); !ok {
			return nil, false
		}
	}
	return ints, true
}
