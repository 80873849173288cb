format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: d02d39f
command: make bench-grammars
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Grammar}, {label: Throughput, unit: tokens/s}, {label: Against none, unit: ratio}, {label: Worst round, unit: ratio}, {label: Best round, unit: ratio}]
      rows:
        - [None, "1000", "1.000", "1.000", "1.000"]
        - [Free text, "1031", "1.024", "0.929", "1.084"]
        - [One schema, "996", "1.000", "0.950", "1.086"]
        - [A new schema for each request, "964", "0.954", "0.915", "1.020"]
