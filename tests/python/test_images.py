"""Pictures and clips keep their levels, and a model remembers how it read them."""

import os
import signal
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from encoded import QUIET, fitted, reader, sites
from PIL import Image, ImageOps

import lacenet

RANDOM = np.random.default_rng(5)
ORIENTATION = 0x0112
# The first row and column of each pass, and the steps between them.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
PASSES += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def write_png(path, levels, interlaced=False, before=(), after=()):
    height, width, channels = levels.shape
    color_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    head = struct.pack(">2I5B", width, height, 8 * levels.itemsize, color_type, 0, 0, interlaced)
    stored = levels.astype(levels.dtype.newbyteorder(">"))
    parts = [stored[y::down, x::right] for y, x, down, right in PASSES] if interlaced else [stored]
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part if row.size)
    chunks = [b"IHDR" + head, *before, b"IDAT" + zlib.compress(rows), *after, b"IEND"]
    framed = (
        (len(chunk) - 4).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
        for chunk in chunks
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def write_folder(folder, pictures):
    for number, levels in enumerate(pictures):
        write_png(folder / f"{number:03}.png", np.atleast_3d(levels))
    return folder


def write_idx(path, code, values):
    head = struct.pack(f">2x2B{values.ndim}I", code, values.ndim, *values.shape)
    path.write_bytes(head + values.astype(values.dtype.newbyteorder(">")).tobytes())
    return path


def pixels(path):
    return lacenet.read(path)["pixels"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("interlaced", [False, True])
def test_a_png_gives_its_stored_levels(tmp_path, dtype, interlaced):
    advice = [b"gAMA" + (100000).to_bytes(4, "big"), b"cHRM" + bytes(range(32))]
    for channels in range(1, 5):
        levels = RANDOM.integers(0, np.iinfo(dtype).max, (11, 5, channels), dtype)
        read = pixels(write_png(tmp_path / "a.png", levels, interlaced, advice))
        np.testing.assert_array_equal(read, levels, strict=True)


def test_palettes_few_bits_and_transparent_colours_are_expanded(tmp_path):
    path = tmp_path / "a.png"
    indexed = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    indexed.putpalette([10, 20, 30, 40, 50, 60, 70, 80, 90])
    indexed.save(path, bits=2, transparency=1)
    assert pixels(path).tolist() == [[[10, 20, 30, 255], [40, 50, 60, 0], [70, 80, 90, 255]]]
    Image.fromarray(np.array([[True, False]])).save(path)
    assert pixels(path).tolist() == [[[255], [0]]]
    write_png(path, np.array([[[300], [7]]], np.uint16), before=[b"tRNS\0\7"])
    assert pixels(path).tolist() == [[[300, 65535], [7, 0]]]
    assert sites(path, reader(2, white=600))[1].tolist() == [[0.5]]


def test_an_animation_is_not_taken_for_its_first_frame(tmp_path):
    frames = [Image.new("L", (2, 2), level) for level in (0, 9, 99)]
    frames[0].save(tmp_path / "a.png", save_all=True, append_images=frames[1:])
    with pytest.raises(lacenet.UnsupportedError, match="animation of 3 frames"):
        pixels(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_pictures_stand_as_exif_says(tmp_path, name):
    picture = Image.fromarray(RANDOM.integers(0, 256, (8, 16, 3), np.uint8))
    exif = Image.Exif()
    for exif[ORIENTATION] in range(10):
        picture.save(tmp_path / name, exif=exif, subsampling=0)
        with Image.open(tmp_path / name) as saved:
            upright = np.array(ImageOps.exif_transpose(saved), int)
        np.testing.assert_allclose(pixels(tmp_path / name), upright, atol=2)


def test_exif_may_follow_the_pixels(tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    levels = np.array([[[1], [2], [300]]], np.uint16)
    path = write_png(tmp_path / "a.png", levels, after=[b"eXIf" + exif.tobytes()[6:]])
    assert pixels(path).tolist() == [[[1]], [[2]], [[300]]]


def test_inks_become_light(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 102, 51)).save(tmp_path / "a.jpg", quality=100)
    np.testing.assert_allclose(pixels(tmp_path / "a.jpg")[4, 4], [204, 0, 122], atol=1)


def test_one_colour_picture_anywhere_keeps_colour(tmp_path):
    grey, red = np.full((1, 1), 51, np.uint8), np.array([[[255, 0, 0]]], np.uint8)
    mixed = write_folder(tmp_path / "mixed", [grey, grey, red])
    model = fitted(mixed, reader(2))
    assert model.network["input"] == {"colors": "rgb"}
    np.testing.assert_allclose(sites(mixed, model)[1], [[0.2] * 3, [0.2] * 3, [1, 0, 0]])
    np.testing.assert_allclose(sites(mixed / "000.png", model)[1], [[0.2] * 3])
    model = fitted(mixed / "000.png", reader(2))
    np.testing.assert_allclose(sites(mixed / "002.png", model)[1], [[0.299]], 1e-6)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_model_that_names_no_colours_goes_by_its_channels(tmp_path, channels):
    network = reader(2) | {"channels": channels, "layers": [{"type": "global_pool"}]}
    for stored in (1, 3):
        path = write_png(tmp_path / "a.png", np.full((1, 1, stored), 51, np.uint8))
        np.testing.assert_allclose(sites(path, lacenet.Model(network))[1], [[0.2] * channels], 1e-6)


@pytest.mark.parametrize(("top", "white"), [(9, 255), (255, 255), (256, 1023), (40000, 65535)])
def test_white_is_settled_over_all_the_pictures(tmp_path, top, white):
    folder = write_folder(tmp_path, [np.array([[level]], np.uint16) for level in (3, top, 5)])
    model = fitted(folder, reader(2))
    assert model.network["input"]["white"] == white
    np.testing.assert_allclose(sites(folder / "000.png", model)[1], [[3 / white]], 1e-6)


def test_a_hot_pixel_does_not_dim_the_others(tmp_path):
    counts = np.full((40, 40), 51, np.uint16)
    counts[0, 0] = 65535
    features = sites(write_folder(tmp_path, [counts]), reader(2))[1]
    np.testing.assert_allclose(features[:2, 0], [257, 0.2], 1e-6)


def test_a_picture_reads_alike_in_either_depth(tmp_path):
    dark = RANDOM.integers(1, 12, (4, 4), np.uint8)
    both = write_folder(tmp_path, [dark, dark.astype(np.uint16) * 257])
    features = sites(both, reader(2, background=4, threshold=2))[1]
    np.testing.assert_array_equal(*np.split(features, 2))


def test_a_model_without_white_reads_8_bits_of_16(tmp_path):
    model = fitted(write_png(tmp_path / "a.png", np.ones((1, 1, 1), np.uint8)), reader(2))
    deep = write_png(tmp_path / "b.png", np.array([[[13200], [65535]]], np.uint16))
    np.testing.assert_allclose(sites(deep, model)[1], [[0.2], [1]])
    counts = write_png(tmp_path / "c.png", np.array([[[51]]], np.uint16))
    with pytest.raises(lacenet.DataError, match=r"lower 8 of their 16 bits.*input\.white"):
        sites(counts, model)
    told = lacenet.Data(counts, model, set={"input.white": 255}).batch()
    np.testing.assert_allclose(told.features, [[0.2]])


@pytest.mark.parametrize(
    ("code", "dtype"), [(9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")]
)
def test_idx_has_other_types_than_bytes(tmp_path, code, dtype):
    images = write_idx(tmp_path / "images-idx3", code, np.array([[[0, 102]], [[-51, 0]]], dtype))
    write_idx(tmp_path / "labels-idx1", code, np.array([2, -1], dtype))
    assert lacenet.Data(images)[1]["pixels"].tolist() == [[[-51], [0]]]
    batch = lacenet.Data(images, reader(2)).batch()
    np.testing.assert_allclose(batch.features, [[0.4], [-0.2]])
    assert batch.labels.tolist() == [2, -1]


def test_real_levels_need_a_range_and_must_be_finite(tmp_path):
    shares = write_idx(tmp_path / "shares", 13, np.array([[[0.25, 0.5]]], "f4"))
    assert sites(shares, reader(2))[1].tolist() == [[0.25], [0.5]]
    of_bytes = fitted(write_idx(tmp_path / "bytes", 8, np.ones((1, 1, 1), "u1")), reader(2))
    with pytest.raises(lacenet.DataError, match=r"input\.white"):
        sites(shares, of_bytes)
    with pytest.raises(lacenet.DataError, match="image 1: row 0 has the level nan"):
        sites(write_idx(tmp_path / "bad", 13, np.array([[[1]], [[np.nan]]], "f4")), reader(2))


def test_no_pixel_is_cut_off_unasked(tmp_path):
    levels = np.zeros((16, 8, 1), np.uint8)
    levels[:2] = 255
    path = write_png(tmp_path / "a.png", levels)
    assert set(sites(path, reader(2, [8, 16], extent=16))[0][:, 1]) == {0}
    assert len(sites(path, reader(2, [8, 16], extent=16, overflow="crop"))[0]) == 0
    with pytest.raises(lacenet.DataError, match=r'"extent" is 16 sites.*"overflow": "crop"'):
        sites(path, reader(2, 8, extent=16))


def test_the_corners_of_a_picture_stay_in_the_triangle(tmp_path):
    path = write_png(tmp_path / "a.png", np.full((40, 40, 1), 255, np.uint8))
    coords = sites(path, reader(2, 40, "simplex"))[0][:, 1:]
    assert coords.sum(axis=1).max() < 40
    assert len(coords) == pytest.approx((40 / 3**0.5) ** 2 / 2 / np.sin(np.pi / 3), rel=0.05)


def test_frames_may_differ_in_colour_and_depth(tmp_path):
    frames = [np.array([[0]], np.uint8), np.array([[[255, 0, 0]]], np.uint8)]
    clip = write_folder(tmp_path, [*frames, np.array([[65535]], np.uint16)])
    assert sites(clip, reader(3, encoder="frames"))[1].tolist() == [[1, 0, 0], [0, 1, 1]]
    with pytest.raises(lacenet.DataError, match="frame 2 differs"):
        lacenet.Data(clip, reader(3, encoder="frames"))[0]


def test_every_frame_counts_in_a_short_field(tmp_path):
    frames = np.zeros((12, 1, 1), np.uint8)
    frames[0], frames[-1] = 255, 51
    clip = write_folder(tmp_path, frames)
    coords, features = sites(clip, reader(3, [1, 1, 3], encoder="frames"))
    assert coords[:, 3].tolist() == [0, 2]
    np.testing.assert_allclose(features[:, 0], [-1 / 3, 0.2 / 3], 1e-6)
    assert len(sites(clip, reader(3, [1, 1, 3], encoder="frames", revision=1))[0]) == 0
    stacked = lacenet.Data(clip, reader(3, encoder="frames"))[0]["pixels"]
    np.testing.assert_array_equal(stacked[..., 0], frames)


def test_a_clip_takes_memory_for_a_frame_at_a_time(tmp_path, lacenet, memory_cap):
    first = write_png(tmp_path / "clip/0.png", np.zeros((1000, 1000, 1), np.uint8))
    for number in range(1, 30):
        (tmp_path / f"clip/{number}.png").hardlink_to(first)
    fitted(first, reader(3, encoder="frames")).save(tmp_path / "model.safetensors")
    done = lacenet(
        "predict",
        tmp_path / "model.safetensors",
        first.parent,
        "--device",
        "cpu",
        **memory_cap(300),
    )
    assert len(done.stdout.splitlines()) == 2


def test_a_model_of_small_counts_learns_them(tmp_path):
    for name, level in (("dim", 20), ("bright", 120)):
        write_folder(tmp_path / name, np.full((4, 2, 2), level, np.uint16))
    network = reader(2) | {"train": {"optimizer": "adam", "lr": 0.3, "epochs": 30}}
    model = lacenet.train(network, tmp_path, **QUIET).model
    assert lacenet.evaluate(model, tmp_path, **QUIET)["accuracy"] == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_amid_a_read_is_refused_and_does_not_hang(tmp_path):
    write_folder(tmp_path, np.ones((2, 1, 1), np.uint8))
    data, second = lacenet.Data(tmp_path), tmp_path / "001.png"
    contents = second.read_bytes()
    second.unlink()
    os.mkfifo(second)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(data.__getitem__, 1)
        with second.open("wb") as pipe:  # opens once the other thread is inside its call
            child = os.fork()
            if child == 0:
                signal.alarm(20)
                try:
                    data[0]
                except lacenet.ArgumentError as error:
                    os._exit("was forked" not in str(error))
                finally:
                    os._exit(1)
            status = os.waitpid(child, 0)[1]
            pipe.write(contents)
        assert reading.result()["pixels"].tolist() == [[[1]]]
    assert status == 0
