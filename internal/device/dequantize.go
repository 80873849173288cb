package device

// Values returns the weights that rows of a matrix of this shape stand for.
func (r QuantizedRows) Values(shape MatrixShape) []float32 {
	var values []float32
	if shape.Code == E4M3 {
		values = Float8.Decode(r.Codes)
	} else {
		values = make([]float32, len(r.Scales)/shape.Groups()*shape.Columns)
		for i := range values {
			values[i] = shape.Code.value(r.Codes, i)
		}
	}
	for row, groups := 0, shape.Groups(); row*shape.Columns < len(values); row++ {
		for column := range shape.Columns {
			values[row*shape.Columns+column] *= r.Scales[row*groups+column/shape.Group] * r.Factor
		}
	}
	return values
}

var e2m1Values = [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

// value is that of code i, for every code but E4M3.
func (c Code) value(codes []byte, i int) float32 {
	if c == Int8Code {
		return float32(int8(codes[i]))
	}
	nibble := codes[i/2] >> (i % 2 * 4) & 15
	if c == E2M1 {
		return e2m1Values[nibble]
	}
	return float32(nibble) - 8
}
