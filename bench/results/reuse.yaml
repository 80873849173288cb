format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: cc4656f
command: make bench-reuse FLAGS="--llama-dtype bf16 --llama-flags=--flash-attn,off,--threads,2"
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - title: Later turns
      columns: [{label: System}, {label: Median TTFT, unit: ms}, {label: The release's against it, unit: ratio}, {label: TTFT p90, unit: ms}, {label: Output, unit: tokens/s}, {label: Against the release, unit: ratio}, {label: Mean prompt, unit: tokens}, {label: Computed of it, unit: tokens}]
      rows:
        - [The last release, "7477", "1.0", "8396", "7.7", "1.0", "2228", "2212"]
        - [Baton with a host tier, "223", "33.5", "290", "79.6", "10.4", "2228", "52"]
        - [llama.cpp's server, "348", "21.5", "435", "56.4", "7.4", "2228", "44"]
    - title: All turns
      columns: [{label: System}, {label: Median TTFT, unit: ms}, {label: The release's against it, unit: ratio}, {label: TTFT p90, unit: ms}, {label: Output, unit: tokens/s}, {label: Against the release, unit: ratio}, {label: Mean prompt, unit: tokens}, {label: Computed of it, unit: tokens}]
      rows:
        - [The last release, "7419", "1.0", "8377", "7.8", "1.0", "2190", "2174"]
        - [Baton with a host tier, "245", "30.2", "7171", "24.5", "3.2", "2190", "554"]
        - [llama.cpp's server, "367", "20.2", "7541", "21.6", "2.8", "2190", "546"]
    - title: First turns, with nothing to reuse
      columns: [{label: System}, {label: Median TTFT, unit: ms}, {label: Output, unit: tokens/s}, {label: Against the release, unit: ratio}, {label: In its worst batch, unit: ratio}, {label: In its best batch, unit: ratio}, {label: CPU time, unit: s}, {label: CPU time against the release, unit: ratio}]
      rows:
        - [The last release, "5662", "8.01", "1.000", "1.000", "1.000", "61.2", "1.000"]
        - [Baton with a host tier, "5705", "7.96", "0.993", "0.955", "1.085", "62.0", "1.014"]
        - [Baton with no tier, "5740", "8.08", "1.008", "0.936", "1.163", "61.0", "0.997"]
        - [llama.cpp's server, "7433", "7.59", "0.947", "0.829", "1.016", "111.9", "1.829"]
