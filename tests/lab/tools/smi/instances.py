"""Creating and destroying MIG instances: one at a time, up to the first that fails.

Unconfirmed: the statuses of failures, which are the manual's general ones.
"""

from tests.lab.hardware.state import add_instance, free_starts
from tests.lab.tools.smi.session import IN_USE, NO_PERMISSION, Exit

NO_ROOM, BAD_ARGUMENT = "Insufficient Resources", "Invalid Argument"
STATUSES = {BAD_ARGUMENT: 2, NO_PERMISSION: 4, NO_ROOM: 255, IN_USE: 255}
COMPUTE_PROFILE_IDS = {1: 0, 2: 1, 3: 2, 4: 3, 7: 4}
"""By slices."""
SINGLE_SLICE_ORDER = (6, 4, 5, 0, 1, 2, 3)
"""The driver's, as far as the MIG guide shows it. It is why `19,19,14,9` fails."""


def _failure(unable, task, cause):
    return Exit(STATUSES[cause], f"Unable to {unable}: {cause}", f"Failed to {task} instances: {cause}")


def compute_name(instance, slices):
    return (
        f"MIG {instance.profile}"
        if slices == int(instance.profile[0])
        else f"MIG {slices}c.{instance.profile}"
    )


def create_gpu_instances(session):
    by_name = {name: p for p in session.model.profiles for name in (str(p.id), p.name, f"MIG {p.name}")}
    for gpu in session.in_mig_mode():
        for wanted in session.options["-cgi"].split(","):
            name, _, place = wanted.partition(":")
            unable = f"create a GPU instance on GPU {session.index(gpu):2} using profile {wanted}"
            profile = by_name.get(name)
            if not session.root:
                raise _failure(unable, "create GPU", NO_PERMISSION)
            if not profile or place not in ("", *map(str, profile.starts)):
                raise _failure(unable, "create GPU", BAD_ARGUMENT)
            starts = [s for s in free_starts(gpu, session.model, profile) if place in ("", str(s))]
            if not starts:
                raise _failure(unable, "create GPU", NO_ROOM)
            start = min(starts, key=SINGLE_SLICE_ORDER.index) if profile.size == 1 else starts[0]
            instance = add_instance(gpu, session.model, f"{profile.name}:{start}")
            instance.compute = []
            session.say(
                f"Successfully created GPU instance ID {instance.gi:2} on GPU {session.index(gpu):2} "
                f"using profile MIG {profile.name} (ID {profile.id:2})"
            )
            if "-C" in session.options:
                _add_compute(session, gpu, instance, "")


def create_compute_instances(session):
    for gpu, instance in _found(session.instances(), "GPU"):
        for wanted in session.options["-cci"].split(","):
            _add_compute(session, gpu, instance, wanted)


def _add_compute(session, gpu, instance, wanted):
    whole = int(instance.profile[0])
    sizes = {"": whole}
    for slices, number in COMPUTE_PROFILE_IDS.items():
        name = compute_name(instance, slices)
        if slices <= whole:
            sizes |= dict.fromkeys([str(number), name, name.removeprefix("MIG ")], slices)
    where = f"on GPU {session.index(gpu):2} GPU instance ID {instance.gi:2} using profile"
    unable = f"create a compute instance {where} {wanted or 'default'}"
    if not session.root:
        raise _failure(unable, "create compute", NO_PERMISSION)
    if not (slices := sizes.get(wanted)):
        raise _failure(unable, "create compute", BAD_ARGUMENT)
    if sum(instance.compute) + slices > whole:
        raise _failure(unable, "create compute", NO_ROOM)
    session.say(
        f"Successfully created compute instance ID {len(instance.compute):2} {where} "
        f"{compute_name(instance, slices)} (ID {COMPUTE_PROFILE_IDS[slices]:2})"
    )
    instance.compute.append(slices)


def destroy_compute_instances(session):
    """Unlike the driver's, the ids of those that remain close up."""
    wanted = session.options.get("-ci")
    chosen = [
        (gpu, instance, ci, slices)
        for gpu, instance in session.instances()
        for ci, slices in enumerate(instance.compute)
        if wanted is None or str(ci) in wanted.split(",")
    ]
    for gpu, instance, ci, slices in _found(chosen, "compute"):
        what = f"compute instance ID {ci:2} from GPU {session.index(gpu):2} GPU instance ID {instance.gi:2}"
        if not session.root:
            raise _failure(f"destroy {what}", "destroy compute", NO_PERMISSION)
        if any((process.gi, process.ci) == (instance.gi, ci) for process in gpu.processes):
            raise _failure(f"destroy {what}", "destroy compute", IN_USE)
        instance.compute.remove(slices)
        session.say(f"Successfully destroyed {what}")


def destroy_gpu_instances(session):
    """A compute instance, even an idle one, counts as a client."""
    for gpu, instance in _found(session.instances(), "GPU"):
        what = f"GPU instance ID {instance.gi:2} from GPU {session.index(gpu):2}"
        if not session.root:
            raise _failure(f"destroy {what}", "destroy GPU", NO_PERMISSION)
        if instance.compute:
            raise _failure(f"destroy {what}", "destroy GPU", IN_USE)
        gpu.instances.remove(instance)
        session.say(f"Successfully destroyed {what}")


def _found(chosen, kind):
    if not chosen:
        raise Exit(6, f"No {kind} instances found: Not Found")
    return chosen
