"""What `nvidia-smi mig` lists. Root is needed where the NVML stand-in needs it."""

from tests.lab.hardware.state import free_starts
from tests.lab.tools.smi.instances import COMPUTE_PROFILE_IDS, compute_name
from tests.lab.tools.smi.session import NO_PERMISSION, Exit

GPU_INSTANCES = (
    " GPU instances:",
    " GPU   Name             Profile  Instance   Placement  ",
    "                          ID       ID       Start:Size",
)
COMPUTE_INSTANCES = (
    " Compute instances:",
    " GPU     GPU       Name             Profile   Instance   Placement  ",
    "       Instance                       ID        ID       Start:Size",
    "         ID",
)
PROFILES = (
    " GPU instance profiles:",
    " GPU   Name             ID    Instances   Memory     P2P    SM    DEC   ENC  ",
    "                              Free/Total   GiB              CE    JPEG  OFA",
)


def _table(session, heading, rows):
    width = len(heading[1])
    rule = f"+{'-' * width}+"
    session.say(rule, *(f"|{line:{width}}|" for line in heading), f"|{'=' * width}|")
    for row in rows:
        session.say(*(f"|{line:{width}}|" for line in row), rule)


def _instances(session, kind):
    found = session.instances()
    if not session.root:
        raise Exit(4, f"Failed to display {kind} instances: {NO_PERMISSION}")
    if not any(kind == "GPU" or instance.compute for _, instance in found):
        raise Exit(6, f"No {kind} instances found: Not Found")
    return found


def gpu_instances(session):
    rows = []
    for gpu, instance in _instances(session, "GPU"):
        profile = session.model.profile(instance.profile)
        ids = f"{profile.id:4}{instance.gi:9}{instance.start:11}:{profile.size}"
        rows.append([f"{session.index(gpu):4}  MIG {profile.name:14}{ids}"])
    _table(session, GPU_INSTANCES, rows)


def compute_instances(session):
    rows = []
    for gpu, instance in _instances(session, "compute"):
        for ci, slices in enumerate(instance.compute):
            ids = f"{COMPUTE_PROFILE_IDS[slices]:4}{ci:10}{sum(instance.compute[:ci]):11}:{slices}"
            rows.append(
                [f"{session.index(gpu):4}{instance.gi:7}       {compute_name(instance, slices):18}{ids}"]
            )
    _table(session, COMPUTE_INSTANCES, rows)


def profiles(session):
    """The counts of engines are an H100's, whatever the model."""
    rows = []
    for gpu in session.in_mig_mode():
        for profile in session.model.profiles:
            free = f"{min(len(free_starts(gpu, session.model, profile)), profile.most)}/{profile.most}"
            slices, whole = profile.compute_slices, profile == session.model.profiles[-1]
            size = f"{profile.mem_mib / 1024:<11.2f}No     {profile.sms:<7}{slices}     0"
            engines = f"{slices + whole:62}{slices:6}{whole or profile.name.endswith('+me'):6}"
            rows.append(
                [f"{session.index(gpu):4}  MIG {profile.name:14}{profile.id:2}     {free:11}{size}", engines]
            )
    _table(session, PROFILES, rows)


def placements(session):
    gpus = session.in_mig_mode()
    if not session.root:
        raise Exit(4, f"Failed to display GPU instance possible placements: {NO_PERMISSION}")
    for gpu in gpus:
        for profile in session.model.profiles:
            starts = ",".join(map(str, sorted(profile.starts)))
            title = "Placements" if len(profile.starts) > 1 else "Placement "
            session.say(
                f"GPU {session.index(gpu):2} Profile ID {profile.id:2} {title}: {{{starts}}}:{profile.size}"
            )
