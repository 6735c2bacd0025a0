import tempfile
from pathlib import Path

import pytest

from tests.transport.ssh.site import open_site


@pytest.fixture
async def site(monkeypatch):
    monkeypatch.delenv("SSH_ASKPASS", raising=False)
    # pytest's own folders are too deep for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="site-", dir="/tmp") as folder:
        async with open_site(Path(folder)) as site:
            yield site
