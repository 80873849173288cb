"""Rewrite a Hugging Face Llama, Qwen2 or Granite MoE checkpoint as GGUF, for both sides to run."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import safetensors_files


def no_tokenizer(writer: gguf.GGUFWriter, _: Path) -> None:
    writer.add_tokenizer_model("no_vocab")  # both sides are given token ids


def convert(
    folder: Path, dtype: str, path: Path, add_tokenizer: Callable[[Any, Path], None] = no_tokenizer
) -> None:
    """Write the model in folder to path, with matrices in dtype: "f16", "bf16" or "q8_0"."""
    config = json.loads((folder / "config.json").read_text())
    rope = rope_of(config)
    scaling = rope.get("rope_type", rope.get("type", "default"))
    family = config["model_type"]
    if family not in ("llama", "qwen2", "granitemoe") or scaling != "default":
        raise SystemExit(
            f"{folder}: only Llama, Qwen2 and Granite MoE with plain rope can be compared"
        )
    writer = new_writer(path, family, config)
    add_tokenizer(writer, folder)
    add_heads(writer, config)
    if family == "granitemoe":
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    finish(writer, renamed(folder, config), dtype)


def rope_of(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_scaling") or config.get("rope_parameters") or {}


def head_size_of(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def new_writer(path: Path, architecture: str, config: dict[str, Any]) -> gguf.GGUFWriter:
    """Start a file with the keys that every family has."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_rope_freq_base(rope_of(config).get("rope_theta") or config.get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    return writer


def add_heads(writer: gguf.GGUFWriter, config: dict[str, Any], turning: float = 1) -> None:
    """Describe ordinary attention, in which that share of each head is rotated."""
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(head_size_of(config))
    writer.add_value_length(head_size_of(config))
    writer.add_rope_dimension_count(int(turning * head_size_of(config)))


def finish(writer: gguf.GGUFWriter, named: Iterable[tuple[str, Any]], dtype: str) -> None:
    """Write tensors that have llama.cpp's names. It keeps routers and convolutions in float32."""
    matrix_type = gguf.GGMLQuantizationType[dtype.upper()]
    for name, values in named:
        is_matrix = values.ndim > 1 and "ffn_gate_inp" not in name and "conv1d" not in name
        stored_as = matrix_type if is_matrix else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(values, stored_as), raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def renamed(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in tensors(folder):
        if config["model_type"] != "qwen2" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates the two halves of a head, and the peer's Llama adjacent pairs.
            halves = values.reshape(-1, 2, head_size_of(config) // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        yield names.get_name(name, try_suffixes=(".weight", ".bias")) or name, values


def tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    """Yield each tensor as float32, with Granite's gates apart from their values."""
    for name, values in safetensors_files.read(folder):
        if name.endswith("input_linear.weight"):
            layer, half = name.split(".")[2], values.shape[1] // 2
            yield f"blk.{layer}.ffn_gate_exps.weight", values[:, :half].copy()
            yield f"blk.{layer}.ffn_up_exps.weight", values[:, half:].copy()
        else:
            yield name, values
