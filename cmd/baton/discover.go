package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/cluster/kubediscovery"
	"github.com/baton-serving/baton/proxy"
)

// discoverFlags name an outside list of workers for the proxy to follow.
type discoverFlags struct {
	kind       string
	kubernetes kubediscovery.Config
}

func (f *discoverFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.kind, "discover", "", "kubernetes, to find workers by watching pods")
	flags.StringVar(&f.kubernetes.Selector, "discover-selector", "", "labels of the workers' pods (default "+kubediscovery.DefaultSelector+")")
	flags.StringVar(&f.kubernetes.Namespace, "discover-namespace", "", "namespace of the workers' pods (default this pod's, or the kubeconfig's)")
	flags.StringVar(&f.kubernetes.Kubeconfig, "kubeconfig", "", "for --discover outside a pod (default $KUBECONFIG or ~/.kube/config)")
}

// apply gives a proxy the discovery that is asked for, if any.
func (f *discoverFlags) apply(to *proxy.Config, log *slog.Logger) error {
	switch cfg := f.kubernetes; f.kind {
	case "":
		if cfg != (kubediscovery.Config{}) {
			return errors.New("--discover-selector, --discover-namespace and --kubeconfig need --discover kubernetes")
		}
		return nil
	case "kubernetes":
		cfg.Log = log
		watcher, err := kubediscovery.New(cfg)
		if err != nil {
			return fmt.Errorf("--discover kubernetes: %w", err)
		}
		to.Discover, to.Register = watcher.Run, watcher.Register
		return nil
	}
	return fmt.Errorf("--discover must be kubernetes, got %q", f.kind)
}
