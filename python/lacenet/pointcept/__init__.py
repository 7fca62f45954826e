"""Makes model files of Pointcept's backbones. See docs/point-transformers.md."""

from lacenet.pointcept._export import export

__all__ = ["export"]
