"""Creating and destroying MIG instances, on one GPU."""

from collections.abc import Iterator

from gpuctl.demo.remote.smi.mig_tables import COMPUTE_PROFILE_IDS, in_mig_mode
from gpuctl.demo.remote.smi.request import IN_USE, Exit, Request
from gpuctl.demo.state import mig
from gpuctl.model.gpu import GpuState, MigInstance

_NO_ROOM, _BAD_ARGUMENT = "Insufficient Resources", "Invalid Argument"


def create_gpu_instance(request: Request) -> Iterator[str]:
    ((place, gpu),), board, wanted = in_mig_mode(request), request.machine.board, request.options["-cgi"]
    number, start = map(int, wanted.split(":"))
    profile = next((profile for profile in board.geometry.profiles if profile.id == number), None)
    unable = f"create a GPU instance on GPU {place:2} using profile {wanted}"
    if profile is None or start not in profile.starts:
        raise _failure(unable, "create GPU", _BAD_ARGUMENT)
    if start not in mig.free_starts(board, gpu, profile):
        raise _failure(unable, "create GPU", _NO_ROOM)
    made = mig.gpu_instance(board, profile, start)
    request.machine.change_gpu(place, mig=mig.with_rows(gpu, made.gi, made))
    yield (
        f"Successfully created GPU instance ID {made.gi:2} on GPU {place:2} "
        f"using profile MIG {profile.name} (ID {profile.id:2})"
    )
    if "-C" in request.options:
        yield from create_compute_instance(request._replace(options={"-gi": str(made.gi), "-cci": ""}))


def create_compute_instance(request: Request) -> Iterator[str]:
    place, gpu, instance = _chosen(request, "GPU")
    whole, wanted = int(instance.profile[0]), request.options["-cci"]
    sizes = {"": whole} | {str(number): size for size, number in COMPUTE_PROFILE_IDS.items() if size <= whole}
    where = f"on GPU {place:2} GPU instance ID {instance.gi:2} using profile"
    there = mig.compute_instances(gpu, instance.gi)
    if wanted not in sizes or sum(int(one.profile[0]) for one in there) + sizes[wanted] > whole:
        cause = _NO_ROOM if wanted in sizes else _BAD_ARGUMENT
        raise _failure(f"create a compute instance {where} {wanted or 'default'}", "create compute", cause)
    made = mig.compute_instance(gpu, instance, len(there), sizes[wanted])
    request.machine.change_gpu(place, mig=mig.with_rows(gpu, instance.gi, *there, made))
    yield (
        f"Successfully created compute instance ID {made.ci:2} {where} "
        f"MIG {made.profile} (ID {COMPUTE_PROFILE_IDS[sizes[wanted]]:2})"
    )


def destroy_compute_instances(request: Request) -> Iterator[str]:
    machine, (place, gpu, instance) = request.machine, _chosen(request, "compute")
    there = mig.compute_instances(gpu, instance.gi)
    if not there:
        raise Exit(6, "No compute instances found: Not Found")
    busy = {machine.devices[device].mig for device in machine.tasks}
    whats = {
        one: f"compute instance ID {one.ci:2} from GPU {place:2} GPU instance ID {one.gi:2}" for one in there
    }
    if held := next((one for one in there if one in busy), None):
        raise _failure(f"destroy {whats[held]}", "destroy compute", IN_USE)
    machine.change_gpu(place, mig=mig.with_rows(gpu, instance.gi, instance))
    return (f"Successfully destroyed {what}" for what in whats.values())


def destroy_gpu_instance(request: Request) -> Iterator[str]:
    """A compute instance, even an idle one, counts as a client."""
    place, gpu, instance = _chosen(request, "GPU")
    what = f"GPU instance ID {instance.gi:2} from GPU {place:2}"
    if mig.compute_instances(gpu, instance.gi):
        raise _failure(f"destroy {what}", "destroy GPU", IN_USE)
    request.machine.change_gpu(place, mig=mig.with_rows(gpu, instance.gi))
    yield f"Successfully destroyed {what}"


def _chosen(request: Request, kind: str) -> tuple[int, GpuState, MigInstance]:
    ((place, gpu),) = in_mig_mode(request)
    instance = mig.gpu_instances(gpu).get(int(request.options["-gi"]))
    if instance is None:
        raise Exit(6, f"No {kind} instances found: Not Found")
    return place, gpu, instance


def _failure(unable: str, task: str, cause: str) -> Exit:
    status = 2 if cause == _BAD_ARGUMENT else 255
    return Exit(status, f"Unable to {unable}: {cause}", f"Failed to {task} instances: {cause}")
