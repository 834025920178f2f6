"""Web servers as users meet them: logins, redirects, signed URLs, proxies, certificates and missing features."""

import base64
import functools
import http.server
import shutil
import subprocess
import threading

import numpy as np
import pytest
import slow_store

import hyperslab as hs

BASIC = "Basic " + base64.b64encode(b"me:hunter2@").decode()


@pytest.fixture
def read(sample):
    return lambda url, **options: np.testing.assert_array_equal(
        hs.open(url, storage_options=options)["x"][:], sample.values
    )


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    return (tmp_path / "netrc").write_text


@pytest.mark.parametrize(
    "options",
    [
        {"bearer_token": "T\n"},
        {"credentials": "T"},
        {"headers": {"Authorization": "Bearer T"}},
        {"client_kwargs": {"headers": {"Authorization": "Bearer T"}}},
    ],
)
def test_a_token_goes_once_to_the_named_host_and_to_no_other(stand_in, sample, read, netrc, options):
    netrc("default login me password hunter2")
    storage = stand_in(lambda request: request.content(sample.content))
    signed = f"/signed?{slow_store.SIGNATURE}"
    archive = stand_in(lambda request: (303, {"Location": storage.url + signed, "Set-Cookie": "session=1"}, b""))
    read(f"{archive.url}/a.nc", **options)
    assert [request.headers["authorization"] for request in archive.requests] == ["Bearer T"]
    assert storage.sent("authorization") == storage.sent("cookie") == storage.sent("referer") == {None}
    assert {request.target for request in storage.requests} == {signed}


def test_tokens_from_the_environment(stand_in, sample, read, monkeypatch):
    server = stand_in(lambda request: request.content(sample.content))
    monkeypatch.setenv("EARTHDATA_TOKEN", "only-for-nasa")
    read(f"{server.url}/a.nc")
    assert server.sent("authorization") == {None}
    monkeypatch.setenv("HYPERSLAB_BEARER_TOKEN", "T")
    read(f"{server.url}/a.nc")
    assert server.sent("authorization") == {None, "Bearer T"}


def test_an_expired_redirect_is_followed_again_by_one_request(stand_in, sample):
    valid = ["/signed?n=1"]
    storage = stand_in(lambda r: r.content(sample.content) if r.target == valid[0] else r.refusal(403, "AccessDenied"))
    archive = stand_in(lambda request: (307, {"Location": storage.url + valid[0]}, b""))
    array = hs.open(f"{archive.url}/a.nc")["x"]
    valid[0] = "/signed?n=2"
    np.testing.assert_array_equal(array[:], sample.values)
    assert len(archive.requests) == 2


def test_earthdata_login_through_netrc_and_a_cookie(stand_in, sample, read, netrc):
    def archive_answer(request):
        if request.target == "/login?code=1":
            return 302, {"Location": "/a.nc", "Set-Cookie": "session=yes; Path=/; HttpOnly"}, b""
        if request.headers.get("cookie") == "session=yes":
            return 303, {"Location": f"{storage.url}/a.nc?{slow_store.SIGNATURE}"}, b""
        return 302, {"Location": f"{login.url}/oauth"}, b""

    def login_answer(request):
        if request.headers.get("authorization") == BASIC:
            return 302, {"Location": f"{archive.url}/login?code=1"}, b""
        return 401, {}, b""

    storage = stand_in(lambda request: request.content(sample.content))
    archive, login = stand_in(archive_answer), stand_in(login_answer)
    with pytest.raises(PermissionError, match=r"HTTP 401.*bearer token, a login in \.netrc"):
        read(f"{archive.url}/a.nc")
    netrc("machine 127.0.0.1 login me hunter2@")
    with pytest.raises(PermissionError, match="malformed") as caught:
        read(f"{archive.url}/a.nc")
    assert "hunter2" not in str(caught.value)
    netrc("machine 127.0.0.1\n  login me\n  password hunter2@\n")
    read(f"{archive.url}/a.nc")
    assert storage.sent("authorization") == {None}


@pytest.mark.parametrize("status", [206, 400, 403, 404, 503])
def test_no_secret_of_a_url_is_shown(stand_in, sample, command, status):
    server = stand_in(lambda r: r.content(sample.content) if status == 206 else r.refusal(status, "Refused"))
    url = server.url.replace("://", "://me:hunter2%40@") + "/a.nc?key=hunter2"
    try:
        file = hs.open(url, storage_options={"timeout": 0.3})
        shown = f"{file!r} {file['x']!r} {file.source}"
    except hs.Error as error:
        shown = f"{error!r}"
    if status != 503:
        done = command("info", url, "--json", "--stats", status=int(status != 206))
        shown += done.stdout + done.stderr
    assert f"{server.url}/a.nc" in shown
    assert "hunter2" not in shown
    assert server.sent("authorization") == {BASIC}


@pytest.mark.parametrize("url", ["http://me:hunter2@/", "s3://A:hunter2/x@bucket/a", "gs://b/a?key=hunter2"])
def test_no_secret_of_a_refused_url_is_shown(url):
    with pytest.raises(ValueError, match="://") as caught:
        hs.open(url)
    assert "hunter2" not in str(caught.value)


def test_a_presigned_url_keeps_its_query_and_needs_no_head(serve, sample, read):
    store = serve(require_query=slow_store.SIGNATURE, refuse_head=True)
    read(f"{store.http(sample.key)}?{slow_store.SIGNATURE}")


def test_a_server_that_ignores_ranges_sends_the_file_once(serve, sample, read):
    store = serve(ignore_range=True)
    read(store.http(sample.key))
    assert (store.stats()["requests"], store.stats()["bytes"]) == (1, len(sample.content))
    read(serve(ignore_range=True, cut=0.5).http(sample.key))


def test_pythons_own_web_server(folder, sample, read):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        read(f"http://127.0.0.1:{server.server_port}/{sample.key}")
        with pytest.raises(hs.Error, match="folder"):
            hs.open(f"http://127.0.0.1:{server.server_port}/bucket")
        server.shutdown()


def test_a_server_that_shortens_ranges(stand_in, sample, read):
    def answer(request):
        first = int(request.headers["range"][6:].split("-")[0])
        request.headers["range"] = f"bytes={first}-{first + 99_999}"
        return request.content(sample.content)

    read(f"{stand_in(answer).url}/a.nc")


def test_endless_redirects(stand_in):
    with pytest.raises(OSError, match="redirects without end"):
        hs.open(stand_in(lambda request: (302, {"Location": "/again"}, b"")).url + "/a.nc")


def test_a_proxy(stand_in, sample, command, monkeypatch):
    origin, proxy = (stand_in(lambda request: request.content(sample.content)) for _ in range(2))
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    command("info", f"{origin.url}/a.nc")
    assert {request.target for request in proxy.requests} == {f"{origin.url}/a.nc"}
    assert not origin.requests


def test_certificates(stand_in, sample, read, command, require, tmp_path, monkeypatch):
    require(shutil.which("openssl"), "the openssl command")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    making += " -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    plain = stand_in(lambda request: request.content(sample.content))

    def answer(request):
        return (302, {"Location": plain.url}, b"") if request.target == "/down" else request.content(sample.content)

    url = stand_in(answer, (certificate, key)).url
    with pytest.raises(hs.Error, match="ertificate"):
        read(f"{url}/a.nc")
    read(f"{url}/a.nc", verify=certificate)
    read(f"{url}/a.nc", client_kwargs={"verify": False})
    with pytest.raises(OSError, match="not encrypted"):
        read(f"{url}/down", verify=certificate)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    read("s3://bucket/a.nc", endpoint_url=url, anon=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    command("info", f"{url}/a.nc")
