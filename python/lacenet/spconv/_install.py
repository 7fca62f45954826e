"""Makes `import spconv` give the stand-in."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys

_MODULES = ("constants", "conv", "core", "functional", "modules", "pool", "tables", "utils")


def install() -> None:
    """From now on, in this process, `spconv` and `cumm.tensorview` are lacenet's."""
    package = sys.modules["lacenet.spconv"]
    if sys.modules.get("spconv", package) is not package:
        raise ImportError("the real spconv is already imported: call install() before that")
    vars(package)["pytorch"] = package
    for alias in ("spconv", "spconv.pytorch"):
        sys.modules[alias] = package
        sys.modules.update({f"{alias}.{name}": getattr(package, name) for name in _MODULES})
    # If the real one is in use it may stay: the voxelisers take its tensors too.
    if "cumm" not in sys.modules:
        spec = importlib.machinery.ModuleSpec("cumm", None, is_package=True)
        cumm = sys.modules["cumm"] = importlib.util.module_from_spec(spec)
        tensorview = importlib.import_module("lacenet.spconv.tensorview")
        vars(cumm)["tensorview"] = sys.modules["cumm.tensorview"] = tensorview
