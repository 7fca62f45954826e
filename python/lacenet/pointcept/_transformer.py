"""Point Transformer V3 (Wu et al., 2024): a U-Net of attention within patches."""

from __future__ import annotations

from functools import partial
from typing import Any

from lacenet.pointcept._writer import Writer

_POOLS = {"max": "max_pool", "mean": "avg_pool", "sum": "sum_pool"}


def _attention(writer: Writer, module: Any, x: str, orders: list[str]) -> str:
    if module.enable_rpe:
        raise writer.refuse(module, "attention with enable_rpe")
    keys = {
        "heads": module.num_heads,
        "patch": module.patch_size if module.enable_flash else module.patch_size_max,
        "order": orders[module.order_index],
        "scale": module.scale,
    }
    x = writer.add(module, "attention", [writer.apply(module.qkv, x)], **keys)
    return writer.apply(module.proj, x)


def _mlp(writer: Writer, module: Any, x: str) -> str:
    for layer in (module.fc1, module.act, module.fc2):
        x = writer.apply(layer, x)
    return x


def _block(writer: Writer, block: Any, x: str, convolved: str, orders: list[str]) -> str:
    conv, linear, norm = block.cpe.children()
    position = writer.apply(norm, writer.conv(conv, convolved, then=linear))
    x = writer.add(block, "add", [x, position])
    for norm, branch in (
        (block.norm1, partial(_attention, writer, block.attn, orders=orders)),
        (block.norm2, partial(_mlp, writer, block.mlp[0])),
    ):
        if block.pre_norm:
            x = writer.add(block, "add", [x, branch(writer.apply(norm, x))])
        else:
            x = writer.apply(norm, writer.add(block, "add", [x, branch(x)]))
    return x


def _pool(writer: Writer, module: Any, x: str) -> str:
    if module.reduce not in _POOLS:
        raise writer.refuse(module, f"pooling by {module.reduce}")
    x = writer.add(
        module, _POOLS[module.reduce], [writer.apply(module.proj, x)], kernel=module.stride
    )
    return writer.apply(module.act, writer.apply(module.norm, x))


def write(writer: Writer, model: Any) -> str:
    if getattr(model, "enc_mode", False) or getattr(model, "cls_mode", False):
        raise writer.refuse(model, "an encoder without its decoder")
    skips = []
    x = convolved = writer.apply(model.embedding.stem, "input")
    for stage in (*model.enc.children(), *model.dec.children()):
        for module in stage.children():
            kind = type(module).__name__
            if kind == "Block":
                x = convolved = _block(writer, module, x, convolved, model.order)
            elif kind == "SerializedPooling":
                skips.append(x)
                x = convolved = _pool(writer, module, x)
            elif kind == "SerializedUnpooling":
                # The next convolution reads the skip alone, and checkpoints were trained so.
                convolved = writer.apply(module.proj_skip, skips.pop())
                spread = writer.add(module, "gather", [writer.apply(module.proj, x)], to=convolved)
                x = writer.add(module, "add", [convolved, spread])
            else:
                raise writer.refuse(module, kind)
    return x
