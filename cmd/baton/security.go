package main

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

// securityFlags say whom a server trusts.
type securityFlags struct {
	clusterKeyFile  string
	insecureCluster bool
	exposure        httpserver.Exposure
}

func (f *securityFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.clusterKeyFile, "cluster-key-file", "", "file with the secret that authenticates and encrypts the cluster (or $"+trust.KeyVariable+")")
	flags.BoolVar(&f.insecureCluster, "insecure-cluster", false, "let discovery, gRPC and KV sockets leave loopback with no cluster key")
	flags.StringVar(&f.exposure.CertFile, "ssl-certfile", "", "PEM certificate chain, to serve HTTPS")
	flags.StringVar(&f.exposure.KeyFile, "ssl-keyfile", "", "PEM private key of the certificate")
	flags.StringArrayVar(&f.exposure.AllowedOrigins, "allowed-origins", nil, "origins of other sites' pages that may call the API: with commas, as a JSON list, or *")
}

// policy also checks the flags for TLS and origins, so that a mistake shows at once.
func (f *securityFlags) policy() (trust.Policy, error) {
	key, err := trust.LoadKey(f.clusterKeyFile)
	return trust.Policy{Insecure: f.insecureCluster, Key: key}, errors.Join(err, f.exposure.Check())
}
