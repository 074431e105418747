"""Pictures as cameras and editors save them, with Pillow as the truth."""

import io
import os
import struct
import subprocess
import zlib

import numpy as np
import pytest
from harness import BUILD, SANITIZED
from picture_programs import echo, noise, oriented, pixels, saved
from PIL import Image, ImageOps


@pytest.fixture
def assert_reads(lapilli, tmp_path):
    def check(data, like=None):
        (tmp_path / "picture").write_bytes(data)
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(like or data))).convert("RGB")
        found = pixels(lapilli, tmp_path / "picture", expected.size, "--resize", "stretch")
        np.testing.assert_array_equal(found, expected)

    return check


@pytest.fixture
def refusal(lapilli, tmp_path):
    def run(data, **options):
        (path := tmp_path / "picture").write_bytes(data)
        done = lapilli("classify", echo(), path, "--device", "cpu", status=1, **options)
        assert str(path) in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
        return done.stderr

    return run


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(width, height, bits, colour, rows, interlaced=False):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced))
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def interlaced_png():
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    values = np.asarray(noise())
    return png_of(48, 32, 8, 2, [row for y, dy, x, dx in passes for row in values[y::dy, x::dx]], True)


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(assert_reads, form, orientation):
    data = saved(noise(), form, exif=oriented(orientation))
    xmp = b"\xff\xe1\0\x0bhttp://ns"  # another segment of the same kind, before it
    assert_reads(data[:2] + xmp + data[2:] if form == "JPEG" else data)


def test_an_orientation_that_is_stored_as_a_long(assert_reads):
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\4\0\0\0\1\0\0\0\6\0\0\0\0"
    assert_reads(saved(noise(), "JPEG", exif=exif))


@pytest.mark.parametrize("start", [0, len("Exif") + 2])
def test_an_orientation_after_the_pixels(assert_reads, start):
    data = saved(noise(), "PNG")
    late = data[:-12] + chunk(b"eXIf", oriented(6).tobytes()[start:]) + data[-12:]
    assert_reads(late, like=saved(noise(), "PNG", exif=oriented(6)))


@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ["L", "CMYK"]],
        *[("JPEG", "RGB", {name: value}) for name, value in [("progressive", True), ("subsampling", 0)]],
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("MPO", "RGB", {"save_all": True, "append_images": [noise("L")]}),  # as a phone adds a gain map
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "RGBA"]],
        ("PNG", "RGB", {"transparency": noise().getpixel((0, 0)), "icc_profile": b"none"}),
        ("PNG", "RGB", {"save_all": True, "append_images": [noise().rotate(180)]}),
        ("PPM", "RGB", {}),
    ],
)
def test_kinds(assert_reads, form, mode, options):
    assert_reads(saved(noise(mode), form, **options))


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(("colours", "mode"), [(256, "RGB"), (13, "RGB"), (4, "RGBA")])
def test_palettes(assert_reads, colours, mode):
    assert_reads(saved(noise(mode).quantize(colours), "PNG"))


@pytest.mark.parametrize(("mode", "colour"), [("L", 0), ("LA", 4), ("RGB", 2), ("RGBA", 6)])
def test_16_bits(assert_reads, mode, colour):
    values = np.asarray(noise(mode)).astype(int) * 256 + 77
    assert_reads(png_of(48, 32, 16, colour, values.astype(">u2")), like=saved(noise(mode), "PNG"))


def test_interlacing_and_comments(assert_reads):
    assert_reads(interlaced_png())
    assert_reads(b"P6\r\n# a comment\r\n48 #another\n32\n255\n" + noise().tobytes())


def test_harmless_quirks_are_accepted(assert_reads):
    data = saved(noise(), "JPEG")
    for old, new in [
        (b"\xff\xdb", b"\0\0\0\xff\xdb"),  # bytes between segments
        (b"JFIF\0\1", b"JFIF\0\2"),
        (b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0"),  # a scan's header as some phones write it
        (b"\xff\xd9", b"\xff\xd9and a video"),
        (b"\xff\xd9", b""),
    ]:
        assert old in data
        assert_reads(data.replace(old, new, 1), like=data)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_is_cut_short_is_refused(refusal, options):
    data = saved(noise(size=(96, 64)), "JPEG", **options)
    last_part = max(data.rfind(marker) for marker in [b"\xff\xda", b"\xff\xd2"])
    for length in [100, len(data) * 3 // 4, last_part, len(data) - 6]:
        assert "it is damaged" in refusal(data[:length])


def test_a_damaged_png_is_refused(refusal):
    for data in [saved(noise(), "PNG"), interlaced_png()]:
        for damaged in [data[:20], data[: len(data) // 2], data[:300] + b"\xff" * 4 + data[304:]]:
            assert "it is damaged" in refusal(damaged)


@pytest.mark.parametrize("form", ["WebP", "AVIF", "GIF", "BMP", "TIFF", "PDF"])
def test_other_formats_are_refused_by_name(refusal, form):
    assert f"it is {form}" in refusal(saved(noise(), form))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "it is HEIC"),
        (b"<!DOCTYPE html>", "HTML page"),
        (b"a cat", "no JPEG, PNG or binary PPM"),
        (b"P6 2 2 65535\n", "8 bits"),
        (b"P6 2 2 255\n" + bytes(11), "ends early"),
        (b"P6 99999999999 2 255\n", "1 to 65500 a side"),
        (b"P6 0 2 255\n", "0 x 2 pixels"),
        (png_of(20000, 20000, 8, 2, [], True), "256 million in all"),
    ],
)
def test_what_is_no_picture_is_refused(refusal, content, cause):
    assert cause in refusal(content)


def test_endless_scans_are_refused(refusal):
    data = saved(noise("L"), "JPEG", progressive=True)
    start = data.find(b"\xff\xda")
    first_scan = data[start : data.find(b"\xff\xc4", start)]
    assert "scans" in refusal(data[:start] + first_scan * 300 + data[start:])


@pytest.mark.parametrize(
    ("library", "form", "names"),
    [
        ("libjpeg-turbo", "JPEG", ["libjpeg.so.62", "libjpeg.so.8", "libjpeg.so"]),
        ("libpng", "PNG", ["libpng16.so.16", "libpng16.so", "libpng.so"]),
        ("libexif", "JPEG", ["libexif.so.12", "libexif.so"]),
    ],
)
def test_a_missing_library_is_named(lapilli, refusal, tmp_path, library, form, names):
    for name in names:
        (tmp_path / name).write_text("no library")
    without = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert f"needs {library}" in refusal(saved(noise(), form, exif=oriented(6)), env=without)
    noise().save(tmp_path / "noise.ppm")
    assert lapilli("classify", echo(), tmp_path / "noise.ppm", "--device", "cpu", env=without).stdout


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="sanitizers keep freed memory")
@pytest.mark.parametrize(
    ("form", "options", "mebibytes"),
    [("JPEG", {}, 40), ("PNG", {"compress_level": 1}, 40), ("JPEG", {"progressive": True}, 190)],
)
def test_50_megapixels(lapilli, tmp_path, form, options, mebibytes):
    image = noise().resize((8160, 6144), Image.NEAREST)
    image.save(path := tmp_path / "large", form, exif=oriented(6), **options)
    expected = image.transpose(Image.ROTATE_270).resize((24, 32), Image.BILINEAR)
    lossy = 1 if form == "PNG" else 2
    np.testing.assert_allclose(pixels(lapilli, path, (24, 32), "--resize", "stretch"), expected, atol=lossy)
    # A shell forks it, since a child of this process would start with our own peak.
    script = (
        '"$@" >/dev/null 2>&1 & while grep VmHWM /proc/$!/status 2>/dev/null; do sleep 0.02; done; wait $!'
    )
    words = [BUILD / "bin/lapilli", "classify", echo(), path, "--device", "cpu"]
    peaks = subprocess.check_output(["sh", "-c", script, "sh", *words], env=os.environ).split()[1::3]
    assert 0 < max(map(int, peaks)) < mebibytes * 1024


def test_mutations(program, tmp_path):
    """The seeds also start libFuzzer."""
    small = noise(size=(17, 9))
    seeds = {
        "picture": [
            *[saved(small, form, exif=oriented(6)) for form in ["JPEG", "PNG", "PPM"]],
            saved(small.convert("CMYK"), "JPEG", progressive=True),
            saved(small.quantize(4), "PNG"),
            interlaced_png(),
        ],
        "labels": [
            b"background\r\nn01440764 tench, Tinca tinca\r\n",
            b'id,name\n"0","a"\n\n2. b\n',
            b"{0: 'a',\n 1: \"b\"}",
            b'{"id2label": {"0": ["n", "a"], "b": 2}}',
            b'[{"id": 3, "name": "a"}, "b"]',
        ],
    }
    for target, contents in seeds.items():
        (folder := tmp_path / target).mkdir()
        for number, content in enumerate(contents):
            (folder / str(number)).write_bytes(content)
        program(f"fuzz_{target}")("-runs=300", *folder.iterdir())
