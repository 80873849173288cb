package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/layout"
)

// check is one workload on one layout, and what really happened.
type check struct {
	Name   string `json:"name"`
	Layout string `json:"layout"`
	// Flags are those of `baton bench` and `baton plan`.
	Flags    string            `json:"flags"`
	Outcomes []measure.Outcome `json:"outcomes"`
}

// checks take about half a minute each, and load SmolLM2-135M on two cores enough for
// requests to meet and for some to miss the targets. None has the shape of a probe.
func checks() []check {
	const varied = " --random-range-ratio 0.5"
	list := []check{
		{Name: "chat", Layout: "1P1D", Flags: "--input-len 100 --output-len 24 --request-rate 1.5 --num-prompts 48 --goodput ttft:900,tpot:30" + varied},
		{Name: "chat", Layout: "2U", Flags: "--input-len 100 --output-len 24 --request-rate 2 --num-prompts 64 --goodput ttft:900,tpot:50" + varied},
		{Name: "long prompts", Layout: "1P1D", Flags: "--input-len 300 --output-len 16 --request-rate 0.6 --burstiness 4 --num-prompts 20 --goodput ttft:1400,tpot:30" + varied},
		{Name: "long prompts", Layout: "2U:64", Flags: "--input-len 300 --output-len 24 --request-rate 0.8 --num-prompts 26 --goodput ttft:2000,tpot:60" + varied},
		{Name: "long answers", Layout: "1P1D", Flags: "--input-len 24 --output-len 90 --request-rate 1.3 --num-prompts 40 --goodput ttft:140,tpot:30" + varied},
		{Name: "long answers", Layout: "2U", Flags: "--input-len 24 --output-len 90 --request-rate 2 --num-prompts 62 --goodput ttft:300,tpot:30" + varied},
		{Name: "bursts", Layout: "1P1D", Flags: "--input-len 50 --output-len 24 --request-rate 2 --burstiness 0.4 --num-prompts 64 --goodput ttft:550,tpot:40" + varied},
		{Name: "small chunks", Layout: "2U:16", Flags: "--input-len 120 --output-len 32 --request-rate 1.4 --num-prompts 44 --goodput ttft:900,tpot:40" + varied},
		{Name: "one shared prefix", Layout: "1P1D", Flags: "--random-prefix-len 400 --input-len 40 --output-len 24 --request-rate 1.8 --num-prompts 58 --goodput ttft:500,tpot:40" + varied},
		{Name: "four prefixes", Layout: "2U:512", Flags: "--dataset-name prefix_repetition --prefix-repetition-num-prefixes 4 --input-len 40 --output-len 24 --request-rate 1.6 --num-prompts 52 --goodput ttft:500,tpot:40"},
		{Name: "three turns", Layout: "1P1D", Flags: "--turns 3 --think-time 500ms --input-len 48 --output-len 24 --request-rate 0.6 --num-prompts 17 --goodput ttft:450,tpot:30" + varied},
		{Name: "very long prompts", Layout: "2U:128", Flags: "--input-len 700 --output-len 20 --request-rate 0.35 --num-prompts 11 --goodput ttft:4000,tpot:60" + varied},
	}
	for i := range list {
		list[i].Flags += fmt.Sprint(" --seed ", i+1)
	}
	return list
}

// trial is a check, read.
type trial struct {
	layout  layout.Layout
	load    workload.Workload
	targets measure.Targets
}

// trial builds the check's requests and arrivals, the same for the real run and the simulated.
// head, if not 0, keeps only so many conversations.
func (c check) trial(head int) (t trial, err error) {
	var load workload.Flags
	flags := pflag.NewFlagSet(c.Name, pflag.ContinueOnError)
	load.Register(flags)
	flags.Var(&t.targets, "goodput", "")
	if err := flags.Parse(strings.Fields(c.Flags)); err != nil {
		return t, err
	}
	w, arrivals, err := load.Build(nil)
	if err != nil {
		return t, err
	}
	t.load = w.Paced(arrivals)
	if head > 0 {
		t.load = t.load.Head(head)
	}
	err = t.layout.UnmarshalText([]byte(c.Layout))
	return t, err
}
