"""Against SeaweedFS, which checks signatures."""

import numpy as np
import pytest
import s3fs

import hyperslab as hs


@pytest.fixture(scope="module")
def files(real_s3):
    return s3fs.S3FileSystem(**real_s3.storage_options)


@pytest.mark.parametrize("key", ["bucket/sample.nc", "bucket/a b/c+d=é,(%41)&~.nc"])
def test_signed_reads(real_s3, files, sample, key):
    files.pipe(key, sample.content)
    array = hs.open(real_s3.s3(key), storage_options=real_s3.storage_options)["x"]
    np.testing.assert_array_equal(array[:], sample.values)


def test_a_presigned_url(real_s3, files, sample):
    files.pipe("bucket/signed.nc", sample.content)
    signing = s3fs.S3FileSystem(**real_s3.storage_options, config_kwargs={"signature_version": "s3v4"})
    np.testing.assert_array_equal(hs.open(signing.url("bucket/signed.nc"))["x"][:], sample.values)


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ({"secret": "hunter2"}, "SignatureDoesNotMatch"),
        ({"key": "hunter2"}, "InvalidAccessKeyId"),
        ({"anon": True}, ""),
    ],
)
def test_wrong_keys(real_s3, files, sample, wrong, code):
    files.pipe("bucket/private.nc", sample.content)
    with pytest.raises(PermissionError, match=f"s3://bucket/private.nc: access denied .HTTP 403 {code}") as caught:
        hs.open("s3://bucket/private.nc", storage_options=real_s3.storage_options | wrong)
    assert "hunter2" not in str(caught.value)


def test_absent_and_replaced_objects(real_s3, files, sample):
    with pytest.raises(FileNotFoundError):
        hs.open("s3://bucket/changing.nc", storage_options=real_s3.storage_options)
    files.pipe("bucket/changing.nc", sample.content)
    array = hs.open("s3://bucket/changing.nc", storage_options=real_s3.storage_options)["x"]
    files.pipe("bucket/changing.nc", sample.content[:-8] + bytes(8))
    with pytest.raises(hs.StorageError, match="changed after it was opened"):
        array[:]


def test_the_command_takes_its_settings_from_the_environment(real_s3, files, sample, command, tmp_path, monkeypatch):
    files.pipe("bucket/command.nc", sample.content)
    for name, value in real_s3.environment.items():
        monkeypatch.setenv(name, value)
    command("read", "s3://bucket/command.nc", "x", "-o", tmp_path / "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), sample.values)
