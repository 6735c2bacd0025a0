"""What `nvidia-smi mig` lists."""

from collections.abc import Iterator

from gpuctl.demo.remote.smi.request import Exit, Request
from gpuctl.demo.state import mig
from gpuctl.model.gpu import GpuState

COMPUTE_PROFILE_IDS = {1: 0, 2: 1, 3: 2, 4: 3, 7: 4}
"""By compute slices."""

_GPU_INSTANCES = (
    " GPU instances:",
    " GPU   Name             Profile  Instance   Placement  ",
    "                          ID       ID       Start:Size",
)
_COMPUTE_INSTANCES = (
    " Compute instances:",
    " GPU     GPU       Name             Profile   Instance   Placement  ",
    "       Instance                       ID        ID       Start:Size",
    "         ID",
)
_PROFILES = (
    " GPU instance profiles:",
    " GPU   Name             ID    Instances   Memory     P2P  ",
    "                              Free/Total   GiB",
)


def in_mig_mode(request: Request) -> list[tuple[int, GpuState]]:
    if gpus := [(place, gpu) for place, gpu in request.reachable() if gpu.mig_mode]:
        return gpus
    raise Exit(0, "No MIG-enabled devices found.")


def gpu_instances(request: Request) -> Iterator[str]:
    geometry = request.machine.board.geometry
    rows = [
        f"{place:4}  MIG {one.profile:14}{geometry.profile(one.profile).id:4}{gi:9}{one.start:11}:{one.size}"
        for place, gpu in in_mig_mode(request)
        for gi, one in mig.gpu_instances(gpu).items()
    ]
    return _table(_GPU_INSTANCES, rows)


def compute_instances(request: Request) -> Iterator[str]:
    rows = []
    for place, gpu in in_mig_mode(request):
        for gi in mig.gpu_instances(gpu):
            start = 0
            for one in mig.compute_instances(gpu, gi):
                size = int(one.profile[0])
                ids = f"{COMPUTE_PROFILE_IDS[size]:4}{one.ci:10}{start:11}:{size}"
                rows.append(f"{place:4}{gi:7}       MIG {one.profile:14}{ids}")
                start += size
    return _table(_COMPUTE_INSTANCES, rows)


def profiles(request: Request) -> Iterator[str]:
    board, rows = request.machine.board, []
    for place, gpu in in_mig_mode(request):
        for profile in board.geometry.profiles:
            free = f"{min(len(mig.free_starts(board, gpu, profile)), profile.most)}/{profile.most}"
            gib = board.mig_mib[profile.size] / 1024
            rows.append(f"{place:4}  MIG {profile.name:14}{profile.id:2}     {free:11}{gib:<11.2f}No")
    return _table(_PROFILES, rows)


def placements(request: Request) -> Iterator[str]:
    for place, _ in in_mig_mode(request):
        for profile in request.machine.board.geometry.profiles:
            title = "Placements" if len(profile.starts) > 1 else "Placement "
            starts = ",".join(map(str, profile.starts))
            yield f"GPU {place:2} Profile ID {profile.id:2} {title}: {{{starts}}}:{profile.size}"


def _table(heading: tuple[str, ...], rows: list[str]) -> Iterator[str]:
    if not rows:
        raise Exit(
            6, f"No {'compute' if heading is _COMPUTE_INSTANCES else 'GPU'} instances found: Not Found"
        )
    width = len(heading[1])
    rule = f"+{'-' * width}+"
    yield from (rule, *(f"|{line:{width}}|" for line in heading), f"|{'=' * width}|")
    for row in rows:
        yield from (f"|{row:{width}}|", rule)
