// Package quantize rounds weights to the formats that are made at load, [device.Int8] and
// [device.BlockInt4]. It needs no calibration data, and gives the same codes on every processor,
// so that all devices hold the same weights. Its functions may be called concurrently.
package quantize

/*
// -std=c11 keeps GCC from fusing a*b+c.
#cgo CFLAGS: -O3 -std=c11
#include "rounding.h"
*/
import "C"

import (
	"unsafe"

	"github.com/baton-serving/baton/internal/device"
)

// Rounded is rows of weights in a format that is made at load. The codes of int8 are in two's
// complement, from -127 to 127. A weight that is not finite makes the scales of its block so.
type Rounded struct {
	device.QuantizedRows
	// PackedScales is [rows][blocks], and holds the Scales of [device.BlockInt4] exactly. The highest
	// 12 bits are the block's unit, as a float32 without its sign. Below them, from the lowest
	// bits up, is each group's multiple of that unit: 5 bits in two's complement, from -15 to 15.
	PackedScales []uint32
}

// Rows rounds whole rows of little-endian values, which [device.MatrixShape.CountRows] has accepted.
func Rows(shape device.MatrixShape, data []byte, from device.DType) Rounded {
	savedBytes, codeBytes, groups := shape.Columns*from.Size(), shape.Code.Bytes(shape.Columns), shape.Groups()
	rows, blocks := len(data)/savedBytes, (shape.Columns+C.BLOCK-1)/C.BLOCK
	// A row's last block is filled with zeros. Their codes and scales fall on the next row's, or on this spare room.
	const spare = C.BLOCK
	weights, codes, scales := make([]float32, blocks*C.BLOCK), make([]byte, rows*codeBytes+spare), make([]float32, rows*groups+spare)
	var packed []uint32
	if shape.Code == device.BlockInt4Code {
		packed = make([]uint32, rows*blocks)
	}
	wide := (*C.float)(&weights[0])
	for row := range rows {
		C.baton_widen_weights(wide, (*C.char)(unsafe.Pointer(&data[row*savedBytes])), uint32(from), C.int(shape.Columns))
		rowCodes, rowScales := unsafe.Pointer(&codes[row*codeBytes]), (*C.float)(&scales[row*groups])
		if shape.Code == device.BlockInt4Code {
			C.baton_round_to_int4((*C.uint8_t)(rowCodes), rowScales, (*C.uint32_t)(&packed[row*blocks]), wide, C.int(blocks))
		} else {
			C.baton_round_to_int8((*C.int8_t)(rowCodes), rowScales, wide, C.int(blocks))
		}
	}
	return Rounded{device.QuantizedRows{Codes: codes[:rows*codeBytes], Scales: scales[:rows*groups], Factor: 1}, packed}
}
