"""Writes the first inputs of each fuzz target into fuzz/corpus. Needs hyperslab and what its tests need."""

import bz2
import gzip
import hashlib
import struct
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import hdf5plugin
import numcodecs
import numpy as np

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent / "tests"), str(HERE.parent / "tools")]

from damage import samples  # noqa: E402
from hdf5.writers import COMPRESSORS, libhdf5  # noqa: E402

PIPELINE = 7
LISTING = (
    "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true</IsTruncated><NextContinuationToken>t"
    "</NextContinuationToken><Contents><Key>a+b%2B</Key><Size>5</Size><ETag>&quot;1&quot;</ETag></Contents>"
    "<CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes></ListBucketResult>"
)
# By the letter that picks the parser.
TEXTS = {
    "i": ["0:10,::2", "...,-1", "[2,0,1],None,::-1,[1]", "1_0:,-9223372036854775808::9223372036854775807"],
    "f": ["time=60:61", "time=:1e9", "time=-inf:170141183460469231731687303715884105727"],
    "t": ["seconds since 2018-01-01", "days since 1970-1-1 0:0:0.5 UTC", "h since 2000-01-01T00:00:00 +01:00"],
    "s": ["20MB", "1.5 GiB", "2e7", "(256, 256)", "4x16", "zstd"],
    "d": [">u2", "float32", "<M8[ns]", "[(('a\\x41', 't'), '<i8'), ('', '|V3'), ('d', [('x', '<U2')], (2, 3L))]"],
    "u": ["https://me:p@ss@localhost:1/a%20b.h5?sig=x#y", "s3://bucket/a/?.raw", "file:///a%20b", "http://[::1]/a/../"],
    "a": [
        f"200\n\n{LISTING}",
        "206\ncontent-range: bytes 0-4/10\n\nbytes",
        "503\nretry-after: 5\nx-amz-bucket-region: a-1\n\n<Error><Code>SlowDown</Code><Region>b</Region></Error>",
        '200\n\n{"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c", "Expiration": "2020-01-01T00:00:00Z"}',
    ],
    "p": [
        "[default]\naws_access_key_id = a\naws_secret_access_key = b\nregion = c\nservices = s\n; note\n"
        "[services s]\ns3 =\n  endpoint_url = http://localhost:1\n[profile p]\nrole_arn = r\n",
        'machine localhost login a password "b c"\n# note\nmacdef m\nx\n\ndefault login d account e\n',
    ],
}


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def sources(target: str) -> Iterator[bytes]:
    """Folders in the form that src/folder.rs unpacks."""
    for write, count in samples.WRITERS[target].items():
        for seed in range(count):
            with tempfile.TemporaryDirectory() as name:
                opened = write(Path(name), seed).relative_to(name).as_posix()
                parts = [f"{'@' * (seed % 3 == 1)}{opened}".encode()]
                parts += [f"{f.relative_to(name).as_posix()}\n".encode() + f.read_bytes() for f in files_in(Path(name))]
                yield b"\n--file ".join(parts)


def chunk(choice: int, decoded_len: int, stored: bytes, message: bytes = b"") -> bytes:
    return struct.pack("<BHB", choice, decoded_len, len(message)) + message + stored


def filtered_chunk(values: np.ndarray, options: dict) -> bytes:
    with h5py.File("memory", "w", driver="core", backing_store=False) as file:
        dataset = file.create_dataset("a", data=values, chunks=values.shape, **options)
        plist = dataset.id.get_create_plist()
        message = bytes([2, plist.get_nfilters()])
        for code, flags, numbers, _ in map(plist.get_filter, range(plist.get_nfilters())):
            name_len = b"\0\0" * (code >= 256)
            message += (
                struct.pack("<H", code) + name_len + struct.pack(f"<HH{len(numbers)}I", flags, len(numbers), *numbers)
            )
        return chunk(PIPELINE, values.nbytes, dataset.id.read_direct_chunk((0,) * values.ndim)[1], message)


def n_bit(values: np.ndarray) -> dict:
    plist, narrow = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5t.py_create(values.dtype).copy()
    libhdf5("H5Pset_nbit", plist)
    narrow.set_precision(8 * values.itemsize - 3)
    return {"dcpl": plist, "dtype": h5py.Datatype(narrow)}


def chunks() -> Iterator[bytes]:
    bloscs = [numcodecs.Blosc(name, 5, n % 3, 256) for n, name in enumerate(["lz4", "zstd", "zlib", "blosclz"])]
    for dtype, count in [("<i2", 64), (">u4", 400), ("<f8", 90)]:
        values = (np.arange(count) // 3 % 50).astype(dtype)
        plain = values.tobytes()
        encoded = [(0, zlib.compress(plain)), (1, gzip.compress(plain, mtime=0)), (2, zlib.compress(plain, wbits=-15))]
        encoded += [(3, numcodecs.Zstd(checksum=count > 99).encode(plain)), (5, bz2.compress(plain, 1))]
        encoded += [(6, blosc.encode(values)) for blosc in bloscs]
        yield from (chunk(choice, len(plain), stored) for choice, stored in encoded)
        filters = [*COMPRESSORS, {"shuffle": True, "fletcher32": True}, {"scaleoffset": 2 * (dtype == "<f8")}]
        filters += [{"compression": "szip", "compression_opts": (kind, 8)} for kind in ("ec", "nn")]
        yield from (filtered_chunk(values, dict(options)) for options in filters)
        for n, name in enumerate(["blosclz", "lz4", "zstd", "zlib"]):
            for shaped in (values, values.reshape(2, -1), np.zeros_like(values)):
                yield filtered_chunk(shaped, dict(hdf5plugin.Blosc2(name, filters=n)))
        if dtype != "<f8":
            yield filtered_chunk(values, n_bit(values))
    with tempfile.TemporaryDirectory() as name:
        first = files_in(samples.strax(Path(name), seed=1))[0]
        yield chunk(4, 5 * 20, first.read_bytes())


def main() -> None:
    warnings.simplefilter("ignore")
    texts = ((kind + text).encode() for kind, some in TEXTS.items() for text in some)
    for target, inputs in (
        {name: sources(name) for name in samples.WRITERS} | {"codecs": chunks(), "text": texts}
    ).items():
        folder = HERE / "corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        for content in inputs:
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main()
