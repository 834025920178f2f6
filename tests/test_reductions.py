"""Reductions against NumPy, on raw files and HDF5 chunks, with every instruction set that the machine has."""

import math
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from detector_files import random_frames, write_raw
from numpy.testing import assert_allclose, assert_array_equal

import hyperslab as hs
from hyperslab.reductions import ApplyMasks, CenterOfMass, Max, Mean, Min, Std, Sum

STATISTICS = {"sum": Sum, "mean": Mean, "min": Min, "max": Max, "std": Std}
TYPES = ["u1", "i1", "u2", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


@pytest.fixture(params=hs._native.simd_levels())
def simd(request, monkeypatch):
    monkeypatch.setenv("HYPERSLAB_SIMD", request.param)


@pytest.fixture
def stored(tmp_path):
    """`stored(values)` is an array of these values in a file."""

    def store(values):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, values)
        return hs.open(path)

    return store


def assert_close(result, expected, tolerance=1e-5):
    assert result.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_allclose(result, expected, rtol=0, atol=tolerance * largest)


def random_source(rng, folder):
    """A view of a random array in a random layout, and its values."""
    dtype = rng.choice(["<", ">"]) + rng.choice(TYPES)
    shape = [int(rng.choice([1, 2, 3, 7, 20, 70, 300])) for _ in range(rng.integers(2, 6))]
    while math.prod(shape) > 400_000:
        shape[rng.integers(len(shape))] = int(rng.integers(1, 5))
    values = random_frames(shape, dtype, rng.integers(1000))
    if rng.random() < 0.5:
        scan_rank = next(k for k in range(rng.integers(1, len(shape)), -1, -1) if math.prod(shape[:k]) < 2000)
        frames = values.reshape(-1, *shape[scan_rank:])
        counts = np.diff([0, *np.unique([*rng.integers(1, len(frames) + 1, 3), len(frames)])])
        gaps = {name: int(rng.choice([0, 0, 3, 13])) for name in ("file_header", "frame_header", "frame_footer")}
        array = hs.open_raw(
            write_raw(folder, frames, counts, **gaps), dtype, shape[scan_rank:], shape[:scan_rank], **gaps
        )
    else:
        with h5py.File(folder / "a.h5", "w") as file:
            chunks = tuple(int(rng.integers(-(-n // 3), n + 1)) for n in shape)
            file.create_dataset("a", data=values, chunks=chunks, shuffle=bool(rng.integers(2)))
        array = hs.open(folder / "a.h5")["a"]
    key = [slice(None)] * len(shape)
    for axis in rng.integers(len(shape), size=rng.integers(3)):
        key[axis] = slice(rng.integers(shape[axis]), None, rng.choice([1, 1, 2, -1]))
    if rng.random() < 0.2:
        key[0] = rng.integers(shape[0], size=5)
    return array.view[tuple(key)], values[tuple(key)]


def random_options(rng, values, scan_rank, frame_rank):
    """Keywords, the corrected values, and where they are chosen."""
    options, chosen = {}, np.ones(values.shape, bool)
    if rng.random() < 0.4 and scan_rank:
        rank = rng.integers(1, scan_rank + 1)
        options["where"] = rng.random(values.shape[:rank]) < 0.5
        options["where"].flat[0] = True
        chosen &= options["where"].reshape(options["where"].shape + (1,) * (values.ndim - rank))
    for name in ("dark", "gain"):
        if rng.random() < 0.15:
            options[name] = rng.uniform(1, 2, values.shape[-rng.integers(1, frame_rank + 1) :])
    if "dark" in options or "gain" in options:
        values = (values.astype("f8") - options.get("dark", 0)) * options.get("gain", 1)
    return options, values, chosen


@pytest.mark.parametrize("seed", range(60))
def test_statistics_equal_numpy(simd, tmp_path, seed):
    rng = np.random.default_rng(seed)
    array, stored_values = random_source(rng, tmp_path)
    for _ in range(3):
        axes = tuple(k - array.ndim * rng.integers(2) for k in rng.permutation(array.ndim) if rng.random() < 0.6)
        options, values, chosen = random_options(rng, stored_values, min(array.ndim, 2), array.ndim)
        results = array.reduce(*(kind(axes) for kind in STATISTICS.values()), **options)
        keeps_region = not set(range(np.ndim(options.get("where")))) <= {axis % array.ndim for axis in axes}
        for name, result in zip(STATISTICS, results, strict=True):
            is_exact = values.dtype.kind != "f" and name in ("sum", "min", "max")
            exact = values if is_exact else values.astype("f8")
            start = {"min": {"initial": exact.max()}, "max": {"initial": exact.min()}}.get(name, {})
            with warnings.catch_warnings(action="ignore"):
                expected = getattr(np, name)(exact, axes, where=chosen, **start)
            if keeps_region:
                expected = np.where(chosen.any(axes), expected, np.nan)
            if is_exact:
                assert_array_equal(result, expected, strict=True)
            else:
                assert_close(result, expected, 1e-6 if stored_values.dtype.str[1:] in ("f2", "f4") else 1e-11)


@pytest.mark.filterwarnings("ignore::hyperslab.DataWarning")
@pytest.mark.parametrize("seed", range(60))
def test_masks_and_centers_equal_numpy(simd, tmp_path, seed):
    rng = np.random.default_rng(1000 + seed)
    array, stored_values = random_source(rng, tmp_path)
    rank = int(rng.integers(1 + (array.ndim == 4), min(array.ndim, 3) + 1))
    masks = rng.uniform(rng.choice([0, 0, -1]), 1, (rng.integers(1, 11), *array.shape[-rank:]))
    masks *= rng.random(masks.shape) < rng.choice([1, 0.5, 0.002], (len(masks),) + (1,) * rank)
    masks[:, : rng.integers(masks.shape[1])] = 0
    options, values, chosen = random_options(rng, stored_values, array.ndim - max(rank, 2), min(rank, 2))
    values = np.where(chosen, values.astype("f8"), np.nan)
    assert_close(array.apply_masks(masks, **options), np.tensordot(values, np.moveaxis(masks, 0, -1), rank))
    if stored_values.dtype.kind != "i":
        mask = rng.random(array.shape[-2:]) if seed % 2 else None
        weighted = values * (1 if mask is None else mask)
        with np.errstate(invalid="ignore"):
            expected = (
                np.tensordot(weighted, np.indices(array.shape[-2:]).transpose(1, 2, 0))
                / weighted.sum((-2, -1))[..., None]
            )
        assert_close(array.center_of_mass(mask, **options), expected)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<f4", ">f4"])
@pytest.mark.parametrize("chunks", [None, (2, 70, 33), (5, 1, 101)])
def test_centers_of_wide_frames(simd, tmp_path, dtype, chunks):
    values = np.random.default_rng(0).uniform(0, 255, (5, 200, 101)).astype(dtype)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=chunks)
    for key in [..., np.s_[:, ::-3, 2:66], np.s_[3, :, ::-1]]:
        frames = values[key].astype("f8")
        moments = np.tensordot(frames, np.indices(frames.shape[-2:]).transpose(1, 2, 0))
        result = hs.open(tmp_path / "a.h5")["a"].view[key].center_of_mass()
        assert_allclose(result, moments / frames.sum((-2, -1))[..., None], rtol=1e-12)


@pytest.mark.parametrize(("dtype", "value"), [("u2", 65535), ("i2", -32768), (">u2", 65535), ("u4", 2**32 - 1)])
def test_narrow_sums_never_overflow(stored, dtype, value):
    array = stored(np.full((3_000_000, 2), value, dtype))
    assert array.sum() == 6_000_000 * value
    assert array.sum(axis=0).tolist() == [3_000_000 * value] * 2
    assert (array.mean(), array.std()) == (value, 0)


def test_very_large_frames(stored):
    frames = np.random.default_rng(0).integers(256, size=(9, 1500, 1500), dtype="u1")
    chosen = np.arange(9) != 4
    pattern, totals = stored(frames).reduce(Sum(0), Sum((1, 2)), where=chosen)
    assert_array_equal(pattern, frames[chosen].sum(0))
    assert_array_equal(totals[chosen], frames[chosen].sum((1, 2)))


def test_counts_under_a_disk_are_exact(stored):
    frames = random_frames((5, 256, 256), "u2") | 0xF000
    mask = hs.disk((256, 256), 120)
    assert_array_equal(stored(frames).apply_masks([mask])[:, 0], frames[:, mask].sum(axis=1))


def test_masks_that_cancel_keep_their_digits(stored):
    frames = random_frames((4, 256, 256), "u2", high=4) + np.uint16(60000)
    slopes = (np.indices((256, 256)) - 127.5) / 3
    assert_close(stored(frames).apply_masks(slopes), np.einsum("nyx,kyx->nk", frames.astype("f8"), slopes))


def test_a_small_spread_around_a_large_mean_keeps_its_digits(stored):
    values = 1e9 + np.random.default_rng(0).normal(size=(200_000, 3))
    assert_allclose(stored(values).std(axis=0, ddof=1), (values - 1e9).std(axis=0, ddof=1), rtol=1e-9)


def test_floats_do_not_depend_on_the_number_of_threads(tmp_path):
    values = np.random.default_rng(0).lognormal(0, 8, (300, 96, 96))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=(7, 50, 50))
    before, results = hs.configure(), set()
    try:
        for threads in (1, 2, 7):
            hs.configure(threads=threads)
            array = hs.open(tmp_path / "a.h5")["a"]
            # A later call must not differ for what an earlier one left in the cache.
            for _ in range(3):
                found = array.reduce(Sum(), Mean(0), Std((0, 2)), ApplyMasks(values[:2]), CenterOfMass())
                results.add(b"".join(result.tobytes() for result in found))
    finally:
        hs.configure(threads=before["threads"])
    assert len(results) == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_nan_and_infinity_spread_as_in_numpy(simd, stored, name, dtype):
    values = np.random.default_rng(0).normal(size=(6, 130)).astype(dtype)
    values[0, 3], values[1, 70], values[2, 129], values[3, 5], values[3, 6] = np.nan, -np.nan, np.inf, -np.inf, np.inf
    for axis in (0, 1, None):
        assert_close(getattr(stored(values), name)(axis), getattr(np, name)(values.astype("f8"), axis))


def test_a_zero_weight_hides_a_dead_pixel(simd, stored):
    frames, masks = np.ones((5, 8, 8), "f4"), np.ones((2, 8, 8))
    frames[:, 3, 3], masks[0, 3, 3] = np.nan, 0
    assert_array_equal(stored(frames).apply_masks(masks), [[63, np.nan]] * 5)


def test_numpy_meanings(stored):
    values = np.arange(24, dtype="i2").reshape(2, 3, 4)
    array = stored(values)
    for function in (np.sum, np.mean, np.min, np.max, np.std):
        for keywords in ({}, {"axis": -1, "keepdims": True}, {"axis": ()}, {"axis": np.int8(1)}, {"keepdims": True}):
            result, expected = function(array, **keywords), function(values, **keywords)
            assert (type(result), result.dtype) == (type(expected), expected.dtype)
            assert_close(result, expected, 1e-14)
    assert_array_equal(stored(values > 4).sum(1), (values > 4).sum(1), strict=True)
    assert_array_equal(stored(values > 4).min(1), (values > 4).min(1), strict=True)
    waves = (values + 1j * values[::-1]).astype(">c8")
    assert_array_equal(stored(waves).sum((0, 2)), waves.sum((0, 2)), strict=True)
    assert stored(waves).mean() == waves.mean()
    assert array.view[1, 2, 3].sum() == 23


def test_empty_selections(stored):
    array, nothing = stored(np.ones((2, 3, 4), "u1")), np.zeros(2, bool)
    assert_array_equal(array.view[:0].sum(0), np.zeros((3, 4), "u8"), strict=True)
    assert array.view[:0].max(1).shape == (0, 4)
    assert np.isnan([array.view[:0].mean(), array.std(where=nothing)]).all()
    assert array.sum(where=nothing) == 0
    assert np.isnan(array.center_of_mass(where=nothing)).all()
    assert np.isnan(array.center_of_mass(np.zeros((3, 4)))).all()
    assert array.apply_masks(np.ones((0, 3, 4))).shape == (2, 0)
    for empty in (array.view[:0].min, lambda: array.max(where=nothing)):
        with pytest.raises(ValueError, match="no element is selected"):
            empty()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.sum(axis=3), np.exceptions.AxisError, "axis 3 is out of bounds"),
        (lambda a: a.sum(axis=(0, -3)), ValueError, "axis 0 is given twice"),
        (lambda a: a.sum(where=np.ones(3, bool)), ValueError, r"\(3,\) does not match the leading axes"),
        (lambda a: a.sum(where=[0, 1]), ValueError, "holds booleans"),
        (lambda a: a.sum(dark=np.ones((4, 3))), ValueError, r"dark must be .* shape \(4, 3\)"),
        (lambda a: a.apply_masks(np.ones((1, 4, 3))), ValueError, "do not fit"),
        (lambda a: a.apply_masks(np.ones((1, 3, 4), "c8")), ValueError, "real numbers"),
        (lambda a: a.center_of_mass(where=np.ones((2, 3), bool)), ValueError, "must span only the scan"),
        (lambda a: a.center_of_mass(np.ones(4)), ValueError, "does not fit frames"),
        (lambda a: a.reduce("sum"), ValueError, "instances"),
        (lambda a: hs.ring((4, 4), 3, 2), ValueError, "larger than the outer"),
    ],
)
def test_bad_arguments_are_refused(stored, call, error, message):
    with pytest.raises(error, match=message) as raised:
        call(stored(np.ones((2, 3, 4))))
    assert isinstance(raised.value, hs.Error)


def test_only_what_is_needed_is_read(stored):
    array, chosen = stored(np.ones((4, 10, 256, 256), "u2")), np.eye(4, 10, dtype=bool)

    def fetched(work):
        before = hs.stats()["bytes_fetched"]
        work()
        return hs.stats()["bytes_fetched"] - before

    assert fetched(lambda: array.sum((0, 1), where=chosen)) == array.nbytes // 10
    assert fetched(lambda: array.apply_masks(hs.disk((256, 256), 15.5, (99.5, 99.5)))) == array.nbytes * 30 // 256
    assert fetched(lambda: array.reduce(Sum((0, 1)), Std((2, 3)), CenterOfMass())) == array.nbytes


def test_one_mask_is_never_silently_taken_for_many(stored):
    mask = hs.disk((5, 5), 1)
    assert_array_equal(stored(np.ones((2, 3, 5, 5))).apply_masks(mask), np.full((2, 3), 5.0), strict=True)
    with pytest.warns(hs.DataWarning, match="5 masks for the last axis"):
        stored(np.ones((6, 5, 5))).apply_masks(mask)


def test_disks_and_rings():
    y, x = np.indices((9, 12))
    assert_array_equal(hs.disk((9, 12), 3), np.hypot(y - 4, x - 6) <= 3, strict=True)
    distance = np.hypot(y - 2, x - 7.5)
    assert_array_equal(hs.ring((9, 12), 1.5, 4, center=(2, 7.5)), (distance > 1.5) & (distance <= 4))


PACKINGS = [
    ("i2", {"_FillValue": -32768, "scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}),
    ("i2", {"scale_factor": -0.5}),
    ("i4", {"_FillValue": -1, "missing_value": np.int32([7, 8])}),
    ("i1", {"_FillValue": -1, "_Unsigned": "true", "add_offset": 1.5}),
    ("i1", {"_Unsigned": "true"}),
    ("f4", {"_FillValue": np.nan}),
    ("f4", {"_FillValue": 9.96921e36}),
    ("f8", {"missing_value": 0.0}),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(("dtype", "attributes"), PACKINGS)
def test_packed_values_reduce_as_in_xarray(command, tmp_path, kind, dtype, attributes):
    values = np.random.default_rng(0).integers(-100, 100, (6, 5, 70)).astype(dtype)
    values[:, 0, :9] = values[2, 1] = attributes.get("_FillValue", 0)
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        axes = [file.createDimension(name, length) for name, length in zip("tyx", values.shape, strict=True)]
        variable = file.createVariable("a", dtype, axes, fill_value=attributes.get("_FillValue"))
        variable.set_auto_maskandscale(False)
        variable.setncatts({name: value for name, value in attributes.items() if name != "_FillValue"})
        variable[:] = values
    array, physical = hs.open(tmp_path / "a.nc")["a"], xr.load_dataset(tmp_path / "a.nc", engine="netcdf4")["a"].values
    for name in STATISTICS:
        for axis in (0, (1, 2), None):
            # xarray unpacks in single precision, which shows in the spread.
            expected = getattr(np, f"nan{name}")(physical.astype("f8"), axis)
            assert_close(getattr(array, name)(axis), expected, 1e-4 if name == "std" else 1e-6)
    assert array.max().dtype == physical.dtype
    assert_close(array.apply_masks(np.ones((1, 5, 70)))[:, 0], np.nansum(physical.astype("f8"), (1, 2)))
    assert_array_equal(array.max(0, raw=True), values.max(0), strict=True)
    if kind == "NETCDF4":
        command("read", tmp_path / "a.nc", "a", "--slice", "2", "-o", tmp_path / "a.csv")
        assert_array_equal(np.genfromtxt(tmp_path / "a.csv", delimiter=",").astype(physical.dtype), physical[2])


def test_the_command(command, tmp_path):
    scan = random_frames((3, 4, 10, 12), "u2", high=100)
    masks, chosen, dark = np.random.default_rng(0).random((2, 10, 12)), np.eye(3, 4, dtype=bool), np.ones((1, 10, 12))
    for name, values in {"scan": scan, "masks": masks, "one": masks[0], "roi": chosen, "dark": dark}.items():
        np.save(tmp_path / f"{name}.npy", values)
    for flags, expected in {
        "--op sum": scan.sum(),
        "--op std --axis -2,-1 --slice 1:": scan[1:].std((2, 3)),
        "--op mean --axis 0,1 --where roi.npy --dark dark.npy": scan[chosen].mean(0) - 1,
        "--op masks --masks masks.npy": np.einsum("abyx,kyx->abk", scan, masks),
        "--op masks --masks one.npy": np.einsum("abyx,yx->ab", scan, masks[0]),
        "--op disk --radius 3": scan[:, :, hs.disk((10, 12), 3)].sum(2),
        "--op ring --inner 1 --outer 3 --center 4,4.5": scan[:, :, hs.ring((10, 12), 1, 3, (4, 4.5))].sum(2),
        "--op com": np.einsum("abyx,kyx->abk", scan, np.indices((10, 12))) / scan.sum((2, 3))[..., None],
    }.items():
        command("reduce", "scan.npy", *flags.split(), "-o", "out.npy", cwd=tmp_path)
        assert_close(np.load(tmp_path / "out.npy"), expected)
    for flags in ("--op disk", "--op com --axis 0", "--op sum --radius 2", "--op median"):
        command("reduce", "scan.npy", *flags.split(), "-o", "out.npy", cwd=tmp_path, status=2)
    for line in ("sc*.npy --op sum -o scan.npy", "scan.npy --op masks --masks masks.npy -o masks.npy"):
        assert "would replace" in command("reduce", *line.split(), cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<f4", "<i4"])
@pytest.mark.parametrize("counts", [[1] * 21, [1, 1, 3, 1, 2, 6, 7], [21]], ids=["alone", "mixed", "together"])
def test_large_masks_on_frames_that_come_alone_or_together(simd, tmp_path, dtype, counts):
    frames = random_frames((21, 131, 127), dtype)
    write_raw(tmp_path, frames, counts, frame_header=3)
    scan = hs.open_raw(tmp_path / "frame_*.raw", dtype=dtype, sig_shape=(131, 127), nav_shape=(3, 7), frame_header=3)
    rng = np.random.default_rng(0)
    masks, dark = rng.random((7, 131, 127)), rng.random((131, 127))
    values = frames.astype("f8").reshape(3, 7, 131, 127)
    assert_close(scan.apply_masks(masks), np.einsum("abij,kij->abk", values, masks))
    images, noise = scan.reduce(ApplyMasks(masks - 0.1), Std((0, 1)), dark=dark)
    assert_close(images, np.einsum("abij,kij->abk", values - dark, masks - 0.1))
    assert_close(noise, values.std(axis=(0, 1)))
