package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"
)

// ErrStranger is the usual reason why a handshake between cluster sockets fails.
var ErrStranger = errors.New("both ends need the same cluster key (--cluster-key-file or " + KeyVariable + ")")

// WarningInterval is the least time between two log lines about failed
// handshakes, which a peer can cause at will.
const WarningInterval = 30 * time.Second

// ServerTLS returns the accepting side of mutual TLS between holders of the key.
func (k Key) ServerTLS() *tls.Config {
	config := k.mutualTLS(TLSServer, TLSClient)
	config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAnyClientCert, true
	return config
}

// ClientTLS returns the dialling side.
func (k Key) ClientTLS() *tls.Config {
	config := k.mutualTLS(TLSClient, TLSServer)
	config.InsecureSkipVerify = true // VerifyConnection takes the place of names and authorities
	return config
}

// mutualTLS pins the peer's public key, so neither a host's name nor its clock matters.
func (k Key) mutualTLS(own, peer Use) *tls.Config {
	identity := ed25519.NewKeyFromSeed(k.Derive(own))
	expected := ed25519.NewKeyFromSeed(k.Derive(peer)).Public().(ed25519.PublicKey)
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, identity.Public(), identity)
	if err != nil {
		panic(err) // the template is fixed, and every seed is a valid key
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: identity}},
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !expected.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer has another key")
			}
			return nil
		},
	}
}
