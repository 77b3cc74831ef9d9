"""One scan, saved as each laboratory would save it, gives the same line integrals and angles."""

import tracemalloc
from contextlib import ExitStack

import h5py
import hdf5plugin
import imagecodecs
import mrcfile
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from mrcfile.dtypes import get_ext_header_dtype

from proxlab import InputError
from proxlab.apps.reconstruct import sinograms
from proxlab.apps.reconstruct.orientation import SPELT_OUT
from proxlab.apps.reconstruct.scan import Scan
from proxlab.cli.reconstruct import main
from proxlab.io.helsinki import read_helsinki
from proxlab.io.stacks import Stack

DEGREES = -30 + np.arange(36) * 5.0
VIEWS, ROWS, BINS = 36, 20, 64
DARK = np.full((ROWS, BINS), 100, np.uint16)
FLAT = np.random.default_rng(0).integers(8000, 9000, (ROWS, BINS), np.uint16)


@pytest.fixture(scope="module")
def counts(rods):
    """(views, rows, bins), of rods that grow denser from row to row."""
    x = rods().scan(DEGREES)[:, None] * np.linspace(0.5, 1, ROWS)[:, None]
    return (DARK + (FLAT - DARK) * np.exp(-x)).astype(np.uint16)


@pytest.fixture(scope="module")
def x(counts):
    """(rows, views, bins)."""
    return line_integrals(counts, FLAT, DARK)


def line_integrals(counts, flat, dark):
    return -np.log((counts - 1.0 * dark) / (flat - 1.0 * dark)).transpose(1, 0, 2).astype(np.float32)


def read(sinogram, **keys):
    with ExitStack() as stack:
        scan = Scan(stack, sinogram, **keys)
        return scan, np.stack(list(scan))


def assert_reads(sinogram, x, degrees=DEGREES, atol=1e-5, **keys):
    scan, values = read(sinogram, **keys)
    np.testing.assert_allclose(values, x, atol=atol)
    np.testing.assert_allclose(scan.angles, degrees, atol=1e-4)
    return scan


def refusal(sinogram, **keys):
    with pytest.raises(InputError) as error:
        read(sinogram, **keys)
    assert "\n" not in str(error.value)
    return str(error.value)


def hdf5(path, content):
    with h5py.File(path, "w") as file:
        file.update(content)
    return path


def nxtomo(folder, counts, storage="inside"):
    """With darks first, flats before and after, an invalid frame, a view for alignment, and radians."""
    frames = np.stack([DARK, FLAT - 50, *counts[:9], 0 * DARK, *counts[9:], counts[0], FLAT + 50])
    key = np.array([2, 1, *[0] * 9, 3, *[0] * (VIEWS - 9), -1, 1])
    angles = np.zeros(len(key))
    angles[key == 0] = np.radians(DEGREES)
    (folder / "raw").mkdir()
    with h5py.File(folder / "raw/frames.h5", "w") as file:
        file.create_dataset("frames", data=frames, chunks=(1, ROWS, BINS), **hdf5plugin.Bitshuffle())
    with h5py.File(folder / "scan.nx", "w") as file:
        detector = file.create_group("entry/instrument/detector")
        if storage == "virtual":
            layout = h5py.VirtualLayout(frames.shape, frames.dtype)
            layout[:] = h5py.VirtualSource("raw/frames.h5", "frames", frames.shape)
            detector.create_virtual_dataset("data", layout)
        else:
            detector["data"] = frames if storage == "inside" else h5py.ExternalLink("raw/frames.h5", "frames")
        detector.update({"image_key": np.maximum(key, 0), "image_key_control": key, "mask": DARK})
        file["entry/data/data"] = h5py.SoftLink("/entry/instrument/detector/data")
        file["entry/data/loop"] = file["entry"]
        file["entry/monitor/data"] = h5py.ExternalLink("monitor.h5", "data")
        file["entry/sample/tilt_angle"] = np.arange(len(key))
        file["entry/sample/rotation_angle"] = angles
        file["entry/sample/rotation_angle"].attrs["units"] = np.bytes_("rad")
    return folder / "scan.nx"


@pytest.mark.parametrize("storage", ["inside", "linked", "virtual"])
def test_nxtomo(tmp_path, counts, x, storage):
    path = nxtomo(tmp_path, counts, storage)
    assert_reads(path, x)
    assert_reads(path, x[3:7], rows="3:7", angles="entry/sample/rotation_angle")
    assert_reads(counts, x, flat=path, dark=path, angles=DEGREES, layout="projections")


@pytest.mark.parametrize("storage", ["linked", "virtual"])
def test_a_file_that_was_not_copied_along_is_named(tmp_path, counts, storage):
    path = nxtomo(tmp_path, counts, storage)
    (tmp_path / "raw/frames.h5").unlink()
    assert "raw/frames.h5" in refusal(path)


def test_the_fields_of_a_scan_that_was_cut_short_do_not_pass_for_views(tmp_path, counts):
    path = hdf5(tmp_path / "scan.nxs", {"detector/data": counts, "detector/image_key": np.zeros(VIEWS + 5)})
    assert "image_key has shape (41,)" in refusal(path, dataset="detector/data")


def test_angles_that_nearly_fit_are_not_ignored(tmp_path, x):
    path = hdf5(tmp_path / "scan.h5", {"sinogram": x[0], "theta": np.append(DEGREES, 150)})
    assert "37 angles" in refusal(path)


def test_each_entry_has_its_own_angles_and_fields(tmp_path, counts, x):
    entry = {"images": counts, "flat_before": FLAT - 9, "flatAfter": FLAT + 9, "darks": DARK[None], "i0": 7.0}
    content = {f"{group}/{name}": data for group in "ab" for name, data in entry.items()}
    content |= {"a/theta": DEGREES, "a/theta_set": DEGREES + 1e-3, "b/theta": np.radians(DEGREES + 9)}
    path = hdf5(tmp_path / "two.h5", content | {"b/darks": 0 * DARK})
    assert "dataset=. It holds /a/images (36, 20, 64), /b/images (36, 20, 64)" in refusal(path)
    assert "has no array c/images" in refusal(path, dataset="c/images")
    assert_reads(path, x, dataset="a/images")
    assert_reads(f"{path}:/b/images", x, DEGREES + 9, dark=f"{path}:/a/darks")


def test_angles_in_doubt_are_listed(tmp_path, x):
    path = hdf5(
        tmp_path / "scan.h5", {"sinogram": x[0], "truth": np.eye(64), "theta": DEGREES, "phi": -DEGREES}
    )
    assert f"{path}:/phi or {path}:/theta: give one as angles=" in refusal(path)
    assert_reads(path, x[:1], angles=f"{path}:/theta")


def save_matlab(path, content, version):
    if version == "5":
        return scipy.io.savemat(path, content)
    with h5py.File(path, "w", userblock_size=512) as file:
        pending = list(content.items())
        for name, value in pending:
            if isinstance(value, dict):
                pending += [(f"{name}/{field}", each) for field, each in value.items()]
            else:
                file[name] = np.atleast_2d(value).T


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_matlab(tmp_path, counts, x, version):
    path = tmp_path / "scan.mat"
    save_matlab(path, {"g": x[0].T, "anglesRad": np.radians(DEGREES + 7200 + 360), "n": BINS}, version)
    assert_reads(path, x[:1], DEGREES + 360)

    lengths = {"distanceSourceOrigin": 410.0, "distanceSourceDetector": 550.0, "pixelSizePost": 0.2}
    struct = {"sinogram": x[0], "parameters": {"angles": DEGREES, **lengths}}
    save_matlab(path, {"CtDataLimited": struct}, version)
    stated = assert_reads(path, x[:1], dataset="CtDataLimited.sinogram").stated
    assert stated == {"source_distance": 410, "detector_distance": 550, "bin_size": 0.2}
    assert np.array_equal(read_helsinki(path).sinogram, x[0]) and read_helsinki(path)[2:] == (410, 550, 0.2)
    save_matlab(path, {"CtData": struct | {"sinogram": x}}, version)
    assert "cone-beam" in refusal(path)

    stack = {"raw": counts, "flats": np.stack([FLAT] * 3), "darks": np.stack([DARK] * 2)}
    save_matlab(path, {k: v.transpose(2, 0, 1) for k, v in stack.items()} | {"angles": DEGREES}, version)
    assert "layout=bins-views-slices" in refusal(path)
    assert_reads(path, x, layout="bins-views-slices")


def test_mrc(tmp_path, x):
    path = tmp_path / "series_ali.mrc"
    mrcfile.write(path, x.transpose(1, 0, 2).copy())
    assert "give angles=" in refusal(path)
    with mrcfile.open(path, "r+") as file:
        header = np.zeros(VIEWS, get_ext_header_dtype(b"FEI1", file.header.mode.dtype.byteorder))
        header["Metadata size"], header["Alpha tilt"] = header.itemsize, DEGREES + 2
        file.set_extended_header(header)
        file.header.exttyp = b"FEI1"
    assert_reads(path, x, DEGREES + 2)
    for name, shift in ("series.RAWTLT", 1), ("series.tlt", 0):
        np.savetxt(tmp_path / name, DEGREES + shift, "%8.2f")
        assert_reads(path, x, DEGREES + shift)
    path.write_bytes(path.read_bytes()[:-999])
    assert "truncated" in refusal(path)


def test_a_horizontal_tilt_axis(tmp_path, counts, x):
    for name, frames in ("upright.st", x.transpose(1, 0, 2)), ("lying.st", x.transpose(1, 2, 0)):
        mrcfile.write(tmp_path / name, frames.copy())
        assert_reads(tmp_path / name, x[2:5], angles=DEGREES, rows="2:5")
    assert read(tmp_path / name, angles=DEGREES, tilt_axis="vertical")[0].bins == ROWS
    assert_reads(counts.swapaxes(1, 2), x, flat=FLAT.T, dark=100, angles=DEGREES, tilt_axis="horizontal")


@pytest.mark.parametrize("channels", [1, 3])
def test_a_png_keeps_16_bits_and_shows_which_way_it_lies(tmp_path, x, channels):
    levels = (np.maximum(x[-1], 0) * 4e4).astype(np.uint16)
    for stored in levels, levels.T:
        (tmp_path / "scan.png").write_bytes(imagecodecs.png_encode(np.dstack([stored] * channels).copy()))
        assert_reads(tmp_path / "scan.png", levels[None], angles="-30:145")


@pytest.mark.parametrize(
    "how",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd"},
        {"byteorder": ">"},
        {"imagej": True},
    ],
)
def test_a_tiff_stack_with_its_fields_beside_it(tmp_path, counts, x, how):
    for name, data in {
        "s1.tif": counts,
        "s1_Flat.tif": FLAT,
        "DARK.TIF": DARK,
        "s11_flat.tif": 2 * FLAT,
    }.items():
        tifffile.imwrite(tmp_path / name, data, **how)
    assert_reads(tmp_path / "s1.tif", x, angles="-30:145")


def save_frames(folder, names, frames):
    for name, frame in zip(names, frames, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(folder / name, frame)


@pytest.mark.parametrize(
    ("frame", "flats", "dark", "scan"),
    [
        ("tomo_{:03}.tif", ["flat_before_0.tif", "flat_after_0.tif"], "dark_0.tif", ""),
        ("white_oak_{}.tif", ["white_oak_ob_1.tif", "white_oak_ob_2.tif"], "white_oak_DC.tif", "*.tif"),
        ("scan_{}.tif", ["io000000.tif", "io000001.tif"], "di000000.tif", "scan_*"),
        ("raw/p{}.tif", ["Flats/a.tif", "Flats/b.tif"], "Darks/a.tif", ""),
        ("raw/p-{}.tif", ["refHST0000.tif", "refHST0036.tif"], "raw/darkField.tiff", "raw"),
        ("scan2.{}.tif", ["flat.1.tif", "flat.2.tif"], "dark.tif", ""),
        ("S1P{}.TIF", ["FLAT1.TIF", "FLAT2.TIF"], "DARK.TIF", ""),
    ],
)
def test_fields_and_angles_lie_beside_the_frames(tmp_path, counts, x, frame, flats, dark, scan):
    save_frames(
        tmp_path, [*map(frame.format, range(VIEWS)), *flats, dark], [*counts, FLAT - 9, FLAT + 9, DARK]
    )
    np.savetxt(tmp_path / "Angles.txt", np.pad(DEGREES, (3, 2), "edge"))
    assert assert_reads(tmp_path / scan, x).files["flat"].endswith(" and 1 more")


def test_only_the_scans_own_open_beam_is_its_flat_field(tmp_path, counts, x):
    fields = {"s1_flat_0": DARK, "s1_flat_1": FLAT, "s1_flat_2": 0 * FLAT, "s1_flat_3": FLAT, "s1_dark": DARK}
    fields |= {"s2_flat": 2 * FLAT, "flat_dark": FLAT // 2}
    names = [f"{name}.tif" for name in (*map("s1_{}".format, range(VIEWS)), *fields)]
    save_frames(tmp_path, names, [*counts, *fields.values()])
    assert_reads(tmp_path, x, angles="-30:145")
    save_frames(tmp_path, ["overview.tif"], counts[:1])
    assert "stray files: overview.tif" in refusal(tmp_path / "*.tif")


def test_fields_may_share_a_folder_and_frames_may_have_thumbnails(tmp_path, counts, x):
    save_frames(tmp_path, ["fields/flat_1.tif", "fields/dark_1.tif"], [FLAT, DARK])
    for view, frame in enumerate(counts):
        with tifffile.TiffWriter(tmp_path / f"{view}.tif") as file:
            file.write(frame[None])
            file.write(np.zeros((5, 7), np.uint8), subfiletype=1)
    assert_reads(tmp_path, x, angles="-30:145", flat=tmp_path / "fields", dark=tmp_path / "fields")


def test_corrected_frames_ignore_the_fields_beside_them(tmp_path, x, caplog):
    names = [f"ff_corrected/proj_{view}.tif" for view in range(VIEWS)]
    save_frames(tmp_path, [*names, "flat.tif", "dark.tif"], [*x.transpose(1, 0, 2), FLAT, DARK])
    assert_reads(tmp_path / "ff_corrected", x, angles="-30:145")
    assert f"{tmp_path / 'flat.tif'} is not used" in caplog.text


@pytest.mark.parametrize(
    ("name", "angles"),
    [
        ("t_{1:03}_{0:.1f}.tif", None),
        ("t{0:+.0f}deg.tif", None),
        ("t{0:.0f}.tif", None),
        ("t-{2:.0f}.tif", "names"),
    ],
)
def test_angles_in_the_names(tmp_path, x, name, angles):
    save_frames(
        tmp_path, [name.format(a, view, a + 30) for view, a in enumerate(DEGREES)], x.transpose(1, 0, 2)
    )
    assert_reads(tmp_path, x, DEGREES + (30 if angles else 0), angles=angles)


@pytest.mark.parametrize("title", ["", 'Scan 7\n""\n'])
def test_a_text_file_of_radians(tmp_path, x, title):
    (tmp_path / "radon.txt").write_text(title + "\n".join(map(str, np.radians(DEGREES))))
    assert_reads(x, x, angles=tmp_path / "radon.txt")


def test_a_faulty_frame_is_named(tmp_path, x):
    save_frames(tmp_path, map("proj_{}.tif".format, range(VIEWS)), x.transpose(1, 0, 2))
    tifffile.imwrite(tmp_path / "proj_7.tif", x[:5, 0])
    assert "proj_7.tif has a frame of shape (5, 64)" in refusal(tmp_path)
    (tmp_path / "proj_7.tif").write_bytes((tmp_path / "proj_6.tif").read_bytes()[:900])
    assert "proj_7.tif is truncated" in refusal(tmp_path)


@given(
    layout=st.sampled_from(list(SPELT_OUT)),
    first=st.integers(0, 9),
    height=st.integers(1, 11),
    bin=st.integers(1, 3),
    drop=st.lists(st.integers(-VIEWS, VIEWS - 1), max_size=3),
    block=st.sampled_from([1, 3, 99]),
    chunks=st.tuples(*[st.integers(1, ROWS)] * 3),
)
def test_any_part_of_any_storage(counts, layout, first, height, bin, drop, block, chunks):
    order = np.argsort(SPELT_OUT[layout])
    data, flat = (each.transpose(1, 0, 2).transpose(order) for each in (counts, FLAT[None]))
    rows = min(bin, height)

    def reduced(frames):
        part = frames[:, first : first + height // rows * rows, : BINS // bin * bin]
        return part.reshape(len(frames), -1, rows, BINS // bin, bin).mean((2, 4))

    x = line_integrals(reduced(np.delete(counts, drop, 0)), reduced(FLAT[None]), 100)
    keys = {"layout": layout, "rows": f"{first}:{first + height}", "bin": bin, "drop": drop}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sinograms, "BLOCK_VALUES", block * VIEWS * BINS)
        patch.setattr(sinograms, "chunks_of", lambda _: chunks)
        assert_reads(data, x, np.delete(DEGREES, drop), flat=flat, dark=100, angles="-30:145", **keys)


def test_each_frame_is_unpacked_once_and_only_the_rows_are_read(counts, monkeypatch):
    monkeypatch.setattr(sinograms, "BLOCK_VALUES", 2 * VIEWS * BINS)
    reads = np.zeros(counts.shape, int)

    def counted(region):
        reads[region[0]] += 1
        assert region[1] == slice(4, 15)
        return counts[region]

    with ExitStack() as stack:
        data = Stack(counts.shape, counts.dtype, (1, ROWS, BINS), counted)
        stored = sinograms.Sinograms(data, (1, 0, 2), range(4, 15), stack, None)
        assert all(np.array_equal(stored[row : row + 1][0], counts[:, 4 + row]) for row in range(11))
    assert (reads == 1).all()


def test_memory_does_not_grow_with_the_slices(tmp_path, x, monkeypatch):
    monkeypatch.setattr(sinograms, "BLOCK_VALUES", 4 * VIEWS * BINS)
    frames = np.tile(x, (20, 1, 1)).transpose(1, 0, 2)
    tifffile.imwrite(tmp_path / "scan.tif", frames, compression="lzw")
    read(tmp_path / "scan.tif", layout="projections", rows="0:1")  # for its imports
    tracemalloc.start()
    with ExitStack() as stack:
        assert sum(1 for _ in Scan(stack, tmp_path / "scan.tif", layout="projections")) == 20 * ROWS
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 4


@pytest.mark.parametrize("keys", [{}, {"input": "counts"}, {"dark": 0}])
def test_counts_take_their_flat_field_from_the_air(x, keys):
    counts = np.linspace(1, 9000, ROWS)[:, None, None] * np.exp(-x)
    assert assert_reads(counts, x, atol=2e-3, angles=DEGREES, **keys).files == {
        "flat": "the air at the margins"
    }
    assert "no air at the margins" in refusal(counts[..., 16:48], **keys)


@pytest.mark.parametrize(("edge", "strength"), [(0.7, 0.2), (0.2, 1)])
def test_counts_are_known_though_the_beam_dims_towards_the_edges(x, edge, strength):
    counts = 4e4 * edge ** np.linspace(-1, 1, BINS) ** 2 * np.exp(-strength * x[-1])
    assert read(counts.astype(np.uint16), angles=DEGREES)[0].files == {"flat": "the air at the margins"}
    assert "input=counts or input=line_integrals" in refusal(counts, angles=DEGREES)


def test_large_values_with_no_air_are_line_integrals_with_a_warning(x, caplog):
    levels = (4e4 * x[-1:, :, 16:48]).astype(np.uint16)
    assert_reads(levels, levels, angles=DEGREES)
    assert "if they are raw counts" in caplog.text


@pytest.mark.parametrize("level", [0, 1, 9])
def test_a_tilt_series_with_no_air_is_taken_as_it_is(tmp_path, x, level):
    slab = level + x[:, :, 16:48].mean() - x[:, :, 16:48]
    mrcfile.write(tmp_path / "slab.mrc", slab.transpose(1, 0, 2).copy())
    assert_reads(tmp_path / "slab.mrc", slab, angles=DEGREES)


def test_integers_that_wrapped_around_are_refused(counts):
    bright = 7 * counts[:, -1]
    assert "wrapped around" in refusal(bright.view(np.int16))
    assert "wrapped around" in refusal(bright + np.uint16(12_000), flat=72_000)
    bright[:, :4] = 0
    assert read(bright, flat=7 * FLAT[-1])[0].bins == BINS


def test_text_that_is_too_long_for_a_files_name_is_refused(x):
    assert "angles= must be numbers" in refusal(x, angles="1," * 200)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("rows", rows) for rows in (620, "5:5", "0:21", "1:9:2", [1, 9])],
        *[("drop", drop) for drop in (5, [36], [1.5], "9:3", [True])],
        *[("bin", 0), ("bin", 1.5), ("tilt_axis", "up"), ("dataset", "x"), ("layout", "up"), ("angles", 610)],
    ],
)
def test_a_bad_value_is_named(x, key, value):
    assert f"{key}={value} " in refusal(x, **{key: value})


def test_the_program_takes_ranges_and_spares_the_files_that_it_found(tmp_path, counts, capsys):
    save_frames(tmp_path, ["scan.tif", "flat.tif"], [counts, FLAT])
    words = [f"sinogram={tmp_path}/scan.tif", "angles=-30:145", "solver=fbp", "overwrite=true"]
    main([*words, f"out={tmp_path}/image.npy", "rows=10:14", "bin=2", "drop=[0,10:12]"])
    assert np.load(tmp_path / "image.npy").shape == (2, BINS // 2, BINS // 2)
    with pytest.raises(SystemExit):
        main([*words, f"out={tmp_path}/flat.tif"])
    assert "flat.tif is an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "keys", "shape", "ends", "roles"),
    [
        ("dendrite/RealDataDend.mat", {}, (1, 360, 1260), (180.45, 359.96), {"angles"}),
        ("savu_tiffs", {}, (135, 91, 160), (-88.2, 91.8), {"angles", "flat", "dark"}),
        ("diad_nxtomo/k11-18014.nxs", {}, (22, 3001, 26), (90, 270), {"angles", "flat", "dark"}),
        ("walnut/walnut_sinogram.png", {"angles": "0:357"}, (1, 120, 328), (0, 357), set()),
        ("htc2022/htc2022_ta_full.mat", {}, (1, 721, 560), (0, 360), {"angles"}),
    ],
)
def test_measured_scans_need_only_what_their_files_cannot_know(shared, name, keys, shape, ends, roles):
    scan, x = read(shared / "data/ct" / name, **keys)
    assert x.shape == shape and set(scan.files) == {"sinogram", *roles}
    np.testing.assert_allclose(scan.angles[[0, -1]], ends, atol=0.01)
    if name == "savu_tiffs":
        assert np.median(x[70, :, :20]) == pytest.approx(0.4, abs=0.1)  # the air's attenuation
