"""Makes `import MinkowskiEngine` give the stand-in."""

from __future__ import annotations

import sys

_PACKAGE = "lacenet.minkowski"
# MinkowskiEngine puts its own folder on the path, so programs import its modules both ways.
_MODULES = ("MinkowskiFunctional", "MinkowskiNonlinearity", "MinkowskiOps", "MinkowskiPooling")
# The package itself has the names of these.
_MERGED = (
    *("Broadcast", "ChannelwiseConvolution", "Common", "Convolution", "CoordinateManager"),
    *("Interpolation", "KernelGenerator", "Network", "Normalization", "Pruning", "SparseTensor"),
    *("Tensor", "TensorField", "Union"),
)


def install() -> None:
    """From now on, in this process, `MinkowskiEngine` is lacenet's."""
    package = sys.modules[_PACKAGE]
    if sys.modules.get("MinkowskiEngine", package) is not package:
        raise ImportError(
            "the real MinkowskiEngine is already imported: call install() before that"
        )
    for name, module in list(sys.modules.items()):
        if name == _PACKAGE or name.startswith(f"{_PACKAGE}."):
            sys.modules[name.replace(_PACKAGE, "MinkowskiEngine")] = module
    modules = {name: getattr(package, name) for name in _MODULES}
    modules.update({f"Minkowski{name}": package for name in _MERGED})
    for name, module in modules.items():
        sys.modules[name] = sys.modules[f"MinkowskiEngine.{name}"] = module
