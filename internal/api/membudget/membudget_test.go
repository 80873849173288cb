package membudget

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/baton-serving/baton/internal/request"
)

const mebibyte = 1 << 20

func expectKind(t *testing.T, err error, want request.Kind) {
	t.Helper()
	if !IsRefusal(err) || request.AsError(err).Kind != want || !strings.Contains(err.Error(), "--max-request-memory") {
		t.Errorf("got %v, want a refusal of kind %d", err, want)
	}
}

func TestLargeClaimsLeaveAQuarterToSmallOnes(t *testing.T) {
	b := New(16 * mebibyte)
	large := b.Claim()
	expectKind(t, large.Grow(12*mebibyte+1), request.KindInvalid)
	if err := large.Grow(12 * mebibyte); err != nil {
		t.Fatal(err)
	}
	expectKind(t, b.Claim().Grow(mebibyte+1), request.KindOverloaded)
	for range 4 {
		if err := b.Claim().Grow(mebibyte); err != nil {
			t.Fatal(err)
		}
	}
	expectKind(t, b.Claim().Grow(1), request.KindOverloaded)
	if large.Release(); b.Used() != 4*mebibyte {
		t.Errorf("%d bytes are in use", b.Used())
	}
}

func TestLargeWorkTakesTurnsAndBriefWorkDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(Default), make(chan int, 2)
		done, _ := b.Turn(t.Context(), 32*mebibyte)
		for _, size := range []int{briefBytes + 1, briefBytes} {
			go func() { _, _ = b.Turn(t.Context(), size); began <- size }()
		}
		if synctest.Wait(); len(began) != 1 || <-began != briefBytes {
			t.Error("only the brief work should have begun")
		}
		done()
		<-began
	})
}

func TestABodyIsReadWholeOrNotAtAll(t *testing.T) {
	const limit = 64 << 10
	for _, size := range []int{0, 1, 8 << 10, 8<<10 + 1, limit - 1, limit, limit + 1} {
		for _, declared := range []int64{-1, int64(size)} {
			b, text := New(Default), strings.Repeat("x", size)
			got, err := b.Claim().ReadAll(iotest.HalfReader(strings.NewReader(text)), declared, limit)
			if size > limit && !errors.Is(err, ErrTooLong) || size <= limit && (string(got) != text || err != nil || b.Used() != cap(got)) {
				t.Errorf("%d bytes declared as %d: read %d, claimed %d, %v", size, declared, len(got), b.Used(), err)
			}
		}
	}
}

func TestABodyOfUnknownLengthClaimsAtMostTwiceThat(t *testing.T) {
	const size = 600 << 10
	b := New(Default)
	if _, err := b.Claim().ReadAll(strings.NewReader(strings.Repeat("x", size)), -1, 32*mebibyte); err != nil || b.Used() > 2*size {
		t.Errorf("%d bytes are claimed after %v", b.Used(), err)
	}
}

func TestADeclaredLengthAloneClaimsLittle(t *testing.T) {
	b := New(Default)
	if _, err := b.Claim().ReadAll(iotest.ErrReader(io.ErrUnexpectedEOF), 32*mebibyte, 32*mebibyte); !errors.Is(err, io.ErrUnexpectedEOF) || b.Used() > briefBytes {
		t.Errorf("%d bytes are claimed after %v", b.Used(), err)
	}
}

func TestARequestWithNoRoomIsStillReadToItsEnd(t *testing.T) {
	b, body := New(16*mebibyte), strings.NewReader(strings.Repeat("x", 5*mebibyte))
	_ = b.Claim().Grow(10 * mebibyte)
	_, err := b.Claim().ReadRequest(body, body.Size(), 8*mebibyte)
	if expectKind(t, err, request.KindOverloaded); body.Len() > 0 || b.Used() != 10*mebibyte {
		t.Errorf("%d bytes are unread, and %d claimed", body.Len(), b.Used())
	}
}
