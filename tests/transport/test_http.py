import gzip
import shutil
import ssl
import subprocess
import sys

import pytest

from gpuctl.model.errors import SourceError, UsageError
from gpuctl.transport import http
from gpuctl.transport.http import HttpServer, Reply
from tests.transport.http_server import response, serving


async def get(url, timeout=30):
    server = HttpServer(url, option="--url", timeout=timeout)
    try:
        return await server.call("GET", "/x", {"X-Token": "secret"})
    finally:
        await server.close()


def first_line(request):
    return response(200, request.partition("\r\n")[0].encode())


async def test_a_path_in_the_url_is_kept():
    async with serving(first_line) as url:
        assert await get(f" {url}/api/\n") == Reply(200, b"GET /api/x HTTP/1.1")


async def test_a_unix_socket_serves_in_both_spellings(tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "s"
    async with serving(first_line, socket=socket):
        assert await get(f"unix:{socket}") == await get(f"unix://{socket}") == Reply(200, b"GET /x HTTP/1.1")


@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl")
async def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    async with serving(first_line, tls=tls) as url:
        with pytest.raises(SourceError, match=r"not trusted.*SSL_CERT_FILE"):
            await get(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert (await get(url)).status == 200
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
        with pytest.raises(UsageError, match="SSL_CERT_FILE"):
            await get(url)


async def test_a_redirect_is_not_followed():
    async with serving(lambda _: response(302, b"", "Location: /elsewhere")) as url:
        assert (await get(url)).status == 302


async def test_a_silent_server_meets_the_deadline():
    async with serving(lambda _: None) as url:
        with pytest.raises(SourceError, match=r"did not answer within 0\.5 s"):
            await get(url, timeout=0.5)


async def test_a_stopped_server_is_named_with_the_option():
    async with serving(first_line) as url:
        pass
    with pytest.raises(SourceError, match=r"Cannot connect to http://127.*Check --url"):
        await get(url)


@pytest.mark.parametrize("reply", [response(200, b"whole")[:-2], b"SSH-2.0-secret\r\n\r\n", b""])
async def test_a_broken_reply_is_an_error_that_quotes_nothing(reply):
    async with serving(lambda _: reply) as url:
        with pytest.raises(SourceError, match="cut short or is not HTTP") as caught:
            await get(url)
    assert "secret" not in str(caught.value)


async def test_the_size_limit_counts_what_a_reply_unpacks_to(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1 << 20)
    packed = response(200, gzip.compress(bytes(2 << 20)), "Content-Encoding: gzip")
    async with serving(lambda _: packed) as url:
        with pytest.raises(SourceError, match="more than 1 MiB"):
            await get(url)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:6820",
        "ftp://127.0.0.1",
        "http://",
        "http://127.0.0.1:port",
        "http://127.0.0.1:70000",
        "http://[::1",
        "http://127.0.0.1/a b",
        "http://127.0.0.1/\x1b",
        "http://me:secret@127.0.0.1",
        "http://127.0.0.1?token=secret",
        "unix:relative",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError, match=r"^--url .*Write it as") as caught:
        HttpServer(url, option="--url", timeout=1)
    assert "secret" not in str(caught.value)


def test_importing_does_not_load_httpx():
    check = "import sys, gpuctl.sources.slurm.rest; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
