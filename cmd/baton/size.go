package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/api/membudget"
)

// size is a flag for a count, written as vLLM reads it: 2k is 2,000 and 2K is
// 2,048. "auto" and -1 leave the choice to Baton, and are stored as 0.
type size[T int | int64] struct{ value *T }

var sizeUnits = map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}

func (s size[T]) Set(text string) error {
	if text == "auto" || text == "-1" {
		*s.value = 0
		return nil
	}
	digits, unit := text, 1.0
	for suffix, factor := range sizeUnits {
		if rest, ok := strings.CutSuffix(text, suffix); ok {
			digits, unit = rest, factor
		}
	}
	number, err := strconv.ParseFloat(digits, 64)
	number = math.Round(number * unit)
	if err != nil || !(number >= 1 && number <= 1<<53) {
		return errors.New("expected a count above 0 such as 4096, 4k (4,000) or 4K (4,096)")
	}
	*s.value = T(number)
	return nil
}

func (s size[T]) String() string {
	if *s.value == 0 {
		return "auto"
	}
	return strconv.FormatInt(int64(*s.value), 10)
}

func (size[T]) Type() string { return "size" }

// requestMemory is the flag --max-request-memory.
type requestMemory struct{ size[int] }

func (m requestMemory) Set(text string) error {
	if err := m.size.Set(text); err != nil {
		return err
	}
	*m.value = cmp.Or(*m.value, membudget.Default)
	if *m.value < membudget.Least {
		return fmt.Errorf("expected %dM or more, such as 256M or 2G", membudget.Least>>20)
	}
	return nil
}
