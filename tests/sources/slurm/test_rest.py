"""Other versions of slurmrestd and its failures, replayed from captures by a loopback server."""

import contextlib
import json
import re

import pytest
from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.model.errors import SourceError, UsageError
from gpuctl.model.scheduling import ScheduledNode
from gpuctl.sources.slurm import site
from gpuctl.sources.slurm.rest import SlurmRest
from tests.sources.slurm.samples import CORPUS_FAILURES, jwt
from tests.transport.http_server import response, serving

TOKEN = jwt(sun="ada")


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("SLURM_JWT", TOKEN)


class Replay:
    def __init__(self, captures):
        self.folder = captures / "slurm-24.11"
        self.versions = {40, 41, 42}
        self.overrides = {}
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        version, noun = re.match(r"\w+ /slurm/v0\.0\.(\d+)/(\w+)", request).groups()
        if int(version) not in self.versions:
            return response(404, b"Unable find requested URL.")
        if noun in self.overrides:
            return self.overrides[noun]
        return response(200, (self.folder / f"rest-v0.0.42-{noun}.json").read_bytes())


@pytest.fixture
def replay(captures):
    return Replay(captures)


@contextlib.asynccontextmanager
async def rest(answer, socket=None, **settings):
    async with serving(answer, socket=socket) as url:
        scheduler = SlurmRest(Settings(slurm_url=url, **settings))
        try:
            yield scheduler
        finally:
            await scheduler.close()


async def test_the_newest_version_is_found_once_and_again_after_an_upgrade(replay):
    async with rest(replay) as slurm:
        first = await slurm.read()
        replay.requests.clear()
        assert await slurm.read() == first
        assert [request.split()[1] for request in replay.requests] == [
            "/slurm/v0.0.42/nodes",
            "/slurm/v0.0.42/jobs",
        ]
        replay.versions = {46}
        assert await slurm.read() == first
        replay.versions = set()
        with pytest.raises(SourceError, match=r"serves no nodes.*--slurm-url"):
            await slurm.read()


async def test_a_drain_is_sent_as_it_was_shown(replay):
    replay.overrides["node"] = response(200, b'{"errors":[],"warnings":[]}')
    async with rest(replay) as slurm:
        request = slurm.drain((await slurm.read_nodes())[0], 'Xid "79"')
        await slurm.send(request)
    assert replay.requests[-1].startswith("POST /slurm/v0.0.42/node/gpu-a01 ")
    assert replay.requests[-1].endswith(request.body)
    assert json.loads(request.body) == {"state": ["DRAIN"], "reason": 'Xid "79"'}


async def test_a_change_that_gets_no_reply_is_not_sent_again(replay):
    replay.overrides["node"] = b""
    async with rest(replay) as slurm:
        with pytest.raises(SourceError, match="may still have been made"):
            await slurm.send(slurm.resume((await slurm.read_nodes())[0]))
    assert sum(request.startswith("POST") for request in replay.requests) == 1


async def test_a_version_that_cannot_drain_says_what_can(replay):
    replay.versions = {38}
    async with rest(replay) as slurm:
        await slurm.read_nodes()
        with pytest.raises(SourceError, match=r"v0\.0\.38 cannot drain.*--login"):
            slurm.drain(ScheduledNode("n1"), "why")


@pytest.mark.parametrize("name", CORPUS_FAILURES)
async def test_a_published_failure_is_never_an_empty_queue(replay, corpus, name):
    status, cause = CORPUS_FAILURES[name]
    replay.overrides["jobs"] = response(status, (corpus / "slurm" / name).read_bytes())
    async with rest(replay) as slurm:
        with pytest.raises(SourceError, match=cause):
            await slurm.read()


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, b'{"nodes": [{"name": "n1"', "cut short"),
        (200, b"<html>Sign in</html>", "not slurmrestd's JSON"),
        (200, b'{"x":' + b"[" * 100_000, "not slurmrestd's JSON"),
        (200, b'{"nodes": [{"name": 3}]}', "None of Slurm's nodes"),
        (500, b'{"errors": [{"error": "Unspecified error"}], "nodes": []}', "slurmctld is down, or refused"),
        (502, b"bad\nheader " + TOKEN.encode(), r"502: bad header \[token\]\. Check"),
    ],
    ids=range(6),
)
async def test_an_unreadable_reply_gives_one_line(status, body, cause):
    async with rest(lambda _: response(status, body)) as slurm:
        with pytest.raises(SourceError, match=cause):
            await slurm.read_nodes()


async def test_partitions_that_cannot_be_read_cost_nothing_else(replay, monkeypatch):
    monkeypatch.setattr(site, "MAX_AGE_S", 0)
    monkeypatch.setattr(site, "RETRY_S", 0)
    failure = {"description": "Slurmdb query failed", "error": "Header lengths are longer than data received"}
    async with rest(replay) as slurm:
        healthy = await slurm.read()
        replay.overrides["partitions"] = response(502, json.dumps({"errors": [failure]}).encode())
        during = await slurm.read()
        replay.overrides.clear()
        assert await slurm.read() == healthy == replace(during, warnings=())
    (warning,) = during.warnings
    assert re.match(r"Cannot read Slurm's partitions.*Check that slurmdbd", warning)


async def test_one_bad_job_costs_only_itself(replay):
    jobs = [{"job_id": 1, "job_state": ["PENDING"]}, {"job_id": "two"}, None]
    replay.overrides["jobs"] = response(200, json.dumps({"jobs": jobs}).encode())
    async with rest(replay) as slurm:
        schedule = await slurm.read()
    assert ([job.id for job in schedule.jobs], schedule.skipped) == (["1"], 2)


async def test_a_token_that_stops_working_is_replaced_within_the_same_read(replay, tmp_path):
    path, accepted = tmp_path / "token", [TOKEN]
    path.write_text(TOKEN)

    def answer(request):
        return replay(request) if accepted[-1] in request else response(401, b"Authentication failure")

    async with rest(answer, slurm_token_file=path) as slurm:
        nodes = await slurm.read_nodes()
        accepted.append(jwt(sun="ada", iat=1))
        path.write_text(accepted[-1])
        assert await slurm.read_nodes() == nodes


async def test_only_a_socket_is_tried_without_a_token(replay, monkeypatch, tmp_path_factory):
    monkeypatch.delenv("SLURM_JWT")
    async with rest(replay) as slurm:
        with pytest.raises(UsageError, match=r"needs a token.*scontrol token"):
            await slurm.read_nodes()
    assert not replay.requests
    async with rest(replay, socket=tmp_path_factory.mktemp("s") / "s") as slurm:
        assert len(await slurm.read_nodes()) == 6


async def test_slurm_user_overrides_the_name_in_the_token(replay):
    async with rest(replay, slurm_user="bob") as slurm:
        await slurm.read_nodes()
    assert "X-SLURM-USER-NAME: bob\r\n" in replay.requests[-1]
