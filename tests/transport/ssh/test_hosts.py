"""One contract, for every way of reaching a host."""

import asyncio
import os
import signal

import pytest

from gpuctl.model.errors import DialError, SourceError
from gpuctl.transport import capture
from gpuctl.transport.local import LocalHost
from gpuctl.transport.ssh.library import BASE_OPTIONS
from gpuctl.transport.ssh.remote import RemoteHost
from gpuctl.transport.ssh.system import SystemHost
from tests.transport.ssh.site import until

NOISY = 'ForceCommand echo Welcome; printf "no newline"; echo warning >&2; eval "$SSH_ORIGINAL_COMMAND"'
INTERACTIVE = "RequestTTY force\nRemoteCommand tmux attach\nLogLevel QUIET\nSetEnv GPUCTL_SITE=tokyo\n"


async def connect(site, way, lines=""):
    server = site.server("node", lines)
    site.configure(INTERACTIVE + ("BindAddress 127.0.0.1" if way is SystemHost else ""))
    host = await site.dialer().connect("node")
    assert isinstance(host, way)
    return server, host


@pytest.fixture(params=[LocalHost, RemoteHost, SystemHost])
async def host(request, site):
    host = LocalHost() if request.param is LocalHost else (await connect(site, request.param))[1]
    yield host
    await host.close()


async def test_a_command_gives_its_status_and_output(host):
    script = 'cat; printf "%s|%s" "$GREETING" "$1"; echo oops >&2; exit 3'
    result = await host.run(["sh", "-c", script, "sh", "a\n'b' $c"], timeout=30, env={"GREETING": "x y"})
    assert (result.status, result.stdout, result.stderr) == (3, b"x y|a\n'b' $c", b"oops\n")
    assert (await host.run(["gpuctl-no-such-command"], timeout=30)).status == 127
    assert len((await host.run(["head", "-c", "5000000", "/dev/zero"], timeout=30)).stdout) == 5_000_000


async def test_a_command_that_is_slow_or_endless_is_given_up_and_the_host_still_serves(host, monkeypatch):
    with pytest.raises(SourceError, match=r"sleep on .* did not finish within 0\.2 s"):
        await host.run(["sleep", "1"], timeout=0.2)
    monkeypatch.setattr(capture, "MAX_OUTPUT_BYTES", 1 << 20)
    with pytest.raises(SourceError, match="printed more than 1 MiB"):
        await host.run(["yes"], timeout=30)
    assert (await host.run(["true"], timeout=30)).status == 0


async def test_a_started_command_converses_until_its_input_ends(host):
    output = bytearray()
    channel = await host.start(["cat"], output.extend)
    channel.write(b"ping")
    await until(lambda: output == b"ping")
    channel.end_input()
    assert (await channel.wait()).status == 0
    channel.write(b"too late")
    channel.close()


async def test_a_signal_shows_in_the_status(host):
    status = (await host.run(["sh", "-c", "kill -TERM $$"], timeout=30)).status
    assert status == (255 if isinstance(host, SystemHost) else 143)  # ssh does not pass on the signal.


async def test_closing_a_host_ends_the_input_of_its_commands(host, site):
    output = bytearray()
    await host.start(["sh", "-c", 'echo up; cat; touch "$0"', str(site.folder / "ended")], output.extend)
    await until(lambda: output)
    await host.close()
    assert await until((site.folder / "ended").exists)


async def test_a_local_command_that_ignores_its_input_is_killed_on_close(monkeypatch):
    monkeypatch.setattr("gpuctl.transport.child.GRACE_S", 0.2)
    host, output = LocalHost(), bytearray()
    channel = await host.start(["sh", "-c", "echo $$; exec sleep 60"], output.extend)
    pid = int(await until(lambda: output))
    await host.close()
    assert (await channel.wait()).status == 137
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize("way", [RemoteHost, SystemHost])
async def test_set_env_arrives_and_login_noise_is_left_out(site, way):
    server, host = await connect(site, way, NOISY)
    results = [await host.run(["printenv", "GPUCTL_SITE"], timeout=30) for _ in range(2)]
    await host.close()
    assert {(result.stdout, result.stderr) for result in results} == {(b"tokyo\n", b"")}
    assert server.logins == 1


@pytest.mark.parametrize("way", [RemoteHost, SystemHost])
async def test_a_cut_link_is_an_error_and_never_a_status(site, way):
    server, host = await connect(site, way)
    output = bytearray()
    channel = await host.start(["sh", "-c", "echo up; cat"], output.extend)
    await until(lambda: output)
    server.daemon.send(signal.SIGKILL, lambda process: process.name().startswith("sshd"))
    with pytest.raises(DialError, match="was lost"):
        await asyncio.wait_for(channel.wait(), 30)
    with pytest.raises(DialError, match="was lost"):
        await host.run(["true"], timeout=30)
    await host.close()


async def test_a_link_that_goes_silent_is_noticed(site, monkeypatch):
    monkeypatch.setitem(BASE_OPTIONS, "keepalive_interval", 0.3)
    server, host = await connect(site, RemoteHost)
    channel = await host.start(["cat"], lambda data: None)
    server.daemon.send(signal.SIGSTOP)
    with pytest.raises(DialError, match="was lost"):
        await asyncio.wait_for(channel.wait(), 30)
    await host.close()
