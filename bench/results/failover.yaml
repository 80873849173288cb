format_version: 1
machine: {processor: AMD EPYC (Zen 5), instruction_set: AVX-512, cores: 2}
commit: d22391f
command: make bench-failover
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Interval}, {label: Median, unit: s}, {label: Worst, unit: s}]
      rows:
        - ['Recomputing the stream''s KV, with no fault', "0.40", "0.41"]
        - [A stream's pause after `kill -9` of its decode worker, "0.56", "0.59"]
        - [From SIGSTOP of a worker until the proxy drops it, "3.46", "3.47"]
        - [From a restarted proxy's listening until all workers have registered, "0.19", "0.25"]
        - [From a hang-up in prefill until all workers are free, "0.34", "0.45"]
        - [From a hang-up in decode until all workers are free, "0.02", "0.05"]
