"""Write a transformers Llama as a GGUF file, for prompts that are token ids."""

from pathlib import Path
from typing import Any

import gguf

from critswarm.backends.local.fused_llama import interleave_rotary_pairs

_PLACEHOLDER_MERGES = ["a b"]
"""llama.cpp refuses a vocabulary without merges, though it is given no text to merge."""


def write_gguf(model: Any, path: Path, weights: str) -> None:
    """`weights` is the type of the matrices, such as `f16` or `q8_0`."""
    writer = gguf.GGUFWriter(path, "llama")
    _add_shape(writer, model.config)
    _add_vocabulary(writer, model.config.vocab_size)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    # A head that is tied to the embeddings is not among the parameters, and llama.cpp ties it likewise.
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().cpu()
        if ".q_proj." in name or ".k_proj." in name:
            values = interleave_rotary_pairs(values, model.config.head_dim)  # As llama.cpp has them.
        kind = gguf.GGMLQuantizationType[weights.upper() if values.ndim == 2 else "F32"]
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert gguf_name is not None
        writer.add_tensor(gguf_name, gguf.quantize(values.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, shape: Any) -> None:
    writer.add_block_count(shape.num_hidden_layers)
    writer.add_context_length(shape.max_position_embeddings)
    writer.add_embedding_length(shape.hidden_size)
    writer.add_feed_forward_length(shape.intermediate_size)
    writer.add_head_count(shape.num_attention_heads)
    writer.add_head_count_kv(shape.num_key_value_heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_rope_dimension_count(shape.head_dim)
    writer.add_rope_freq_base(shape.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(shape.rms_norm_eps)


def _add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """Each token is spelled as its id. After half a character, the server could draw past its limit."""
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([f"{token}," for token in range(size)])
    writer.add_token_merges(_PLACEHOLDER_MERGES)
