"""Writes a file whole or not at all, as the library does."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lacenet._c import PathLike
from lacenet._errors import FileError


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            # A private file stays private. There may be none yet.
            with contextlib.suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A link is written through. A device or pipe, which cannot be replaced, is written to."""
    try:
        special = os.path.exists(path) and not os.path.isfile(path)
        with open(path, "wb") if special else _replacing(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise FileError(f"{path}: cannot write: {error.strerror}") from error
