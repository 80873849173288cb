package membudget

import (
	"errors"
	"io"

	"github.com/baton-serving/baton/internal/request"
)

// ErrTooLong says that a body is over its limit.
var ErrTooLong = errors.New("the body is over its limit")

// ReadAll reads a body of up to limit bytes into memory that it claims. declared is
// its length, or -1. That costs the sender nothing, so room is taken in steps, as
// the bytes come. Its errors are ErrTooLong, those of Grow, and the reader's.
func (c *Claim) ReadAll(body io.Reader, declared int64, limit int) ([]byte, error) {
	const firstBytes = 8 << 10
	if declared > int64(limit) {
		return nil, ErrTooLong
	}
	growth := 2
	if declared >= 0 {
		// Long steps copy less, and here the last one cannot overshoot.
		limit, growth = int(declared), 8
	}
	var data []byte
	for {
		if len(data) == cap(data) {
			// One byte to spare shows where the body ends.
			size := max(firstBytes, growth*len(data))
			if size >= limit {
				size = limit + 1
			}
			if err := c.Grow(size - len(data)); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := body.Read(data[len(data):cap(data)])
		switch data = data[:len(data)+n]; {
		case len(data) > limit:
			return nil, ErrTooLong
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}

// ReadRequest is ReadAll for the first thing that a request claims. If there is no room,
// it takes the rest of the body all the same: many clients read no answer before that.
func (c *Claim) ReadRequest(body io.Reader, declared int64, limit int) ([]byte, error) {
	data, err := c.ReadAll(body, declared, limit)
	if IsRefusal(err) {
		c.Release()
		_, _ = io.CopyN(io.Discard, body, int64(limit))
	}
	return data, err
}

// IsRefusal reports whether an error of reading is one of Grow.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*request.Error](err)
	return refused
}
