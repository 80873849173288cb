package main

import (
	"fmt"
	"math"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/plan/costmodel"
)

// planReuseFlags say where simulated workers get KV that their pools lack.
type planReuseFlags struct{ costmodel.Reuse }

func (f *planReuseFlags) register(flags *pflag.FlagSet) {
	assumed := costmodel.DefaultReuse
	flags.Float64Var(&f.Host.GiB, "kv-offloading-size", 0, "GiB of host memory in which each worker keeps KV")
	flags.Float64Var(&f.Disk.GiB, "kv-offloading-dir-size", 0, "GiB of KV in one folder that all workers share")
	flags.Float64Var(&f.Host.ReadGBps, "host-read-speed", assumed.Host.ReadGBps, "GB a second at which a worker loads KV from host memory")
	flags.Float64Var(&f.Disk.ReadGBps, "disk-read-speed", assumed.Disk.ReadGBps, "GB a second at which all workers together load KV from that folder")
	flags.BoolVar(&f.NoFetch, "no-kv-fetch", false, "workers fetch no KV from each other")
}

func (f *planReuseFlags) validate() error {
	for _, number := range []struct {
		flag         string
		value, least float64
	}{
		{"kv-offloading-size", f.Host.GiB, 0}, {"kv-offloading-dir-size", f.Disk.GiB, 0},
		{"host-read-speed", f.Host.ReadGBps, 0.001}, {"disk-read-speed", f.Disk.ReadGBps, 0.001},
	} {
		if !(number.value >= number.least) || math.IsInf(number.value, 1) {
			return fmt.Errorf("--%s must be a number of at least %v, got %v", number.flag, number.least, number.value)
		}
	}
	return nil
}

// workerArgs give real workers the same.
func (f *planReuseFlags) workerArgs() (args []string) {
	if f.Host.GiB > 0 {
		args = append(args, fmt.Sprint("--kv-offloading-size=", f.Host.GiB))
	}
	if f.Disk.GiB > 0 {
		args = append(args, "--kv-offloading-dir=FOLDER", fmt.Sprint("--kv-offloading-dir-size=", f.Disk.GiB))
	}
	if f.NoFetch {
		args = append(args, "--no-kv-fetch")
	}
	return args
}
