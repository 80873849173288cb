package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/worker"
)

const bootstrapPortVariable = "VLLM_MOONCAKE_BOOTSTRAP_PORT"

// openMooncakeBootstrap opens the second port, on which routers look for a Mooncake producer.
func openMooncakeBootstrap(ctx context.Context, network worker.NetworkConfig, log *slog.Logger) error {
	if network.Port == 0 || network.Exposure.CertFile != "" {
		log.Warn("there is no Mooncake bootstrap port, which needs plain HTTP on a fixed --port; /query is served on the HTTP port")
		return nil
	}
	named := os.Getenv(bootstrapPortVariable)
	port, err := strconv.Atoi(cmp.Or(named, "8998"))
	if err != nil {
		return fmt.Errorf("%s must be a port, got %q", bootstrapPortVariable, named)
	}
	listener, address, err := httpserver.Listen(ctx, bootstrapPortVariable, network.Host, port)
	if err != nil && named == "" {
		// Several workers may share a host, and their routers may not need it.
		log.Warn("there is no Mooncake bootstrap port; /query is served on the HTTP port", "cause", err)
		return nil
	} else if err != nil {
		return err
	}
	log.Info("Mooncake's bootstrap port is open", "address", address)
	go func() {
		if err := httpserver.Serve(ctx, listener, worker.BootstrapRelay(network.Port), httpserver.Exposure{}, log); err != nil {
			log.Error("Mooncake's bootstrap port has failed", "cause", err)
		}
	}()
	return nil
}
