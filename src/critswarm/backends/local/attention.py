"""Attention over a prefix tree, registered with transformers under `NAME`."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from critswarm.backends.local.layout import Layout

NAME = "critswarm_tree"


def attend(queries: Tensor, kv: Tensor, layer: int, layout: Layout, scale: float | None = None) -> Tensor:
    """One layer's attention. The queries and the result are [tokens, heads, head width].

    `kv` is [tokens, 2, key heads, head width]. It goes into the layout's cache, if that has one.
    """
    each_groups_kv: Iterable[Tensor]
    if layout.cache:
        cached = layout.cache.write(layer, layout.first_node, kv[: layout.tokens])
        each_groups_kv = (cached.index_select(0, keys) for keys in layout.keys.split(layout.key_counts))
    else:  # Each gather's backward pass fills a whole table, so one is better than many.
        each_groups_kv = kv.index_select(0, layout.keys).split(layout.key_counts)
    each_groups_queries = queries.index_select(0, layout.queries).split(layout.query_counts)
    with torch.autocast(queries.device.type, enabled=False):
        outputs = [
            _attend_group(*group, scale).to(kv.dtype)
            for group in zip(each_groups_queries, each_groups_kv, layout.masks, strict=True)
        ]
    return torch.cat(outputs).index_select(0, layout.output_rows)


def _attend_for_transformers(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **options: Any
) -> tuple[Tensor, None]:
    """The same, from [1, heads, tokens, head width] to [1, tokens, heads, head width]."""
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise NotImplementedError("its attention has a soft cap or sinks")
    keys = key[0].transpose(0, 1).to(value.dtype)
    kv = torch.stack((keys, value[0].transpose(0, 1)), dim=1)
    return attend(query[0].transpose(0, 1), kv, module.layer_idx, layout, options.get("scaling"))[None], None


def _attend_group(queries: Tensor, kv: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """The output for each of a group's padded queries. Queries and keys come branch after branch."""
    branches = len(mask)
    queries = queries.to(mask.dtype).unflatten(0, (branches, -1))
    keys, values = kv.to(mask.dtype).unflatten(0, (branches, -1)).unbind(2)
    heads = queries.shape[2]
    heads_per_key = heads // keys.shape[2]
    if heads_per_key > 1 and not keys.is_cpu:  # CUDA has no fused kernel for grouped heads with a mask.
        keys = keys.repeat_interleave(heads_per_key, dim=2)
        values = values.repeat_interleave(heads_per_key, dim=2)
    output = scaled_dot_product_attention(
        queries.transpose(1, 2),
        keys.transpose(1, 2),
        values.transpose(1, 2),
        attn_mask=mask,
        scale=scale,
        enable_gqa=heads != keys.shape[2],
    )
    return output.transpose(1, 2).flatten(0, 1)


AttentionInterface.register(NAME, _attend_for_transformers)
