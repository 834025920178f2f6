"""Random HDF5 files, written by h5py."""

import ctypes

import h5py
import hdf5plugin
import numpy as np

# Importing netCDF4 points h5py to plug-ins that were built for another copy of libhdf5.
hdf5plugin.register(force=True)

NUMBERS = [
    order + code for order in "<>" for code in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
]
OTHERS = [
    "?",
    "<c8",
    ">c16",
    "S1",
    "S9",
    h5py.enum_dtype({"low": 0, "high": 200}, basetype=">u2"),
    h5py.string_dtype(),
    h5py.vlen_dtype("i2"),
    [("a", ">i4"), ("b", "<f8"), ("c", "S3")],
    [("name", h5py.string_dtype()), ("inner", [("x", ">f4", (2, 3)), ("y", "u1")]), ("flag", "?")],
    {"names": ["late", "early"], "formats": ["<u2", "<i8"], "offsets": [13, 2], "itemsize": 19},
]
COMPRESSORS = [
    {},
    {"compression": "gzip"},
    {"compression": "lzf"},
    hdf5plugin.BZip2(),
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=64),
    hdf5plugin.Blosc("zstd"),
    hdf5plugin.Bitshuffle(cname="none"),
    hdf5plugin.Bitshuffle(cname="lz4"),
    hdf5plugin.Bitshuffle(nelems=16, cname="zstd"),
]
VERSIONS = ["earliest", "v108", "v110", "v112", "latest"]


def libhdf5(function, plist, *numbers):
    """Calls one of libhdf5's setters that h5py does not wrap."""
    assert getattr(ctypes.CDLL(h5py.h5p.__file__), function)(ctypes.c_int64(plist.id), *numbers) >= 0


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_values(rng, shape, dtype):
    values = np.zeros(shape, dtype)
    if values.dtype.names:
        for name in values.dtype.names:
            values[name] = random_values(rng, values[name].shape, values.dtype[name].base)
    elif values.dtype.kind == "O":
        base = h5py.check_vlen_dtype(values.dtype)
        for index in np.ndindex(shape):
            count = rng.integers(5)
            values[index] = "añb€c"[:count] if base is str else random_values(rng, (count,), base)
    else:
        values[...] = rng.integers(2 if values.dtype.kind == "b" else 120, size=shape)
    return values


def write_part(rng, dataset):
    if dataset.size and dataset.shape:
        starts = [int(rng.integers(length)) if rng.random() < 0.5 else 0 for length in dataset.shape]
        shape = [int(rng.integers(1, length - start + 1)) for start, length in zip(starts, dataset.shape, strict=True)]
        space = dataset.id.get_space()
        space.select_hyperslab(tuple(starts), tuple(shape))
        dataset.id.write(h5py.h5s.create_simple(tuple(shape)), space, random_values(rng, tuple(shape), dataset.dtype))


def chunk_options(rng, shape, dtype):
    most = tuple(pick(rng, [length, length, length + 9, None]) if length else None for length in shape)
    chunks = tuple(int(rng.integers(1, max(length, 1) + 1)) // pick(rng, [1, 4]) or 1 for length in shape)
    options = {"chunks": chunks, "maxshape": most}
    if dtype.hasobject:
        return options | pick(rng, COMPRESSORS[:2])
    if dtype.kind in "iuf" and dtype.itemsize > 2 and rng.random() < 0.3:
        szip = {"compression": "szip", "compression_opts": (pick(rng, ["ec", "nn"]), 8)}
        return options | (szip if np.prod(chunks) >= 8 else {"scaleoffset": 2 if dtype.kind == "f" else 0})
    return options | dict(pick(rng, COMPRESSORS)) | {"shuffle": rng.random() < 0.4, "fletcher32": rng.random() < 0.2}


def add_dataset(rng, group, name):
    dtype = np.dtype(pick(rng, pick(rng, [NUMBERS, OTHERS])))
    rank = int(rng.integers(5))
    shape = tuple(rng.integers(rng.random() > 0.1, [0, 400, 30, 10, 6][rank] + 1, size=rank).tolist())
    plist, options = h5py.h5p.create(h5py.h5p.DATASET_CREATE), {"track_order": bool(rng.random() < 0.3)}
    if dtype.kind in "iuf" and rng.random() < 0.5:
        options["fillvalue"] = 77
    if rank and rng.random() < 0.75:
        options |= chunk_options(rng, shape, dtype)
        if rng.random() < 0.2:
            plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    elif rank and rng.random() < 0.3 and np.prod(shape) * dtype.itemsize < 20_000:
        plist.set_layout(h5py.h5d.COMPACT)
    dataset = group.create_dataset(name, shape, dtype, dcpl=plist, **options)
    if rng.random() < 0.5 and dataset.size:
        dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, random_values(rng, shape, dtype))
    for _ in range(rng.integers(3)):
        write_part(rng, dataset)
        if dataset.chunks and rng.random() < 0.3:
            dataset.resize([rng.integers((most or 12) + 1) for most in dataset.maxshape])
    return dataset


def add_attributes(rng, node):
    for number in rng.permutation(pick(rng, [0, 1, 3, 14])):
        dtype = np.dtype(pick(rng, NUMBERS + OTHERS[:7]))
        node.attrs.create(f"é{number}", random_values(rng, pick(rng, [(), (3,), (2, 2)]), dtype), dtype=dtype)
    if len(node.attrs) and rng.random() < 0.3:
        del node.attrs[pick(rng, list(node.attrs))]


def create_file(rng, path, version=None):
    creation, access = h5py.h5p.create(h5py.h5p.FILE_CREATE), h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    version = version or pick(rng, VERSIONS)
    access.set_libver_bounds(h5py._hl.files.libver_dict[version], h5py.h5f.LIBVER_LATEST)
    match rng.integers(7):
        case 0:
            creation.set_userblock(pick(rng, [512, 4096]))
        case 1:
            # libhdf5 cannot read its own newer chunk indexes when lengths are short.
            creation.set_sizes(pick(rng, [4, 8]), 4 if version in VERSIONS[:2] else 8)
        case 2:
            creation.set_file_space_strategy(h5py.h5f.FSPACE_STRATEGY_PAGE, True, 1)
        case 3:
            libhdf5("H5Pset_shared_mesg_nindexes", creation, 1)
            libhdf5("H5Pset_shared_mesg_index", creation, 0, 0x182A, pick(rng, [1, 30]))
        case 4:
            libhdf5("H5Pset_istore_k", creation, pick(rng, [2, 100]))
            libhdf5("H5Pset_sym_k", creation, 1, pick(rng, [1, 20]))
    return h5py.File(h5py.h5f.create(bytes(path), fcpl=creation, fapl=access))


def write_random_file(path, seed, members=16, version=None):
    rng = np.random.default_rng(seed)
    with create_file(rng, path, version) as file:
        groups = [file]
        for number in rng.permutation(members):
            group, name = pick(rng, [groups[-1], *groups]), f"m{number}"
            if rng.random() < 0.15:
                groups.append(group.create_group(name, track_order=bool(rng.random() < 0.5)))
            else:
                add_dataset(rng, group, name)
                if rng.random() < 0.2:
                    del group[name]
                    add_dataset(rng, group, name)
            add_attributes(rng, group[name])
