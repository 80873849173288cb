package checkpoint

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

// gopickle allocates whatever length a pickle claims, and prints whole values in
// its errors. So it sees only pickles that screenPickle found within these
// limits, which leave room for over 20,000 tensors in one file.
const (
	maxPickleBytes   = 8 << 20
	maxPickleOpcodes = 1 << 20
	maxOperandBytes  = 4 << 10
	// Each memo lookup can repeat the longest string.
	maxRepeatedBytes = 32 << 20
	// Each BUILD can copy the largest dict. A state dict needs one.
	maxBuilds = 64
)

// Opcodes that screenPickle treats specially.
const (
	opStop       = '.'
	opGlobal     = 'c'
	opBuild      = 'b'
	opBinGet     = 'h'
	opLongBinGet = 'j'
	opFrame      = 0x95
)

// operand describes the bytes after an opcode.
type operand struct {
	width int
	// counted means that they give the length of further bytes.
	counted bool
}

// operands lists the opcodes that protocols 2 to 5 use for a state dict.
var operands = map[byte]operand{
	// Marks, constants, containers, calls, persistent ids and the memo.
	'(': {}, 'N': {}, 0x88: {}, 0x89: {},
	')': {}, 't': {}, 0x85: {}, 0x86: {}, 0x87: {}, ']': {}, 'a': {}, 'e': {}, '}': {}, 's': {}, 'u': {},
	opGlobal: {}, 0x93: {}, 'R': {}, 0x81: {}, opBuild: {}, 'Q': {}, 0x94: {}, opStop: {},
	'q': {width: 1}, 'r': {width: 4}, opBinGet: {width: 1}, opLongBinGet: {width: 4},
	// Protocol and framing.
	0x80: {width: 1}, opFrame: {width: 8},
	// Numbers.
	'K': {width: 1}, 'M': {width: 2}, 'J': {width: 4}, 'G': {width: 8}, 0x8a: {width: 1, counted: true},
	// Strings.
	'U': {width: 1, counted: true}, 0x8c: {width: 1, counted: true},
	'T': {width: 4, counted: true}, 'X': {width: 4, counted: true},
}

// unpickle decodes the next pickle and leaves reader just after it.
func unpickle(reader *bufio.Reader, persistentLoad func(id any) (any, error)) (value any, err error) {
	screened, err := screenPickle(reader)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("truncated inside a pickle")
	}
	if err != nil {
		return nil, fmt.Errorf("unreadable pickle: %w", err)
	}
	defer func() {
		// gopickle indexes without checking, as on a dict with a key and no value.
		if recover() != nil {
			value, err = nil, errors.New("unreadable pickle: malformed")
		}
	}()
	unpickler := pickle.NewUnpickler(bytes.NewReader(screened))
	unpickler.FindClass = findTorchGlobal
	unpickler.PersistentLoad = persistentLoad
	if value, err = unpickler.Load(); err != nil {
		return nil, fmt.Errorf("unreadable pickle: %.200s", strings.ReplaceAll(err.Error(), "\n", " "))
	}
	return value, nil
}

// screenPickle copies one pickle out of reader, enforcing the limits above. It
// drops frames, which only announce lengths.
func screenPickle(reader *bufio.Reader) ([]byte, error) {
	var screened []byte
	var longest, lookups, builds int
	for range maxPickleOpcodes {
		opcode, err := reader.ReadByte()
		if err != nil {
			return nil, err
		}
		start := len(screened)
		if screened, err = appendOperand(append(screened, opcode), opcode, reader); err != nil {
			return nil, err
		}
		longest = max(longest, len(screened)-start)
		switch opcode {
		case opStop:
			return screened, nil
		case opFrame:
			screened = screened[:start]
		case opBinGet, opLongBinGet:
			lookups++
		case opBuild:
			builds++
		}
		if len(screened) > maxPickleBytes || lookups*longest > maxRepeatedBytes || builds > maxBuilds {
			break
		}
	}
	return nil, errors.New("too large or complex to be a state dict")
}

func appendOperand(dst []byte, opcode byte, reader *bufio.Reader) ([]byte, error) {
	operand, ok := operands[opcode]
	if !ok {
		return nil, fmt.Errorf("opcode %#02x has no place in a state dict", opcode)
	}
	if opcode == opGlobal {
		for range 2 { // module, then name; the reader's buffer bounds each
			line, err := reader.ReadSlice('\n')
			if err != nil {
				return nil, err
			}
			dst = append(dst, line...)
		}
		return dst, nil
	}
	dst, err := appendBytes(dst, reader, operand.width)
	if err != nil || !operand.counted {
		return dst, err
	}
	var count [4]byte
	copy(count[:], dst[len(dst)-operand.width:])
	length := binary.LittleEndian.Uint32(count[:])
	if length > maxOperandBytes {
		return nil, fmt.Errorf("a string claims %d bytes, and the limit is %d", length, maxOperandBytes)
	}
	return appendBytes(dst, reader, int(length))
}

func appendBytes(dst []byte, reader io.Reader, n int) ([]byte, error) {
	dst = slices.Grow(dst, n)[:len(dst)+n]
	_, err := io.ReadFull(reader, dst[len(dst)-n:])
	return dst, err
}

// dictEntries returns the items of a dict or OrderedDict, and nil for other values.
func dictEntries(value any) []types.DictEntry {
	var entries []types.DictEntry
	switch dict := value.(type) {
	case *types.Dict:
		entries = *dict
	case *types.OrderedDict:
		for element := dict.List.Front(); element != nil; element = element.Next() {
			entry := element.Value.(*types.OrderedDictEntry)
			entries = append(entries, types.DictEntry{Key: entry.Key, Value: entry.Value})
		}
	}
	return entries
}
