"""The tensors of a dense Qwen3.5, as transformers saves them and as llama.cpp reads them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf_weights
import numpy as np
import safetensors_files

# llama.cpp's name for each part of a layer that it takes by itself.
GGUF_NAMES = {
    "input_layernorm.weight": "attn_norm.weight",
    "post_attention_layernorm.weight": "post_attention_norm.weight",
    "mlp.gate_proj.weight": "ffn_gate.weight",
    "mlp.up_proj.weight": "ffn_up.weight",
    "mlp.down_proj.weight": "ffn_down.weight",
    "self_attn.o_proj.weight": "attn_output.weight",
    "self_attn.q_norm.weight": "attn_q_norm.weight",
    "self_attn.k_norm.weight": "attn_k_norm.weight",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "linear_attn.norm.weight": "ssm_norm.weight",
    "linear_attn.out_proj.weight": "ssm_out.weight",
}
# Projections of one input, which it can take as one product, as Baton does.
STACKED = {
    "attn_qkv.weight": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attn_qkv_gate.weight": ["linear_attn.in_proj_qkv", "linear_attn.in_proj_z"],
    "ssm_beta_alpha.weight": ["linear_attn.in_proj_b", "linear_attn.in_proj_a"],
}


def tensor_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    width, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    attention = {
        "self_attn.q_proj.weight": [2 * queries, width],  # with their gates
        "self_attn.k_proj.weight": [keys, width],
        "self_attn.v_proj.weight": [keys, width],
        "self_attn.o_proj.weight": [width, queries],
        "self_attn.q_norm.weight": [head],
        "self_attn.k_norm.weight": [head],
    }
    heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * size
    recurrent = {
        "linear_attn.in_proj_qkv.weight": [channels, width],
        "linear_attn.in_proj_z.weight": [heads * size, width],
        "linear_attn.in_proj_b.weight": [heads, width],
        "linear_attn.in_proj_a.weight": [heads, width],
        "linear_attn.conv1d.weight": [channels, 1, config["linear_conv_kernel_dim"]],
        "linear_attn.A_log": [heads],
        "linear_attn.dt_bias": [heads],
        "linear_attn.norm.weight": [size],
        "linear_attn.out_proj.weight": [width, heads * size],
    }
    shapes = {
        "model.embed_tokens.weight": [config["vocab_size"], width],
        "model.norm.weight": [width],
    }
    for i in range(config["num_hidden_layers"]):
        layer = (recurrent if (i + 1) % config["full_attention_interval"] else attention) | {
            "input_layernorm.weight": [width],
            "post_attention_layernorm.weight": [width],
            "mlp.gate_proj.weight": [inner, width],
            "mlp.up_proj.weight": [inner, width],
            "mlp.down_proj.weight": [width, inner],
        }
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return shapes


def convert(folder: Path, dtype: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads, rope = config["linear_num_value_heads"], config["rope_parameters"]
    if heads != config["linear_num_key_heads"] or not config["tie_word_embeddings"]:
        # llama.cpp orders the value heads of a key head differently.
        raise SystemExit(f"{folder}: Qwen3.5 needs a tied head and a key head for each value head")
    writer = gguf_weights.new_writer(path, "qwen35", config)
    gguf_weights.no_tokenizer(writer, folder)
    gguf_weights.add_heads(writer, config, rope["partial_rotary_factor"])
    writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
    writer.add_full_attention_interval(config["full_attention_interval"])
    writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
    writer.add_ssm_state_size(config["linear_key_head_dim"])
    writer.add_ssm_group_count(heads)
    writer.add_ssm_time_step_rank(heads)
    writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])
    gguf_weights.finish(writer, tensors(folder, config["num_hidden_layers"]), dtype)


def tensors(folder: Path, layers: int) -> Iterator[tuple[str, Any]]:
    saved = dict(safetensors_files.read(folder))
    for name, values in saved.items():
        if name.endswith("norm.weight") and "linear_attn" not in name:
            values += 1  # these are saved as their distance from 1
    yield "token_embd.weight", saved["model.embed_tokens.weight"]
    yield "output_norm.weight", saved["model.norm.weight"]
    for i in range(layers):
        at = f"model.layers.{i}."
        own = {new: saved[at + old] for old, new in GGUF_NAMES.items() if at + old in saved}
        for name, parts in STACKED.items():
            if f"{at}{parts[0]}.weight" in saved:
                own[name] = np.concatenate([saved[f"{at}{part}.weight"] for part in parts])
        if at + "linear_attn.A_log" in saved:
            own["ssm_a"] = -np.exp(saved[at + "linear_attn.A_log"])
            own["ssm_conv1d.weight"] = saved[at + "linear_attn.conv1d.weight"][:, 0]
        yield from ((f"blk.{i}.{name}", values) for name, values in own.items())
