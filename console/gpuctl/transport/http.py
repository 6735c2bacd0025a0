"""Calls to one HTTP server, each with a deadline and a limit on the size of its reply."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from gpuctl.model.errors import SourceError, UsageError

if TYPE_CHECKING:
    import httpx

MAX_REPLY_BYTES = 512 << 20


class Reply(Struct, frozen=True):
    status: int
    body: bytes


class HttpServer:
    """Redirects are not followed, since a token would go with them."""

    def __init__(self, url: str, *, option: str, timeout: float) -> None:
        """`url` is `http://`, `https://` or `unix:PATH`. `option` names where the user gave it."""
        self.url = url.strip()
        self.socket = _socket_path(self.url, option)
        self._option = option
        self._timeout = timeout
        self._client: httpx.AsyncClient | None = None

    async def call(
        self, method: str, path: str, headers: Mapping[str, str], body: str | None = None
    ) -> Reply:
        """Any status is a Reply. No reply is a SourceError."""
        import httpx  # It takes a tenth of a second, and most runs never need it.

        base = "http://localhost" if self.socket else self.url.rstrip("/")
        client = self._open()
        try:
            async with (
                asyncio.timeout(self._timeout),
                client.stream(method, base + path, headers=headers, content=body) as response,
            ):
                chunks, size = [], 0
                async for chunk in response.aiter_bytes():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                        raise SourceError(
                            f"{self.url} sent more than {MAX_REPLY_BYTES >> 20} MiB", f"Check {self._option}."
                        )
                return Reply(response.status_code, b"".join(chunks))
        except TimeoutError:
            cause = f"{self.url} did not answer within {self._timeout:g} s"
            raise SourceError(cause, "Check the server. If it is only slow, raise --timeout.") from None
        except (httpx.InvalidURL, UnicodeError):
            raise _bad_url(self._option, "is not a URL") from None
        except httpx.HTTPError as error:
            raise self._failure(error) from None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def _open(self) -> "httpx.AsyncClient":
        import httpx

        if self._client is None:
            # A kept connection can be closed just as a change is sent, and a change is never sent twice.
            limits = httpx.Limits(max_keepalive_connections=0)
            try:
                transport = httpx.AsyncHTTPTransport(uds=self.socket, limits=limits) if self.socket else None
                self._client = httpx.AsyncClient(transport=transport, limits=limits, timeout=None)
            except (OSError, ValueError, ImportError, httpx.InvalidURL):
                raise UsageError(
                    "The proxy or the certificates that the environment names cannot be used",
                    "Check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
                ) from None
        return self._client

    def _failure(self, error: "httpx.HTTPError") -> SourceError:
        import httpx

        if not isinstance(error, httpx.ConnectError):
            # The library's own words can quote a header, and so a token.
            return SourceError(
                f"The reply from {self.url} was cut short or is not HTTP ({type(error).__name__})",
                f"Check the server, and the scheme and port in {self._option}.",
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return SourceError(
                f"The certificate of {self.url} is not trusted: {error}",
                "Set SSL_CERT_FILE to your site's CA bundle, and use the name on the certificate.",
            )
        return SourceError(
            f"Cannot connect to {self.url}: {error}", f"Check {self._option}, and that the server is running."
        )


def _socket_path(url: str, option: str) -> str | None:
    """Checks the URL, and never repeats it: it could hold a secret."""
    if not url.isprintable():
        raise _bad_url(option, "holds a control character")
    if url.startswith("unix:"):
        path = url.removeprefix("unix:").removeprefix("//")
        if not path.startswith("/"):
            raise _bad_url(option, "names no absolute path")
        return path
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise _bad_url(option, "has a bad host or port") from None
    if parts.scheme not in ("http", "https"):
        raise _bad_url(option, "does not start with http://, https:// or unix:")
    if not parts.hostname or " " in url or port == 0:
        raise _bad_url(option, "has a bad host or port")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise _bad_url(option, "may not hold a user, a password or a query")
    return None


def _bad_url(option: str, problem: str) -> UsageError:
    return UsageError(f"{option} {problem}", "Write it as https://HOST:PORT, http://HOST:PORT or unix:/PATH.")
