package conformance_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/baton-serving/baton/kvconnector"
	"github.com/baton-serving/baton/kvconnector/conformance"
	"github.com/baton-serving/baton/kvconnector/zmq"
)

const faultVariable = "BATON_CONFORMANCE_FAULT"

// faulty is the ZMQ connector with one rule of the contract broken.
type faulty struct {
	kvconnector.Connector
	fault string
}

func (f faulty) Export(id kvconnector.TransferID, prompt kvconnector.Prompt) (kvconnector.Export, error) {
	if f.fault == "ignores the prompt" {
		prompt.Digest = [32]byte{}
	}
	export, err := f.Connector.Export(id, prompt)
	return faultyExport{export, f.fault, prompt.Tokens}, err
}

func (f faulty) Import(id kvconnector.TransferID, prompt kvconnector.Prompt, address string) (kvconnector.Import, error) {
	if f.fault == "ignores the prompt" {
		prompt.Digest = [32]byte{}
	}
	claim, err := f.Connector.Import(id, prompt, address)
	return faultyImport{claim, f.fault}, err
}

type faultyExport struct {
	kvconnector.Export
	fault  string
	tokens int
}

func (e faultyExport) Computed(layer, tokens int) {
	if e.fault == "reads ahead" {
		tokens = e.tokens
	}
	e.Export.Computed(layer, tokens)
}

type faultyImport struct {
	kvconnector.Import
	fault string
}

func (i faultyImport) Want(first int, sink kvconnector.Sink) {
	if i.fault == "sends every block" {
		first = 0
	}
	i.Import.Want(first, sink)
}

// The suite fails its test, so each faulty connector gets a process of its own.
func TestTheSuiteFindsPlantedFaults(t *testing.T) {
	if fault := os.Getenv(faultVariable); fault != "" {
		conformance.Test(t, func(cfg kvconnector.Config) (kvconnector.Connector, error) {
			if fault == "takes any key" && cfg.ClusterKey != "" {
				cfg.ClusterKey = clusterKey
			}
			end, err := zmq.Open(cfg)
			return faulty{end, fault}, err
		})
		return
	}
	t.Parallel()
	self, _ := os.Executable()
	for fault, finding := range map[string]string{
		"ignores the prompt": "want [rejected]", "reads ahead": "before they were computed", "sends every block": "differs from blocks 2",
		"takes any key": "KV was offered",
	} {
		child := exec.CommandContext(t.Context(), self, "-test.run", "^"+t.Name()+"$")
		child.Env = append(os.Environ(), faultVariable+"="+fault)
		if output, err := child.CombinedOutput(); err == nil || !strings.Contains(string(output), finding) {
			t.Errorf("a connector that %s gave %v:\n%s", fault, err, output)
		}
	}
}
