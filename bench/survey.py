"""Labels surveys made of shifted copies of one LAS tile, and gives the time and memory.

python bench/survey.py run/model.safetensors tile.las [--tiles 40 400] [--kill]
"""

import argparse
import filecmp
import math
import os
import shutil
import struct
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OFFSETS, BOX = 155, 179  # places in the header


def write_survey(tile: bytes, count: int, folder: Path) -> None:
    """Lays the copies out in a rectangle that is as nearly square as can be."""
    across = max(side for side in range(1, math.isqrt(count) + 1) if count % side == 0)
    x, y = struct.unpack_from("<2d", tile, OFFSETS)
    east, west, north, south = struct.unpack_from("<4d", tile, BOX)
    folder.mkdir()
    copy = bytearray(tile)
    for number in range(count):
        dx, dy = number // across * (east - west), number % across * (north - south)
        struct.pack_into("<2d", copy, OFFSETS, x + dx, y + dy)
        struct.pack_into("<4d", copy, BOX, east + dx, west + dx, north + dy, south + dy)
        (folder / f"{number:05}.las").write_bytes(copy)
    os.sync()


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def same_after_kills(command: list[str], seconds: float, whole: Path, again: Path) -> bool:
    for share in (0.05, 0.3, 0.5, 0.7):
        process = subprocess.Popen([*command, str(again)], stdout=subprocess.DEVNULL)
        time.sleep(share * seconds)
        process.kill()
        process.wait()
    measure([*command, str(again)])
    names = [[path.relative_to(top) for path in sorted(top.rglob("*.*"))] for top in (whole, again)]
    return names[0] == names[1] and all(
        (whole / name).is_dir() or filecmp.cmp(whole / name, again / name, False)
        for name in names[0]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tile", type=Path)
    parser.add_argument("--tiles", type=int, nargs="+", default=[40, 400])
    parser.add_argument("--threads", default="2")
    parser.add_argument("--kill", action="store_true", help="also kill and resume the first survey")
    parser.add_argument("--program", default=str(ROOT / "build/lacenet"))
    parser.add_argument("--folder", default="/var/tmp", help="needs room for the survey twice")
    given = parser.parse_args()
    tile = given.tile.read_bytes()
    (points,) = struct.unpack_from(*(("<Q", tile, 247) if tile[25] >= 4 else ("<I", tile, 107)))
    print("| Tiles | Points | Seconds | CPU seconds | Points a second | Peak MiB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=given.folder) as top:
        tiles, out = Path(top, "tiles"), Path(top, "labelled")
        command = [given.program, "predict", given.model, str(tiles), "--device", "cpu"]
        command += ["--threads", given.threads, "--quiet", "--out"]
        for count in given.tiles:
            write_survey(tile, count, tiles)
            seconds, cpu, peak = measure([*command, str(out)])
            print(
                f"| {count} | {count * points:,} | {seconds:.1f} | {cpu:.1f} "
                f"| {count * points / seconds:,.0f} | {peak:.0f} |",
                flush=True,
            )
            if given.kill and count == given.tiles[0]:
                if not same_after_kills(command, seconds, out, Path(top, "again")):
                    raise SystemExit("the bytes differ after kills")
                print("The same bytes after four kills.")
            shutil.rmtree(tiles)
            shutil.rmtree(out)


if __name__ == "__main__":
    main()
