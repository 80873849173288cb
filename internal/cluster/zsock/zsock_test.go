package zsock

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const patience = time.Minute

// listen returns a listening socket and a function that dials it.
func listen(t *testing.T, opts Options) (*zmq4.Socket, func(Options, func(*zmq4.Socket) error) *zmq4.Socket) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, err := zmq4.NewContext()
	check(err)
	t.Cleanup(func() { check(ctx.Term()) })
	router, port, err := Listen(ctx, "127.0.0.1:0", opts)
	check(err)
	t.Cleanup(func() { router.Close() })
	check(router.SetRcvtimeo(patience))
	return router, func(opts Options, adjust func(*zmq4.Socket) error) *zmq4.Socket {
		dealer, endpoint, err := open(ctx, zmq4.DEALER, fmt.Sprint("127.0.0.1:", port), opts)
		check(err)
		t.Cleanup(func() { dealer.Close() })
		if adjust != nil {
			check(adjust(dealer))
		}
		check(dealer.Connect(endpoint))
		return dealer
	}
}

// CURVE alone would admit this client.
func TestKnowingTheServersPublicKeyIsNotEnough(t *testing.T) {
	member, refused := Options{MaxFrameBytes: 1024, Key: trust.NewKey()}, make(chan error, 1)
	server := member
	server.OnBreach = func(cause error) {
		select {
		case refused <- cause:
		default:
		}
	}
	router, dial := listen(t, server)
	stranger := dial(member, func(dealer *zmq4.Socket) error {
		public, secret, err := zmq4.NewCurveKeypair()
		return errors.Join(err, dealer.SetCurvePublickey(public), dealer.SetCurveSecretkey(secret))
	})
	_, _ = stranger.Send("stranger", zmq4.DONTWAIT)
	select {
	case cause := <-refused:
		if !errors.Is(cause, trust.ErrStranger) {
			t.Errorf("refused with %v", cause)
		}
	case <-time.After(patience):
		t.Fatal("the stranger was not refused")
	}
	largest := make([]byte, member.MaxFrameBytes)
	_, _ = dial(member, nil).SendBytes(largest, 0)
	if parts, err := Receive(router, 0, 2); err != nil || len(parts[1]) != len(largest) {
		t.Errorf("got %q, %v", parts, err)
	}
}

func TestAMessageOfManyFramesIsCutShort(t *testing.T) {
	opts := Options{MaxFrameBytes: 16}
	router, dial := listen(t, opts)
	dealer := dial(opts, nil)
	_, _ = dealer.SendMessage(make([]string, 1000))
	_, _ = dealer.SendMessage("next")
	if parts, err := Receive(router, 0, 3); len(parts) != 3 || !errors.Is(err, ErrTooManyParts) {
		t.Errorf("got %d parts, %v", len(parts), err)
	}
	if parts, err := Receive(router, 0, 3); err != nil || string(parts[1]) != "next" {
		t.Errorf("then %q, %v", parts, err)
	}
}
