#!/usr/bin/env python3
"""check-includes.py [ROOT]: fails if a folder includes one that comes after it, if modules (x.c
with x.h) include each other, or if a program reaches past the public headers."""

import re
import sys
from pathlib import Path

# Each may include those before it. See docs/architecture.md.
FOLDERS = """base backend geometry layers net train data runtime formats inference datasets report
    commands api"""
RANK = {folder: rank for rank, folder in enumerate(FOLDERS.split())}
SUFFIXES = {".c", ".h", ".cu", ".cuh", ".cpp"}


def includes(root: Path) -> list[tuple[Path, Path]]:
    """Pairs of a file and a file of the project that it includes, both relative to the root."""
    pairs = []
    for top in ("src", "cli", "examples", "include"):
        for file in sorted(path for path in (root / top).rglob("*") if path.suffix in SUFFIXES):
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M):
                places = (folder / name for folder in (file.parent, root / "src", root / "include"))
                if header := next(filter(Path.is_file, places), None):
                    pairs.append((file.relative_to(root), header.resolve().relative_to(root)))
    return pairs


def out_of_order(file: Path, header: Path) -> str:
    if header.parts[0] != "src":
        return ""
    if file.parts[0] != "src":
        return f"{file} includes {header}, which is not public"
    if unknown := {file.parts[1], header.parts[1]} - set(RANK):
        return f"src/{min(unknown)} has no place in the order of the folders"
    if RANK[header.parts[1]] > RANK[file.parts[1]]:
        return f"{file} includes {header}, of a later folder"
    return ""


def cycles(pairs: list[tuple[Path, Path]]) -> set[str]:
    """The shortest cycle through each module that is on one."""
    needs: dict[Path, list[Path]] = {}
    for file, header in pairs:
        if file.with_suffix("") != header.with_suffix(""):
            needs.setdefault(file.with_suffix(""), []).append(header.with_suffix(""))
    found: dict[frozenset[Path], str] = {}
    for start in needs:
        paths, seen = [[start]], set[Path]()
        for path in paths:
            fresh = sorted(set(needs.get(path[-1], ())) - seen)
            if start in fresh:
                found.setdefault(frozenset(path), " -> ".join(map(str, [*path, start])))
                break
            seen.update(fresh)
            paths += [[*path, module] for module in fresh]
    return {f"modules include each other: {cycle}" for cycle in found.values()}


def main() -> None:
    pairs = includes(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1]).resolve())
    faults = {out_of_order(*pair) for pair in pairs} - {""} | cycles(pairs)
    sys.exit("\n".join(sorted(faults)) or 0)


if __name__ == "__main__":
    main()
