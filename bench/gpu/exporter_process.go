package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"

	"github.com/baton-serving/baton/bench/internal/jsonpipe"
)

// exporterProcess is the parent's hold on an exporter. It is safe for concurrent use.
type exporterProcess struct {
	exporterSetup
	*jsonpipe.Child
}

// startExporter returns once the exporter's pool is filled.
func startExporter(setup exporterSetup) (*exporterProcess, error) {
	self, selfErr := os.Executable()
	argument, err := json.Marshal(setup)
	if err := cmp.Or(selfErr, err); err != nil {
		return nil, err
	}
	child, err := jsonpipe.Start(exec.Command(self, exporterCommandName, string(argument)), new(exporterStatus))
	if err != nil {
		return nil, err
	}
	return &exporterProcess{setup, child}, nil
}

func (p *exporterProcess) ask(order exportOrder) (status exporterStatus, err error) {
	err = p.Ask(order, &status)
	return status, err
}
