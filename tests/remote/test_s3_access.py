"""Each way to authenticate to S3, against stand-ins. botocore is the reference for signatures."""

import itertools
import json
import pickle
import re
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import hyperslab as hs

URL = "s3://bucket/sample.nc"


def signer(request):
    """The key and region of a request whose signature is the one that botocore makes from `secret-of-KEY`."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([\w-]+)/s3/aws4_request, SignedHeaders=(.+), Signature=(\w+)"
    key, region, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    assert {name for name in request.headers if name.startswith("x-amz-")} <= set(names.split(";"))
    signed = {name: request.headers[name] for name in names.split(";")}
    reference = AWSRequest(request.method, f"http://{signed['host']}{request.target}", signed)
    reference.context["timestamp"] = signed["x-amz-date"]
    auth = S3SigV4Auth(Credentials(key, f"secret-of-{key}"), "s3", region)
    assert auth.signature(auth.string_to_sign(reference, auth.canonical_request(reference)), reference) == signature
    return key, region


def keys(name):
    return {"key": name, "secret": f"secret-of-{name}"}


@pytest.fixture
def s3(stand_in, sample, monkeypatch):
    """`s3(guard)` is the endpoint: a server of the sample, unless `guard(request)` has another answer."""

    def start(guard=lambda request: None):
        server = stand_in(lambda request: guard(request) or request.content(sample.content))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        return server

    return start


@pytest.fixture
def read(sample):
    return lambda url=URL, **options: np.testing.assert_array_equal(
        hs.open(url, storage_options=options)["x"][:], sample.values
    )


@pytest.fixture
def aws_files(tmp_path, monkeypatch):
    def write(credentials="", config=""):
        for name, text in {"AWS_SHARED_CREDENTIALS_FILE": credentials, "AWS_CONFIG_FILE": config}.items():
            (tmp_path / name).write_text(text)
            monkeypatch.setenv(name, str(tmp_path / name))

    return write


BOTO = {"aws_access_key_id": "A", "aws_secret_access_key": "secret-of-A", "aws_session_token": "T/+="}
EARTHDATA = {"accessKeyId": "A", "secretAccessKey": "secret-of-A", "sessionToken": "T/+="}


@pytest.mark.parametrize(
    "options",
    [
        {**keys("A"), "token": "T/+=", "default_block_size": 1, "anon": False, "profile": None},
        {"client_kwargs": BOTO},
        {"credentials": BOTO},
        {"credentials": {**EARTHDATA, "expiration": "2100-01-01 00:00:00+00:00"}},
        {"credentials": lambda: EARTHDATA},
    ],
)
def test_forms_of_credentials(s3, read, options):
    server = s3()
    read("s3://bucket/a b+c%20é?#.nc", requester_pays=True, **options)
    assert {signer(request) for request in server.requests} == {("A", "us-east-1")}
    assert {request.target for request in server.requests} == {"/bucket/a%20b%2Bc%2520%C3%A9%3F%23.nc"}
    assert server.sent("x-amz-security-token") == {"T/+="}
    assert server.sent("x-amz-request-payer") == {"requester"}


def test_options_come_before_variables_and_variables_before_files(s3, read, aws_files, monkeypatch):
    server = s3()

    def used(**options):
        server.requests.clear()
        read(**options)
        (only,) = {signer(request) for request in server.requests}
        return only

    aws_files(
        "# mine\r\n[default]\r\naws_access_key_id=D\r\naws_secret_access_key = secret-of-D\r\n",
        "[default]\nregion = eu-west-1\ns3 =\n  max_concurrent_requests = 9\n  region = wrong\n\n"
        "[profile Work]\nregion = us-west-2\nAWS_ACCESS_KEY_ID = W\naws_secret_access_key = secret-of-W\n",
    )
    assert used() == used(credentials={}) == ("D", "eu-west-1")
    monkeypatch.setenv("AWS_PROFILE", "Work")
    assert used() == ("W", "us-west-2")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "E")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret-of-E")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "ap-south-1")
    assert used() == ("E", "ap-south-1")
    assert used(profile="default") == used(credentials={"profile": "default"}) == ("D", "ap-south-1")
    assert used(**keys("O"), client_kwargs={"region_name": "sa-east-1"}) == ("O", "sa-east-1")


@pytest.mark.parametrize(
    "config", ["[default]\nendpoint_url = {}", "[default]\nservices = lab\n[services lab]\ns3 =\n  endpoint_url = {}"]
)
def test_endpoint_in_the_config_file(stand_in, sample, read, aws_files, monkeypatch, config):
    server = stand_in(lambda request: request.content(sample.content))
    # Should the setting be missed, the request ends at the stand-in all the same.
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    aws_files(config=config.format(server.url))
    read(anon=True)


def test_profiles_that_cannot_be_used_are_named(s3, read, aws_files):
    server = s3()
    aws_files(config="[profile sso]\nsso_session = lab\n")
    with pytest.raises(hs.UnsupportedError, match='sso_session in the AWS profile "sso"'):
        read(profile="sso")
    with pytest.raises(ValueError, match='no profile "absent"'):
        read(profile="absent")
    assert not server.requests


def test_anonymous_requests(s3, read, command, monkeypatch):
    server = s3()
    read(anon=True)
    read(credentials={"annon": True})
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    assert "500000" in command("info", URL).stdout.replace(",", "")
    assert server.sent("authorization") == {None}


def test_a_wrong_region_costs_one_request(s3, read):
    def guard(request):
        if signer(request)[1] != "us-west-2":
            return request.refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "us-west-2"})
        return None

    server = s3(guard)
    for _ in range(2):
        read("s3://far/sample.nc", **keys("A"))
    assert [signer(request)[1] for request in server.requests].count("us-east-1") == 1


def test_keys_are_renewed_once_when_the_server_calls_them_expired(s3, sample):
    expired, numbers = set(), itertools.count()
    s3(lambda request: signer(request)[0] in expired and request.refusal(400, "ExpiredToken"))
    renewing = hs.open(URL, storage_options={"credentials": lambda: keys(f"K{next(numbers)}")})["x"]
    fixed = hs.open(URL, storage_options=keys("K0"))["x"]
    expired.add("K0")
    np.testing.assert_array_equal(renewing[:], sample.values)
    assert next(numbers) == 2
    with pytest.raises(PermissionError, match=r"ExpiredToken.*renews"):
        fixed[:]


def test_keys_are_renewed_before_they_expire(s3):
    server, numbers = s3(), itertools.count()

    def renew():
        return {**keys(f"K{next(numbers)}"), "expiration": datetime.now(UTC) + timedelta(seconds=2)}

    array = hs.open(URL, storage_options={"credentials": renew})["x"]
    time.sleep(1.1)
    array[-1]
    assert [signer(request)[0] for request in (server.requests[0], server.requests[-1])] == ["K0", "K1"]


def test_a_rewritten_credentials_file_is_read_again(s3, sample, aws_files):
    expired, text = set(), "[default]\naws_access_key_id = {0}\naws_secret_access_key = secret-of-{0}\n"
    s3(lambda request: signer(request)[0] in expired and request.refusal(400, "ExpiredToken"))
    aws_files(text.format("OLD"))
    array = hs.open(URL)["x"]
    expired.add("OLD")
    aws_files(text.format("NEW"))
    assert array[-1] == sample.values[-1]


def test_a_failing_credentials_function(s3, read):
    def renew():
        raise RuntimeError("no answer from https://127.0.0.1/s3credentials?code=hunter2")

    s3()
    with pytest.raises(PermissionError, match=r"function raised RuntimeError: no answer from \S+/s3credentials$"):
        read(credentials=renew)


def test_instance_metadata_is_asked_only_when_turned_on(s3, stand_in, read, monkeypatch):
    def answer(request):
        if (request.method, request.target) == ("PUT", "/latest/api/token"):
            return 200, {}, b"ticket"
        assert request.headers["x-aws-ec2-metadata-token"] == "ticket"
        found = {"AccessKeyId": "I", "SecretAccessKey": "secret-of-I", "Token": "T"}
        role = request.target.removeprefix("/latest/meta-data/iam/security-credentials/")
        return 200, {}, {"": "reader", "reader": json.dumps(found)}[role].encode()

    server, metadata = s3(), stand_in(answer)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
    with pytest.raises(PermissionError, match="AWS_EC2_METADATA_DISABLED"):
        read(instance_metadata=True)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    with pytest.raises(PermissionError, match=r"no AWS credentials.*anon=True.*instance_metadata=True"):
        read()
    assert not metadata.requests
    read(instance_metadata=True)
    read(credentials={"role": True})
    assert {signer(request)[0] for request in server.requests} == {"I"}
    assert len(metadata.requests) == 6


def test_arrays_and_views_pickle_with_their_options(serve, sample):
    store = serve()
    view = hs.open(URL, storage_options=store.storage_options)["x"].view[-9:]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(view))[:], sample.values[-9:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "hunter2"}, "unknown storage option 'endpoint'; did you mean 'endpoint_url'"),
        ({"key": "hunter2"}, "both a key and a secret"),
        ({"key": "A", "secret": b"hunter2"}, "'secret' must be str, not bytes"),
        ({"key": "A", "secret": "B", "token": "hunter2\r\nx: y"}, "session token holds a character"),
        ({"anon": "False"}, "'anon' must be bool"),
        ({"anon": True, "timeout": 0}, "above zero"),
        ({"anon": True, "region": "a/b"}, "no region's name"),
        ({"anon": True, "endpoint_url": "http://me:hunter2@127.0.0.1"}, "without login or query"),
    ],
)
def test_bad_options_are_refused_without_being_shown(s3, read, options, message):
    server = s3()
    with pytest.raises(hs.ArgumentError, match=message) as caught:
        read(**options)
    assert "hunter2" not in str(caught.value)
    assert not server.requests
