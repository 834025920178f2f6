"""Python file objects as sources."""

import gzip
import io
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
import s3fs

import hyperslab as hs


class Proxy:
    """Passes everything on, as the files of `earthaccess.open` do."""

    def __init__(self, file):
        self.file = file

    def __getattr__(self, name):
        return getattr(self.file, name)


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 50_000))


@pytest.mark.parametrize("kind", ["disk", "memory", "short reads", "gzip", "fsspec", "http", "s3fs", "proxy"])
def test_kinds_of_file(serve, folder, sample, kind):
    def on_s3():
        return s3fs.S3FileSystem(**serve().storage_options).open(sample.key)

    file = {
        "disk": lambda: (folder / sample.key).open("rb"),
        "memory": lambda: io.BytesIO(sample.content),
        "short reads": lambda: Trickle(sample.content),
        "gzip": lambda: gzip.open(io.BytesIO(gzip.compress(sample.content, 1))),  # noqa: SIM115
        "fsspec": lambda: fsspec.open(folder / sample.key).open(),
        "http": lambda: fsspec.open(serve().http(sample.key)).open(),
        "s3fs": on_s3,
        "proxy": lambda: Proxy(on_s3()),
    }[kind]()
    file.read(5)
    with hs.open(file) as source:
        np.testing.assert_array_equal(source["x"][:], sample.values)
    assert not file.closed
    file.close()


def test_a_small_selection_passes_by_fsspecs_cache(serve, folder, granule):
    store = serve()
    hs.open(s3fs.S3FileSystem(**store.storage_options).open(granule))["gt3l/heights/h_ph"][:10]
    assert store.stats()["bytes"] < (folder / granule).stat().st_size / 5


def test_threads_share_one_file_object(sample):
    file = Trickle(sample.content)
    with ThreadPoolExecutor(8) as pool:
        for values in pool.map(lambda _: hs.open(file)["x"][:], range(8)):
            np.testing.assert_array_equal(values, sample.values)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_does_not_seek_a_descriptor_that_it_shares(folder, sample):
    def in_child():
        assert by_offset[-1] == in_memory[-1] == sample.values[-1]
        with pytest.raises(hs.StorageError, match="after fork"):
            by_seeking[-1]

    with (folder / sample.key).open("rb") as file:
        by_offset, by_seeking, in_memory = (hs.open(f)["x"] for f in (file, Proxy(file), io.BytesIO(sample.content)))
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(30)
    assert child.exitcode == 0


def test_it_pickles_if_the_file_does(sample):
    array = pickle.loads(pickle.dumps(hs.open(io.BytesIO(sample.content))["x"]))
    assert array[-1] == sample.values[-1]


def test_failures_name_their_cause(sample, tmp_path):
    class Denied(io.BytesIO):
        name = "https://127.0.0.1/a.nc?key=hunter2"

        def read(self, size):
            raise PermissionError(f"403 for {self.name}")

    with pytest.raises(hs.AccessError, match=r"^https://127.0.0.1/a.nc: .* 403 for https://127.0.0.1/a.nc$"):
        hs.open(Denied(sample.content))
    with pytest.raises(hs.ArgumentError, match="mode 'rb'"):
        hs.open(io.StringIO("text"))

    file = io.BytesIO(sample.content)
    array = hs.open(file)["x"]
    file.truncate(2_000_000)
    with pytest.raises(hs.StorageError, match="gave 0 bytes"):
        array[:]
    file.close()
    with pytest.raises(hs.StorageError, match="closed file"):
        array[:]

    (tmp_path / "a.nc").write_bytes(sample.content)
    with (tmp_path / "a.nc").open("rb") as file:
        array = hs.open(file)["x"]
        (tmp_path / "a.nc").write_bytes(sample.content * 2)
        with pytest.raises(hs.StorageError, match="changed after it was opened"):
            array[:]
