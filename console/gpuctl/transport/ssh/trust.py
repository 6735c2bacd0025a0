"""Decides whether a host's key is to be trusted, step by step as `ssh` does in batch mode."""

import base64
import ipaddress
from collections.abc import Callable
from pathlib import Path

from gpuctl.transport.ssh import failures
from gpuctl.transport.ssh.config import HostConfig
from gpuctl.transport.ssh.failures import NeedsSystemSsh
from gpuctl.transport.ssh.known_hosts import Entry, KnownHostsFile, key_type
from gpuctl.transport.ssh.library import HOST_KEY_ALGORITHMS, OpenSshCertificate, asyncssh

_CERTIFICATE = "-cert-v01@openssh.com"
_HOST_CERTIFICATE = 2


class Trust:
    """For one login. `address` is the host's, where it was reached directly."""

    def __init__(
        self, config: HostConfig, open_file: Callable[[Path], KnownHostsFile], address: str | None
    ) -> None:
        self._config = config
        self._user_files = [open_file(path) for path in _paths(config, "userknownhostsfile")]
        self._files = self._user_files + [open_file(path) for path in _paths(config, "globalknownhostsfile")]
        self._checking = config.get("stricthostkeychecking")  # `None` is "no".
        alias = config.raw("hostkeyalias")
        self._principal = (alias or config.hostname).lower()
        self._known_as = self._principal if alias else self._with_port(self._principal)
        checks_address = (
            address and config.get("checkhostip") and not ipaddress.ip_address(address).is_loopback
        )
        self._address = self._with_port(address) if address and checks_address else None

    def algorithms(self) -> list[str]:
        """In ssh's order, so that the host shows us the key that it would show ssh."""
        allowed = [name for name in self._config.names("hostkeyalgorithms") if name in HOST_KEY_ALGORITHMS]
        if not allowed:
            raise NeedsSystemSsh
        entries = self._entries(self._known_as)
        known = {key_type(entry.key) for entry in entries if not entry.marker}
        has_authority = any(entry.marker == "@cert-authority" for entry in entries)
        if _plain_type(allowed[0]) in known:
            return allowed
        return sorted(
            allowed,
            key=lambda name: not (_plain_type(name) in known or (has_authority and _CERTIFICATE in name)),
        )

    def judge(self, shown: bytes) -> asyncssh.SSHKey:
        """The key that the host must prove it holds. Raises DialError or NeedsSystemSsh."""
        text = key_type(shown).encode() + b" " + base64.b64encode(shown)
        try:
            if not key_type(shown).endswith(_CERTIFICATE):
                key, certificate = asyncssh.import_public_key(text), None
            else:
                certificate = asyncssh.import_certificate(text)
                key = certificate.key
        except ValueError:
            raise NeedsSystemSsh from None
        if getattr(key.pyca_key, "key_size", 1 << 16) < self._least_bits(key):
            raise NeedsSystemSsh
        if not (isinstance(certificate, OpenSshCertificate) and self._certified(certificate, shown)):
            self._judge_plain(key.public_data)
        return key

    def _least_bits(self, key: asyncssh.SSHKey) -> int:
        return int(self._config.get("requiredrsasize") or 1024) if key.get_algorithm() == "ssh-rsa" else 0

    def _certified(self, certificate: OpenSshCertificate, shown: bytes) -> bool:
        authority = certificate.signing_key.public_data
        # A certificate ends with its authority's key, and then the length of the signature and the signature.
        signature = shown[shown.rindex(authority) + len(authority) + 4 :]
        entries = self._entries(self._known_as)
        if not _keys(entries, "@cert-authority") and not _keys(entries, ""):
            entries = entries + self._entries(self._principal)
        if _keys(entries, "@revoked") & {authority, certificate.key.public_data, shown}:
            raise failures.key_revoked(self._config.name)
        if authority not in _keys(entries + self._entries(self._principal), "@cert-authority"):
            return False
        try:
            certificate.validate(_HOST_CERTIFICATE, self._principal)
        except ValueError:
            raise NeedsSystemSsh from None
        # Versions of ssh differ over anything less plain than this, so the one installed decides.
        if (
            authority not in _keys(entries, "@cert-authority")
            or self._principal not in certificate.principals
            or certificate.options
            or key_type(signature) not in self._config.names("casignaturealgorithms")
        ):
            raise NeedsSystemSsh
        return True

    def _judge_plain(self, key: bytes) -> None:
        name = self._config.name
        entries = self._entries(self._known_as)
        if key in _keys(entries, "@revoked"):
            raise failures.key_revoked(name)
        self._refuse_another(key, entries, self._known_as)
        if self._address:
            self._refuse_another(key, self._entries(self._address), self._address)
        if _keys(entries, ""):
            return
        without_port = self._entries(self._principal)
        if key in _keys(without_port, "@revoked"):
            raise failures.key_revoked(name)
        if key in _keys(without_port, ""):
            return
        if self._checking not in (None, "accept-new"):
            raise failures.key_unknown(name)
        if not self._user_files:
            raise NeedsSystemSsh
        self._user_files[0].add(self._known_as, key, hashed=bool(self._config.get("hashknownhosts")))

    def _refuse_another(self, key: bytes, entries: list[Entry], known_as: str) -> None:
        plain = [entry for entry in entries if not entry.marker]
        if self._checking and plain and key not in _keys(plain, ""):
            raise failures.key_changed(self._config.name, known_as, str(plain[0].file))

    def _entries(self, name: str) -> list[Entry]:
        return [entry for file in self._files for entry in file.entries(name)]

    def _with_port(self, name: str) -> str:
        return name if self._config.port == 22 else f"[{name}]:{self._config.port}"


def _keys(entries: list[Entry], marker: str) -> set[bytes]:
    return {entry.key for entry in entries if entry.marker == marker}


def _plain_type(algorithm: str) -> str:
    plain = algorithm.removesuffix(_CERTIFICATE)
    return "ssh-rsa" if plain.startswith("rsa-sha2-") else plain


def _paths(config: HostConfig, key: str) -> list[Path]:
    words = (config.get(key) or "").split()
    if not all(word.startswith(("/", "~")) for word in words):
        raise NeedsSystemSsh  # `ssh -G` prints a path with a space in it just like two paths.
    return [config.path(word) for word in words]
