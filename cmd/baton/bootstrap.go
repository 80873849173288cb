package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/vllm/kvconfig"
	"github.com/baton-serving/baton/internal/worker"
)

const bootstrapPortVariable = "VLLM_MOONCAKE_BOOTSTRAP_PORT"

// openMooncakeBootstrap gives a worker that was configured as Mooncake's producer
// the second port on which routers look for it.
func openMooncakeBootstrap(serve *cobra.Command, log *slog.Logger) error {
	flag := func(name string) string { return serve.Flag(name).Value.String() }
	transfer, err := kvconfig.Parse(flag("kv-transfer-config"))
	if err != nil || !transfer.Mooncake || !transfer.Role.Exports() {
		return err
	}
	httpPort, _ := strconv.Atoi(flag("port"))
	httpPort = cmp.Or(httpPort, transfer.HTTPPort)
	if !serve.Flags().Changed("port") && !serve.Flags().Changed("proxy") && transfer.Proxy == "" {
		httpPort = cmp.Or(httpPort, 8000)
	}
	if httpPort == 0 || flag("ssl-certfile") != "" {
		log.Warn("there is no Mooncake bootstrap port, which needs plain HTTP on a fixed --port; /query is served on the HTTP port")
		return nil
	}
	named := os.Getenv(bootstrapPortVariable)
	port, err := strconv.Atoi(cmp.Or(named, "8998"))
	if err != nil {
		return fmt.Errorf("%s must be a port, got %q", bootstrapPortVariable, named)
	}
	listener, address, err := httpserver.Listen(serve.Context(), bootstrapPortVariable, flag("host"), port)
	if err != nil && named == "" {
		// Several workers may share a host, and their routers may not need it.
		log.Warn("there is no Mooncake bootstrap port; /query is served on the HTTP port", "cause", err)
		return nil
	} else if err != nil {
		return err
	}
	log.Info("Mooncake's bootstrap port is open", "address", address)
	go func() {
		if err := httpserver.Serve(serve.Context(), listener, worker.BootstrapRelay(httpPort), httpserver.Exposure{}, log); err != nil {
			log.Error("Mooncake's bootstrap port has failed", "cause", err)
		}
	}()
	return nil
}
