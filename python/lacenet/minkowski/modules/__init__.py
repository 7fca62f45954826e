"""Blocks that networks are built from."""

from lacenet.minkowski.modules import resnet_block

__all__ = ["resnet_block"]
