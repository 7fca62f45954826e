"""A small labelled cloud, and LAS files of it."""

import struct

import numpy as np

LAS_RECORD_BYTES = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67]
SURVEY_ORIGIN = np.array([515000.0, 1981000.0, 0.0])
GROUND, ROOF = 2, 6


def town(count=3000):
    """Flat ground with a roof over part of it, on a grid of centimetres."""
    points = np.random.default_rng(1).integers(0, 4000, (count, 3)) / 100
    roofed = points[:, 0] > 25
    points[:, 2] = np.where(roofed, 4.5, 0.25)
    return points + SURVEY_ORIGIN, np.where(roofed, ROOF, GROUND)


def pack_records(records, extended):
    """Variable-length records, each given as (owner, id, body)."""
    head = "<2x16sHQ32x" if extended else "<2x16sHH32x"
    return b"".join(struct.pack(head, o.encode(), i, len(body)) + body for o, i, body in records)


def las_bytes(points, classes, point_format, withheld=False, colors=None, records=(), trailers=()):
    """A valid LAS file whose other fields, 3 extra bytes and spare bytes are all noise. `records`
    come before the points and `trailers` after them."""
    noise = np.random.default_rng(2)
    extended = point_format >= 6
    rows = noise.integers(0, 256, (len(points), LAS_RECORD_BYTES[point_format] + 3), np.uint8)
    steps = np.rint((points - SURVEY_ORIGIN) * 100).astype("<i4")
    rows[:, :12] = steps.view(np.uint8)
    if extended:
        rows[:, 15], rows[:, 16] = rows[:, 15] & 0xFB | np.multiply(withheld, 4), classes
    else:
        rows[:, 15] = rows[:, 15] & 0x60 | np.multiply(withheld, 0x80) | classes
    if colors is not None:
        at = {2: 20, 3: 28, 5: 28}.get(point_format, 30)
        rows[:, at : at + 6] = np.ascontiguousarray(colors, "<u2").view(np.uint8)
    before = pack_records(records, False) + noise.bytes(70)
    after = pack_records(trailers, True) or noise.bytes(90)

    header = bytearray(375 if extended else 227)
    origin = (b"LASF", 16 * extended, 1, 4 if extended else 2, b"OTHER", b"tests", 45, 2020)
    struct.pack_into("<4s2xH16x2B32s32s2H", header, 0, *origin)
    start = len(header) + len(before)
    sizes = (len(header), start, len(records), point_format, rows.shape[1])
    struct.pack_into("<HIIBH", header, 94, *sizes)
    box = np.c_[steps.max(0), steps.min(0)] / 100 + SURVEY_ORIGIN[:, None]
    struct.pack_into("<12d", header, 131, 0.01, 0.01, 0.01, *SURVEY_ORIGIN, *box.ravel())
    by_return = np.bincount(rows[:, 14] & (15 if extended else 7), minlength=16)[1:]
    if extended:
        end = start + rows.size if trailers else 0
        struct.pack_into("<QI16Q", header, 235, end, len(trailers), len(points), *by_return)
    else:
        struct.pack_into("<6I", header, 107, len(points), *by_return[:5])
    return bytes(header) + before + rows.tobytes() + after
