"""Seeded random files, read as h5py and netCDF4 read them. HYPERSLAB_SEEDS multiplies their number."""

import os

import h5py
import netCDF4
import numpy as np
import pytest
import slow_store
from hdf5.checks import (
    assert_file_reads_like_h5py,
    assert_reads_like,
    assert_same,
    assert_view_is_like_netcdf4,
    random_key,
)
from hdf5.writers import VERSIONS, pick, random_values, write_random_file

import hyperslab as hs


def seeds(count):
    return pytest.mark.parametrize("seed", range(count * int(os.environ.get("HYPERSLAB_SEEDS", "1"))))


@seeds(60)
def test_files_by_h5py(tmp_path, seed):
    write_random_file(tmp_path / "a.h5", seed)
    assert_file_reads_like_h5py(tmp_path / "a.h5", seed)


def test_files_on_a_server(tmp_path):
    (tmp_path / "bucket").mkdir()
    with slow_store.serve(tmp_path) as store:
        for seed in range(4):
            write_random_file(tmp_path / f"bucket/{seed}.h5", seed, members=60)
            assert_file_reads_like_h5py(tmp_path / f"bucket/{seed}.h5", url=store.http(f"bucket/{seed}.h5"))


@seeds(30)
def test_only_touched_chunks_are_decoded(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape, chunks = (40, 30, 20), tuple(rng.integers(2, 9, size=3).tolist())
    most = tuple(pick(rng, [length, None]) for length in shape)
    with h5py.File(tmp_path / "a.h5", "w", libver=pick(rng, VERSIONS)) as file:
        file.create_dataset("a", data=np.ones(shape, "i2"), chunks=chunks, maxshape=most, compression="gzip")
    cells = np.ravel_multi_index(tuple(np.indices(shape) // np.reshape(chunks, (3, 1, 1, 1))), shape)
    for _ in range(5):
        key, array, before = random_key(rng, shape), hs.open(tmp_path / "a.h5")["a"], hs.stats()["bytes_decoded"]
        assert np.all(array[key] == 1)
        assert hs.stats()["bytes_decoded"] - before == len(np.unique(cells[key])) * np.prod(chunks) * 2


def add_variables(rng, group, visible, is_classic):
    for name in rng.permutation(["x", "y", "z", "t"])[: rng.integers(1, 4)].tolist():
        name += group.name.strip("/")
        can_grow = not is_classic and rng.random() < 0.4
        visible = visible | {name: group.createDimension(name, None if can_grow else int(rng.integers(1, 7)))}
    types = ["i1", "i2", "i4", "f4", "f8", "S1"] + ([] if is_classic else ["u1", "u2", "u4", "i8", "u8", str])
    for name in rng.permutation([*group.dimensions, "a", "b", "c"])[:5].tolist():
        dims = rng.permutation(list(visible))[: rng.integers(4)].tolist()
        dims = [name] if name in visible and rng.random() < 0.5 else dims
        dtype = pick(rng, types)
        fill = 9 if dtype not in ("S1", str) and rng.random() < 0.5 else None
        variable = group.createVariable(
            name, dtype, dims, zlib=dtype is not str and rng.random() < 0.5, fill_value=fill
        )
        variable.setncatts({"units": "m", "valid_range": [0, 120], **{f"n{n}": n for n in range(pick(rng, [0, 10]))}})
        shape = tuple(int(rng.integers(1, 6)) if visible[dim].isunlimited() else len(visible[dim]) for dim in dims)
        if dims and rng.random() < 0.8:
            values = random_values(rng, shape, h5py.string_dtype() if dtype is str else dtype)
            variable[tuple(map(slice, shape))] = values
    for number in range(0 if is_classic or group.path.count("/") > 1 else rng.integers(3)):
        add_variables(rng, group.createGroup(f"{group.name.strip('/')}g{number}"), visible, is_classic)


@seeds(30)
def test_files_by_netcdf4(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.nc"
    with netCDF4.Dataset(path, "w", format="NETCDF4_CLASSIC" if seed % 5 == 0 else "NETCDF4") as root:
        root.title = "random"
        add_variables(rng, root, {}, is_classic=seed % 5 == 0)
    assert assert_view_is_like_netcdf4(path) > 0
    ours = hs.open(path)
    with netCDF4.Dataset(path) as theirs:
        assert dict(ours.attrs) == {"title": "random"}
        assert ours.dimensions == {name: len(dim) for name, dim in theirs.dimensions.items()}
        assert {name.removeprefix("_nc4_non_coord_") for name in ours} == {*theirs.variables, *theirs.groups}
        for name, variable in theirs.variables.items():
            assert ours[name].dims == variable.dimensions
            assert variable.dtype is str or ours[name].dtype == variable.dtype


def random_slab(rng, lengths):
    """The dataspace of a dataset, with a selection that has these lengths."""
    blocks = [pick(rng, [size for size in range(1, length + 1) if length % size == 0]) for length in lengths]
    counts = [length // block for length, block in zip(lengths, blocks, strict=True)]
    strides = [block + pick(rng, [0, 0, 1]) for block in blocks]
    return tuple(rng.integers(3, size=len(lengths)).tolist()), tuple(counts), tuple(strides), tuple(blocks)


def space_with(shape, *slabs):
    space = h5py.h5s.create_simple(shape)
    space.select_none()
    for slab in slabs:
        space.select_hyperslab(*slab, op=h5py.h5s.SELECT_OR)
    return space


@seeds(60)
def test_virtual_datasets(tmp_path, seed):
    """Mappings that overlap, leave gaps, reshape, convert, are no single box, or have no source."""
    rng, plist = np.random.default_rng(seed), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    is_text, shape = seed % 6 == 0, (14,) * int(rng.integers(1, 4))
    dtype = np.dtype(h5py.string_dtype() if is_text else pick(rng, ["i1", "<u2", ">i4", "f4"]))
    expected = np.full(shape, "" if is_text else 5, dtype)
    is_missing = np.zeros(shape, bool)
    if not is_text:
        plist.set_fill_value(np.array(5, dtype))
    for number in range(rng.integers(1, 6)):
        lengths = rng.integers(1, 7, size=len(shape)).tolist()
        slabs = [random_slab(rng, lengths)] + [random_slab(rng, lengths[::-1])] * (rng.random() < 0.25)
        target = space_with(shape, *slabs)
        count = target.get_select_npoints()
        own = pick(
            rng,
            [
                [count],
                [1, count],
                *[lengths, lengths[::-1], [2 - count % 2, count // (2 - count % 2)]] * (len(slabs) == 1),
            ],
        )
        source_shape = tuple(2 * length + 2 for length in own)
        source = space_with(source_shape, random_slab(rng, own))
        plist.set_virtual(target, f"{number}.h5".encode(), b"/data", source)
        is_missing[mask_of(target)] = is_absent = rng.random() >= 0.85
        if not is_absent:
            values = random_values(rng, source_shape, dtype if is_text else pick(rng, [dtype, ">i2", "f8"]))
            with h5py.File(tmp_path / f"{number}.h5", "w") as file:
                options = pick(rng, [{}, {"chunks": (3,) * len(own), "compression": "gzip", "shuffle": not is_text}])
                file.create_dataset("data", data=values, dtype=values.dtype, **options)
            expected[mask_of(target)] = values[mask_of(source)]
    with h5py.File(tmp_path / "all.h5", "w", libver=pick(rng, VERSIONS)) as file:
        h5py.h5d.create(
            file.id, b"data", h5py.h5t.py_create(dtype, logical=True), h5py.h5s.create_simple(shape), dcpl=plist
        )
        layout = h5py.VirtualLayout((2, *shape), dtype)
        layout[0] = layout[1] = h5py.VirtualSource(file["data"])
        file.create_virtual_dataset("nested", layout)
    ours = hs.open(tmp_path / "all.h5", allow_incomplete=True)
    assert_reads_like(ours["data"], expected, rng, selections=10)
    assert_reads_like(ours["nested"], np.stack([expected, expected]), rng)
    strict = hs.open(tmp_path / "all.h5")["data"]
    for key in [(*random_key(rng, shape), ...) for _ in range(10)]:
        if is_missing[key].any():
            with pytest.raises(FileNotFoundError, match="allow_incomplete"):
                strict[key]
        else:
            assert_same(strict[key], expected[key])


def mask_of(space):
    mask = np.zeros(space.shape, bool)
    for first, last in space.get_select_hyper_blocklist():
        mask[tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True))] = True
    return mask
