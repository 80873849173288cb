"""Write the reference values that internal/model is tested against.

    python scripts/reference.py tiny   # small random checkpoints and their logits
    python scripts/reference.py real   # greedy tokens of real models, from the hub

Both use transformers in float32, and need scripts/requirements.txt. Names after either
word limit it to those checkpoints.
"""

import argparse
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from reference_models import TINY, VOCAB, Tiny
from safetensors.torch import load_file, save_file

TESTDATA = Path(__file__).resolve().parent.parent / "internal" / "model" / "testdata"

TOKENS = 45

# Each takes every n-th prompt, of which the last is the longest.
REAL = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": 1,
    "distilbert/distilgpt2": 1,
    "ibm-granite/granite-3.1-1b-a400m-instruct": 1,
    "HuggingFaceTB/SmolLM3-3B": 4,
}
GREEDY_TOKENS = 32
PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):\n    ",
    "1, 1, 2, 3, 5, 8, 13,",
    "Dear Ms. Okafor,\n\nThank you for your letter of",
    "Q: Why is the sky blue?\nA:",
    "The three laws of motion are",
    "SELECT name, COUNT(*) FROM",
    "Il était une fois un petit",
    "東京は日本の",
    "To bake a loaf of bread, first",
    "A",
    '{"name": "Ada", "languages": [',
    "In 1969, the first people landed on",
    "The difference between a cat and a dog",
    "<|im_start|>user\nName a fruit.<|im_end|>\n<|im_start|>assistant\n",
    "She opened the door 🚪 and saw",
    "#include <stdio.h>\n\nint main(void) {",
    "Breaking news: scientists have discovered",
    "A relay team has four runners, and each hands the baton to the next. " * 12
    + "The hardest part of the race is",
]


def randomize(model: torch.nn.Module, dtype: torch.dtype) -> None:
    """Give every parameter, biases and norms too, a visible effect on the logits."""
    saved = model.state_dict()
    buffers = [(name, buffer) for name, buffer in model.named_buffers() if name in saved]
    for name, parameter in [*model.named_parameters(), *buffers]:
        values = torch.randn_like(parameter)
        if parameter.dim() >= 2 and not name.endswith("bias"):
            values *= 1.5 / parameter.shape[-1] ** 0.5
        elif name.endswith("A_log"):
            values -= 4  # so that a recurrent state lasts for dozens of tokens
        else:
            values = values * 0.2 + parameter.mean().round()  # which is 0 or 1 at first
        parameter.copy_(values.to(dtype))


def random_weights(tiny: Tiny, folder: Path) -> dict[str, torch.Tensor]:
    """Returns weights for the config in folder, under the names that released checkpoints have."""
    config = transformers.AutoConfig.from_pretrained(folder)
    model = model_class(config)._from_config(config, dtype=torch.float32)
    randomize(model, tiny.dtype)
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved, save_original_format=not tiny.stacked)
        weights = load_file(Path(saved) / "model.safetensors")
    # transformers gives Kimi's text layers the name of its vision layers.
    weights = {name.replace(".model.blocks.", ".model.layers."): w for name, w in weights.items()}
    return {
        name.removeprefix(tiny.strip_prefix): weight for name, weight in sorted(weights.items())
    }


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_tiny(tiny: Tiny, unquantized: Path) -> None:
    folder, config = TESTDATA / tiny.name, tiny.base | tiny.keys
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config)
    if tiny.modelopt:
        write_json(folder / "hf_quant_config.json", tiny.modelopt)
    config.pop("quantization_config", None)
    write_json(unquantized / "config.json", config)

    torch.manual_seed(0)
    weights = random_weights(tiny, unquantized)
    for name in filter(re.compile(tiny.transpose).search, weights):
        weights[name] = weights[name].transpose(1, 2).contiguous()
    saved = {name: torch.tensor(value) for name, value in tiny.extra.items()}
    for name, weight in weights.items():
        tensors = {"": weight.to(tiny.dtype)}
        for pattern, quantize in tiny.quantize.items():
            if re.search(pattern, name):
                tensors, weights[name] = quantize(weight)
        saved |= {name + suffix: tensor.contiguous() for suffix, tensor in tensors.items()}
    if tiny.pickled:
        torch.save(saved, folder / "pytorch_model.bin")
    else:
        save_file(saved, folder / "model.safetensors", metadata={"format": "pt"})
    save_file(weights, unquantized / "model.safetensors", metadata={"format": "pt"})

    # The logits come from files, read as any user of transformers reads them.
    tokens = torch.randint(3, VOCAB, (1, TOKENS))
    logits = load(str(unquantized if tiny.quantize else folder))(tokens).logits[0]
    (folder / "tokens.json").write_text(json.dumps(tokens[0].tolist()) + "\n")
    (folder / "logits.f32").write_bytes(logits.numpy().astype("<f4").tobytes())


def write_real(name: str) -> None:
    model, tokenizer = load(name), transformers.AutoTokenizer.from_pretrained(name)
    lines = []
    for prompt in PROMPTS[REAL[name] - 1 :: REAL[name]]:
        prompt_tokens = tokenizer(prompt).input_ids
        tokens, cache, greedy = prompt_tokens, None, []
        for _ in range(GREEDY_TOKENS):
            output = model(torch.tensor([tokens]), past_key_values=cache, use_cache=True)
            tokens, cache = [int(output.logits[0, -1].argmax())], output.past_key_values
            greedy += tokens
        case = {"prompt": prompt, "prompt_tokens": prompt_tokens, "greedy": greedy}
        lines.append(json.dumps(case, ensure_ascii=False))
    path = TESTDATA / "greedy" / f"{name.split('/')[-1]}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def model_class(config: Any) -> Any:
    # Kimi's checkpoints name the class as their own code does.
    return getattr(transformers, config.architectures[0].replace("KimiK25", "Kimi_K25"))


def load(name_or_folder: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(name_or_folder)
    model, report = model_class(config).from_pretrained(
        name_or_folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"{name_or_folder} lacks {report['missing_keys']}")
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("which", choices=["tiny", "real"])
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    if args.which == "tiny":
        for tiny in TINY:
            if tiny.name in (args.names or [tiny.name]):
                with tempfile.TemporaryDirectory() as unquantized:
                    write_tiny(tiny, Path(unquantized))
    else:
        for name in args.names or REAL:
            write_real(name)


if __name__ == "__main__":
    main()
