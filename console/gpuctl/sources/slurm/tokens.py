"""The token for slurmrestd. It is held in memory only, and no message repeats it."""

import base64
import codecs
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from gpuctl.config.settings import Settings
from gpuctl.model.errors import SourceError, UsageError
from gpuctl.transport.local import LocalHost

MAX_TOKEN_BYTES = 64 << 10

_JWT = re.compile(r"(?<![\w-])eyJ[\w-]++\.([\w-]++)\.[\w-]++=*+(?![\w.])", re.ASCII)
_HOW = "Get one with `scontrol token`, and give it in SLURM_JWT, slurm_token_file or slurm_token_command."


class _Claims(msgspec.Struct):
    exp: float | None = None
    sun: str | None = None
    username: str | None = None


class Token:
    """A plain class, so that no repr shows the secret."""

    def __init__(self, text: str, origin: str) -> None:
        """`text` is the token alone, or in a line such as `export SLURM_JWT="..."`."""
        lines = [line for line in text.splitlines() if not line.lstrip("\ufeff \t").startswith("#")]
        found = {match[0]: match[1] for line in lines for match in _JWT.finditer(line)}
        if len(found) != 1:
            raise UsageError(f"{origin} gives {'more than one' if found else 'no whole'} token", _HOW)
        self.secret, payload = found.popitem()
        self.origin = origin
        try:
            claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
        except (ValueError, RecursionError):
            raise UsageError(f"{origin} gives a garbled token", _HOW) from None
        self.user = claims.sun or claims.username
        self._expires_at = claims.exp

    def refusal(self, *, certain: bool) -> SourceError:
        if self._expires_at and 0 < self._expires_at <= time.time():
            when = datetime.fromtimestamp(self._expires_at, UTC)
            return SourceError(f"The token from {self.origin} expired at {when:%F %T} UTC", _HOW)
        if not certain:
            return SourceError(
                f"slurmctld is down, or refused the token from {self.origin} (slurmrestd does not say which)",
                "Check that `sinfo` answers. If it does, get a new token with `scontrol token`.",
            )
        return SourceError(
            f"Slurm refused the token from {self.origin}",
            "Get a new one with `scontrol token` on this cluster, and check that slurm_user is its owner.",
        )


def no_token() -> UsageError:
    return UsageError("slurmrestd needs a token", _HOW)


def without_tokens(text: str) -> str:
    return re.sub(r"eyJ[\w.=-]*", "[token]", text)


async def read_token(settings: Settings) -> Token | None:
    """The config comes before SLURM_JWT, which may be left over from another cluster."""
    if path := settings.slurm_token_file:
        return Token(_decode(_read_file(path), "slurm_token_file"), "slurm_token_file")
    if command := settings.slurm_token_command:
        output = await _run_command(command, settings.timeout)
        return Token(_decode(output, "slurm_token_command"), "slurm_token_command")
    text = os.environ.get("SLURM_JWT", "").strip()
    return Token(text, "SLURM_JWT") if text else None


def _read_file(path: Path) -> bytes:
    try:
        # Opened without blocking, so that a pipe with no writer cannot hang the console.
        with open(
            path.expanduser(), "rb", opener=lambda name, mode: os.open(name, mode | os.O_NONBLOCK)
        ) as file:
            return file.read(MAX_TOKEN_BYTES + 1) or b""
    except OSError as error:
        cause = without_tokens(f"Cannot read slurm_token_file {path}: {error.strerror}")
        raise UsageError(cause, "Name a file that holds the output of `scontrol token`.") from None


async def _run_command(command: str, timeout: float) -> bytes:
    remedy = "Run it by hand: it must print a token without asking for anything."
    host = LocalHost()
    try:
        result = await host.run(("sh", "-c", command), timeout=timeout)
    except SourceError:
        raise SourceError(f"slurm_token_command did not finish within {timeout:g} s", remedy) from None
    finally:
        await host.close()
    if result.status:
        said = without_tokens(result.stderr.decode(errors="replace")).strip().rpartition("\n")[2][:200]
        raise SourceError(f"slurm_token_command failed: {said or f'exit status {result.status}'}", remedy)
    return result.stdout


def _decode(data: bytes, origin: str) -> str:
    if len(data) > MAX_TOKEN_BYTES:
        raise UsageError(f"{origin} gives more than {MAX_TOKEN_BYTES >> 10} KiB, which is no token", _HOW)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
