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


def las_bytes(points, classes, point_format):
    """A LAS file whose other fields, extra bytes and surrounding records are all noise."""
    noise = np.random.default_rng(2)
    extended = point_format >= 6
    records = noise.integers(0, 256, (len(points), LAS_RECORD_BYTES[point_format] + 3), np.uint8)
    records[:, :12] = np.rint((points - SURVEY_ORIGIN) * 100).astype("<i4").view(np.uint8)
    if extended:
        records[:, 16] = classes
    else:
        records[:, 15] = records[:, 15] & 0xE0 | classes
    header = bytearray(375 if extended else 227)
    before, after = noise.bytes(70), noise.bytes(90)
    struct.pack_into("4s20x2B", header, 0, b"LASF", 1, 4 if extended else 2)
    sizes = (len(header), len(header) + len(before), 0, point_format, records.shape[1])
    struct.pack_into("<HIIBH", header, 94, *sizes)
    struct.pack_into("<I", header, 247 if extended else 107, len(points))
    struct.pack_into("<6d", header, 131, 0.01, 0.01, 0.01, *SURVEY_ORIGIN)
    return bytes(header) + before + records.tobytes() + after
