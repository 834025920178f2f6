"""Small sources of every format, for the mutation test and as the fuzzers' seeds.

Each writer takes an empty folder and a seed, and returns the path to open.
"""

import shutil
import zipfile

import detector_files as detectors
import h5py
import netCDF4
import numpy as np
import xarray as xr
import zarr
from hdf5.writers import NUMBERS, add_attributes, pick, random_values, write_random_file
from plain_stores import write_store
from test_classic_netcdf import FORMATS as CLASSIC_FORMATS
from test_classic_netcdf import write as write_classic
from zarr_stores.test_zarr_read import version_2_settings, version_3_settings

import hyperslab as hs

UNLIMITED = h5py.h5s.UNLIMITED


def hdf5_random(folder, seed):
    write_random_file(folder / "a.h5", seed, members=1 + seed % 4)
    return folder / "a.h5"


def hdf5_links(folder, seed):
    """Links, references, a named type, external storage and virtual datasets."""
    for number in range(2):
        with h5py.File(folder / f"part{number}.h5", "w", libver="latest") as file:
            file.create_dataset("data", data=np.arange(12, dtype="<i2").reshape(4, 3), maxshape=(None, 3))
    (folder / "bytes").write_bytes(bytes(range(64)))
    with h5py.File(folder / "a.h5", "w", libver=["earliest", "latest"][seed % 2]) as file:
        file["type"] = np.dtype([("a", "<i4"), ("b", "S2")])
        file.create_dataset("m1/typed", (2,), file["type"])
        file["m1/m2"], file["soft"], file["far"] = file["/"], h5py.SoftLink("m1"), h5py.ExternalLink("part0.h5", "data")
        file["references"] = np.array([file["m1"].ref, file["m1/typed"].ref], h5py.ref_dtype)
        file.create_dataset("stored", (2, 4), "<u4", external=[("bytes", 3, 10), ("bytes", 50, UNLIMITED)])
        layout = h5py.VirtualLayout((8, 3), "<f4")
        layout[::2], layout[[1, 3, 7]] = (
            h5py.VirtualSource("part0.h5", "data", (4, 3)),
            h5py.VirtualSource("part1.h5", "data", (4, 3))[1:],
        )
        file.create_virtual_dataset("virtual", layout, fillvalue=-1)
        plist, space = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.create_simple((0, 3), (UNLIMITED, 3))
        space.select_hyperslab((0, 0), (UNLIMITED, 1), (5, 1), (4, 3))
        plist.set_virtual(space, b"part%b.h5", b"data", h5py.h5s.create_simple((4, 3)))
        h5py.h5d.create(file.id, b"growing", h5py.h5t.STD_I32LE, space, plist)
    return folder / "a.h5"


def hdf5_checksummed(folder, seed):
    """Every byte that matters is under a checksum. Links and attributes are in heaps, and the chunk index varies."""
    most = [(6, 30), (None, 30), (None, None)][seed % 3]
    with h5py.File(folder / "a.h5", "w", libver="latest") as file:
        values = np.arange(180, dtype="u1").reshape(6, 30)
        dataset = file.create_dataset("a", data=values, chunks=(2, 2), maxshape=most, fletcher32=True)
        for number in range(10):
            dataset.attrs[f"n{number}"], file[f"link{number}"] = number, h5py.SoftLink("a")
    return folder / "a.h5"


def hdf5_scales(folder, seed):
    with h5py.File(folder / "a.h5", "w", libver="latest") as file:
        file["x"], file["g/v"] = np.arange(3.0), np.ones((3, 2), "i1")
        file["x"].make_scale("x")
        file["g/v"].dims[0].attach_scale(file["x"])
        add_attributes(np.random.default_rng(seed), file["g"])
    return folder / "a.h5"


def netcdf4(folder, seed):
    with netCDF4.Dataset(folder / "a.nc", "w", format=["NETCDF4", "NETCDF4_CLASSIC"][seed % 2]) as file:
        for name, size in {"time": None, "y": 2, "x": 3}.items():
            file.createDimension(name, size)
        file.createVariable("time", "f8", "time")[:] = [0, 1, 2]
        packed = file.createVariable("x", "i2", ("time", "x"), zlib=True, chunksizes=(1, 3), fill_value=-9)
        packed[:2], packed.scale_factor, packed.units = 4, 0.5, "K"
        if seed % 2 == 0:
            group = file.createGroup("g")
            group.createVariable("y", str, "x")[0] = "text"
            group.createVariable("kind", file.createEnumType("u1", "kinds", {"a": 0, "b": 255}), "y")
    return folder / "a.nc"


def classic(folder, seed):
    write_classic(folder / "a.nc", CLASSIC_FORMATS[seed % 3], np.random.default_rng(seed), record_variables=seed % 4)
    return folder / "a.nc"


def merlin(folder, seed):
    depth, raw = [1, 6, 12, 24][seed % 4], seed % 8 >= 4
    shape = (1, 2, 2, 512) if seed % 3 == 2 else (2, 2, 1, 64)
    scan = detectors.random_frames(shape, "u4", high=2**depth)
    header = detectors.write_mib(folder, scan, depth, raw, per_file=seed % 3, extra=["ScanX:\t2"] * (seed % 5 == 1))
    return header if seed % 5 else folder


def empad(folder, seed):
    description = detectors.write_empad(folder, np.zeros([(1, 1, 128, 128), (1, 128, 128)][seed % 2]))
    return [description, folder, next(folder.glob("*.raw"))][seed % 3]


def other_detectors(folder, seed):
    frames = detectors.random_frames((4, 3, 3), ["<u2", "u1"][seed // 5 % 2], seed)
    match seed % 5:
        case 0:
            return detectors.write_blo(folder / "a.blo", frames.reshape(2, 2, 3, 3))
        case 1:
            return detectors.write_seq(folder / "a.seq", frames, version=4 + seed % 2)
        case 2:
            return detectors.write_tvips(folder, frames, [3, 1], version=1 + seed % 2)
        case 3:
            (folder / "a_info.txt").write_text("Scan - Enable = Enable\nScan - Size X = 2\nScan - Size Y = 2\n")
            return detectors.write_mrc(folder / "a_movie.mrc", frames, extended=8)
    for number in (1, 2):
        np.save(folder / f"a_{number}.npy", frames)
    return [folder, folder / "a_*.npy"][seed % 2]


def npy(folder, seed):
    dtype = pick(np.random.default_rng(seed), [">f4", "<U2", "M8[s]", [(("title", "a"), "<i2", (2,)), ("b", "S3")]])
    np.save(folder / "a.npy", np.zeros((2, 3, 2), dtype, order="CF"[seed % 2]))
    return folder / "a.npy"


def strax(folder, seed):
    """As hyperslab writes them, the chunks of the first three compressors have checksums."""
    store, _ = write_store(folder / "plain", "1", [5, 0, 12])
    hs.rechunk(store, folder, compressor=["zstd", "lz4", "bz2", "blosc"][seed % 4])
    shutil.rmtree(store.parent)
    return folder / store.name


def strax_zip(folder, seed):
    store, method = strax(folder, seed // 2), [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED][seed % 2]
    with zipfile.ZipFile(folder / "1.zip", "w", method) as archive:
        for file in sorted(store.iterdir()):
            with archive.open(f"{store.name}/{file.name}", "w", force_zip64=seed % 3 == 0) as member:
                member.write(file.read_bytes())
    shutil.rmtree(store)
    return folder / "1.zip"


def zarr_array(folder, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 6, rng.integers(3)).tolist())
    dtype, chunks = (
        pick(rng, [pick(rng, NUMBERS), pick(rng, ["?", "<c8", "<U2", "S3", "M8[s]", "T"])]),
        (3,) * len(shape),
    )
    values = np.full(shape, "añb", dtype) if dtype == "T" else random_values(rng, shape, dtype)
    settings = (version_2_settings if seed % 2 else version_3_settings)(rng, values.dtype, chunks)
    zarr.create_array(folder / "a.zarr", shape=shape, dtype=values.dtype, **settings)[...] = values
    return folder / "a.zarr"


def zarr_shards(folder, seed):
    """Without a checksum on the index, and with shards in shards."""
    plain = {"index_codecs": [zarr.codecs.BytesCodec()], "index_location": ["start", "end"][seed % 2]}
    inner = [zarr.codecs.ShardingCodec(chunk_shape=(1, 2), **plain) if seed % 4 > 1 else zarr.codecs.BytesCodec()]
    shards = zarr.codecs.ShardingCodec(chunk_shape=(2, 2), codecs=inner, **plain)
    zarr.create_array(folder / "a.zarr", shape=(5, 4), chunks=(4, 4), dtype="i2", serializer=shards, compressors=None)[
        1:
    ] = 7
    return folder / "a.zarr"


def zarr_tree(folder, seed):
    data = xr.Dataset({"t": ("x", [1.5, np.nan], {"units": "K"})}, attrs={"limit": np.inf, "nested": {"a": [1, None]}})
    tree = xr.DataTree.from_dict({"/": data, "/m1": data})
    tree.to_zarr(folder / "a.zarr", zarr_format=2 + seed % 2, consolidated=seed % 4 < 2)
    return folder / "a.zarr"


def zarr_checksummed(folder, seed):
    """As hyperslab writes it."""
    np.save(folder / "a.npy", detectors.random_frames((4, 6), "u2", seed))
    compressor, shards = ["zstd", "lz4", "blosc", "gzip", "bz2"][seed % 5], [None, (4, 3)][seed % 2]
    hs.rechunk(folder / "a.npy", folder / "a.zarr", chunks=(2, 3), shards=shards, compressor=compressor)
    (folder / "a.npy").unlink()
    return folder / "a.zarr"


# By fuzz target, each writer with the number of seeds that shows its variety.
WRITERS = {
    "hdf5": {hdf5_random: 160, hdf5_links: 2, hdf5_checksummed: 3, hdf5_scales: 3, netcdf4: 2},
    "netcdf3": {classic: 12},
    "frames": {merlin: 24, empad: 6, other_detectors: 10, npy: 8},
    "strax": {strax: 4, strax_zip: 6},
    "zarr": {zarr_array: 120, zarr_shards: 4, zarr_tree: 4, zarr_checksummed: 5},
}
