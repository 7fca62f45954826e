"""Raw points, for a model that makes its own sites and features of them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from lacenet import _c, _views
from lacenet._errors import ArgumentError


class Points:
    """A cloud as a file would hold it: `xyz` is [points, 3], and each attribute has a row a point.

    Columns of a larger array are read where they lie. Intensities and colours of uint8 or uint16
    are scaled as in files. `offsets` says where each of several samples begins, and then where the
    last ends. `arrays` are the network's other inputs, or a detector's columns, by name.
    """

    def __init__(
        self,
        xyz: ArrayLike,
        *,
        intensity: ArrayLike | None = None,
        color: ArrayLike | None = None,
        normal: ArrayLike | None = None,
        returns: ArrayLike | None = None,
        offsets: ArrayLike | None = None,
        arrays: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        given = dict(xyz=xyz, intensity=intensity, color=color, normal=normal, returns=returns)
        self._matrices = {
            name: _views.matrix(name, values)
            for name, values in (*(arrays or {}).items(), *given.items())
            if values is not None
        }
        self._offsets = None
        if offsets is not None:
            if np.ndim(offsets) != 1 or not np.size(offsets):
                raise ArgumentError("offsets must list where each sample begins, and then the end")
            self._offsets = _views.matrix("offsets", offsets)[:, 0].astype(np.int64, casting="safe")

    def __repr__(self) -> str:
        return f"<lacenet.Points, {len(self._matrices['xyz'])} with {', '.join(self._matrices)}>"

    def _struct(self) -> _c.Batch:
        offsets = self._offsets
        struct = _c.Batch(
            samples=1 if offsets is None else len(offsets) - 1,
            views=_views.views(self._matrices),
            view_count=len(self._matrices),
            offsets=None if offsets is None else offsets.ctypes.data,
        )
        struct.owner = self
        return struct
