import asyncio
import re
import socket
import subprocess
import sys

import pytest

from gpuctl.config.settings import Settings
from gpuctl.model.errors import GpuctlError, UsageError
from gpuctl.transport.endpoint import FixedEndpoint
from gpuctl.transport.ssh.config import Resolver
from gpuctl.transport.ssh.dialer import SshDialer
from tests.transport.ssh.site import USER, failure, free_port, public, says, until

RELAY = """\
import os, select, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while True:
    source = select.select([0, link.fileno()], [], [])[0][0]
    data = os.read(source, 65536) or sys.exit()
    os.write(link.fileno() if source == 0 else 1, data)
"""


def ssh_version():
    said = subprocess.run(["ssh", "-V"], capture_output=True, text=True).stderr
    return tuple(map(int, re.search(r"OpenSSH_(\d+)\.(\d+)", said).groups()))


async def test_a_config_with_equals_signs_quotes_in_comments_and_match_blocks_is_understood(site):
    tagged = "    Tag fleet\nMatch tagged fleet" if ssh_version() >= (9, 4) else "Match host gpu-*"
    site.configure(f"# the rack's jump settings\nHost gpu-*\n    Port = 2201\n{tagged}\n    User oncall\n")
    config = await Resolver(Settings(ssh_config=site.config)).host("gpu-3")
    assert (config.port, config.user) == (2201, "oncall")


async def test_includes_tokens_and_missing_identity_files_work_as_in_ssh(site):
    site.server("node")
    site.identity.rename(site.folder / f"{USER} at node")
    (site.folder / "more").write_text(f'IdentityFile "{site.folder}/%r at %n" # mine\r\n')
    site.configure(f"Include {site.folder}/more")
    assert await says(site.dialer(), "node") == "hello"


async def test_the_user_option_outranks_the_config(site):
    site.server("node")
    site.configure("User gpuctl-nobody")
    assert "gpuctl-nobody" in (await failure(site.dialer(), "node")).cause
    assert await says(site.dialer(user=USER), "node", "id", "-un") == USER


async def test_settings_are_resolved_once_for_each_host(site):
    site.server("node")
    site.configure(f'Match exec "echo >> {site.folder}/resolved"')
    dialer = site.dialer()
    assert [await failure(dialer, "node") for _ in range(3)] == [None] * 3
    assert (site.folder / "resolved").read_text() == "\n"


async def test_a_proxy_command_with_shell_syntax_goes_through_the_system_ssh(site):
    site.server("node")
    (site.folder / "relay.py").write_text(RELAY)
    site.configure(
        f"ProxyCommand sh -c 'touch {site.folder}/used && {sys.executable} {site.folder}/relay.py %p'"
    )
    assert await says(site.dialer(), "node") == "hello"
    assert (site.folder / "used").exists()


async def test_a_name_that_does_not_resolve_gives_way_to_the_schedulers_address(site, monkeypatch):
    def only_loopback(host, *arguments, real=socket.getaddrinfo):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    server = site.server("node")
    site.configure(f"Host gpu1\n Port {server.port}")
    dialer = site.dialer()
    assert "gpu1 does not resolve" in (await failure(dialer, "gpu1")).cause
    assert await says(dialer, "gpu1", address="127.0.0.1") == "hello"
    assert "HostName=127.0.0.1" in await dialer.shell_command("gpu1", "127.0.0.1")
    assert await says(dialer, "node", address="not-used") == "hello"


@pytest.mark.parametrize("way", ["", "BindAddress 127.0.0.1"])
async def test_a_closed_port_and_a_silent_one_are_network_failures(site, way):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = f"Host silent\n Port {silent.getsockname()[1]}\nHost closed\n Port {free_port()}"
        site.configure(f"{way}\nHostName 127.0.0.1\n{ports}")
        closed = await failure(site.dialer(), "closed")
        unanswered = await failure(site.dialer(timeout=0.3), "silent")
    assert (closed.kind, unanswered.kind) == ("network", "network")
    assert "Connection refused" in closed.cause
    assert unanswered.cause == "silent did not answer within 0.3 s"


async def test_logins_dropped_by_max_startups_are_tried_again(site):
    server = site.server("node", "MaxStartups 1")
    with socket.create_connection(("127.0.0.1", server.port)) as loiterer:
        dropped = server.count("MaxStartups")
        login = asyncio.create_task(failure(site.dialer(), "node"))
        await until(lambda: server.count("MaxStartups") > dropped or login.done())
        loiterer.close()
        assert await login is None


@pytest.mark.parametrize("name", ["-oProxyCommand=x", "a b", "$(x)", "", "a\nb"])
async def test_a_word_that_is_no_host_name_never_reaches_ssh(site, name):
    assert "is not a host name" in (await failure(site.dialer(), name)).cause


@pytest.mark.parametrize(
    ("settings", "config", "expected"),
    [
        ({"ssh_config": "missing"}, "", "Cannot read the SSH config .*missing. Give --ssh-config"),
        ({"ssh_config": "."}, "", "Cannot read the SSH config"),
        ({}, "Prot 22", "config: line 1: Bad configuration option: prot. Mend"),
        ({}, "Port many", "line 1: Bad port 'many'"),
        ({"jump": "a b"}, "", "'a b' is not a jump host"),
        ({"jump": "a,b:99999"}, "", "'b:99999' is not a jump host"),
        ({"jump": "-oX"}, "", "is not a jump host"),
        ({"user": "a;b"}, "", "is not a user name"),
    ],
)
async def test_bad_settings_are_one_line_of_bad_usage(site, settings, config, expected):
    site.configure(config)
    if "ssh_config" in settings:
        settings = {"ssh_config": site.folder / settings["ssh_config"]}
    with pytest.raises(UsageError, match=expected):
        await site.dialer(**settings).open(["node"])


async def test_a_machine_without_ssh_says_so(site, monkeypatch):
    monkeypatch.setenv("PATH", str(site.folder))
    with pytest.raises(UsageError, match="no `ssh` on PATH"):
        await site.dialer().open()


async def test_a_fixed_endpoint_needs_no_ssh_and_trusts_only_its_own_key(site, monkeypatch):
    server, other = site.server("node"), site.key("other")
    monkeypatch.setenv("PATH", str(site.folder))
    settings = Settings(ssh_config=site.folder / "missing", jump="never-used")
    dialer = SshDialer(
        settings, FixedEndpoint("127.0.0.1", server.port, public(server.host_key), site.identity)
    )
    await dialer.open([USER])
    assert await says(dialer, USER) == "hello"
    with pytest.raises(GpuctlError, match="no shell"):
        await dialer.shell_command(USER)
    impostor = SshDialer(settings, FixedEndpoint("127.0.0.1", server.port, public(other), site.identity))
    assert (await failure(impostor, USER)).kind == "host_key_changed"


def test_a_dialer_raises_the_descriptor_limit_and_leaves_asyncssh_for_later():
    program = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))
from gpuctl.config.settings import Settings
from gpuctl.transport.ssh.dialer import SshDialer
SshDialer(Settings())
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], "asyncssh" in sys.modules)
import gpuctl.transport.ssh.logins
"""
    ran = subprocess.run([sys.executable, "-Werror", "-c", program], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("512 False\n", "")
