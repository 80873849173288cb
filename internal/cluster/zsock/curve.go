package zsock

import (
	"crypto/ecdh"
	"crypto/subtle"
	"errors"

	"github.com/pebbe/zmq4"

	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	// curveOverheadBytes is above what CURVE adds to a frame. ZMQ's limit counts it.
	curveOverheadBytes = 64
	// zapEndpoint is where libzmq asks whether to admit a client (ZMQ RFC 27).
	zapEndpoint = "inproc://zeromq.zap.01"
	// A ZAP request is version, id, domain, address, identity, mechanism and the client's key.
	zapRequestParts = 7
)

// secure makes a socket speak CURVE, with key pairs derived from the cluster key.
func secure(ctx *zmq4.Context, socket *zmq4.Socket, kind zmq4.Type, key trust.Key) error {
	if key.IsZero() {
		return nil
	}
	if !zmq4.HasCurve() {
		return errors.New("a cluster key needs a libzmq that was built with CURVE")
	}
	server, serverErr := ecdh.X25519().NewPrivateKey(key.Derive(trust.CurveServer))
	client, clientErr := ecdh.X25519().NewPrivateKey(key.Derive(trust.CurveClient))
	if err := errors.Join(serverErr, clientErr); err != nil {
		return err
	}
	z85 := func(key []byte) string { return zmq4.Z85encode(string(key)) }
	if kind == zmq4.DEALER {
		return errors.Join(
			socket.SetCurveServerkey(z85(server.PublicKey().Bytes())),
			socket.SetCurvePublickey(z85(client.PublicKey().Bytes())),
			socket.SetCurveSecretkey(z85(client.Bytes())),
		)
	}
	return errors.Join(
		admitOnly(ctx, client.PublicKey().Bytes()),
		socket.SetZapDomain("baton"),
		socket.SetCurveServer(1),
		socket.SetCurveSecretkey(z85(server.Bytes())),
	)
}

// admitOnly answers ZAP requests until ctx is terminated. With nobody to ask,
// a CURVE server admits any client that knows its public key.
func admitOnly(ctx *zmq4.Context, client []byte) error {
	handler, err := ctx.NewSocket(zmq4.REP)
	if err != nil {
		return err
	}
	if err := errors.Join(handler.SetLinger(0), handler.Bind(zapEndpoint)); err != nil {
		return errors.Join(err, handler.Close())
	}
	go func() {
		defer handler.Close()
		for {
			request, err := handler.RecvMessageBytes(0)
			if zmq4.AsErrno(err) == zmq4.ETERM {
				return
			}
			id, status := []byte{}, "400"
			if len(request) == zapRequestParts {
				id = request[1]
				if string(request[5]) == "CURVE" && subtle.ConstantTimeCompare(request[6], client) == 1 {
					status = "200"
				}
			}
			_, _ = handler.SendMessage("1.0", id, status, "", "", "") // a client with no answer stays out
		}
	}()
	return nil
}
