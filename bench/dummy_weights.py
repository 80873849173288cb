"""Write a checkpoint of seeded random weights, which both sides can then load."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors_files

BFLOAT16_ONE = 0x3F80


def write(
    shape: Path, folder: Path, list_tensors: Callable[[dict[str, Any]], dict[str, list[int]]]
) -> None:
    """Make folder a model with the config.json of shape, unless it is one already."""
    if (folder / "config.json").exists():
        return
    shapes = list_tensors(json.loads((shape / "config.json").read_text()))
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    tensors = {name: ("BF16", values(name, size, random)) for name, size in shapes.items()}
    safetensors_files.write(folder / "model.safetensors", tensors)
    shutil.copy(shape / "config.json", folder)


def tensor_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    """List the tensors of Qwen2."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": [width],
        "self_attn.o_proj.weight": [width, width],
        "post_attention_layernorm.weight": [width],
        "mlp.gate_proj.weight": [inner, width],
        "mlp.up_proj.weight": [inner, width],
        "mlp.down_proj.weight": [width, inner],
    }
    for name, outputs in {"q": width, "k": keys, "v": keys}.items():
        layer[f"self_attn.{name}_proj.weight"] = [outputs, width]
        layer[f"self_attn.{name}_proj.bias"] = [outputs]
    return {
        "model.embed_tokens.weight": [config["vocab_size"], width],
        "model.norm.weight": [width],
    } | {
        f"model.layers.{i}.{name}": size
        for i in range(config["num_hidden_layers"])
        for name, size in layer.items()
    }


def values(name: str, size: list[int], random: Any) -> Any:
    """Ones for a norm; else a random sign and mantissa near 1/sqrt(inputs), as bfloat16 bits."""
    if name.endswith("norm.weight"):
        return np.full(size, BFLOAT16_ONE, "<u2")
    if name.endswith("correction_bias"):  # so that all experts are equally popular
        return np.zeros(size, "<u2")
    exponent = BFLOAT16_ONE - ((size[-1].bit_length() + 1) // 2 << 7)
    return random.integers(1 << 16, size=size, dtype="<u2") & 0x807F | exponent
