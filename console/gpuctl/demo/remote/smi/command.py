"""The command line of nvidia-smi."""

from collections.abc import Callable, Iterable

from gpuctl.demo.remote.call import Answer, Call, printed
from gpuctl.demo.remote.smi import instances, listings, mig_tables, settings
from gpuctl.demo.remote.smi.request import INVALID, Exit, Request, bus_id

Verb = Callable[[Request], Iterable[str]]

RESET_S = 1.5
_HANG_S = 3600
_OPEN: dict[str, Verb] = {
    "-L": listings.list_gpus,
    "-q": listings.report,
    "--query-gpu": listings.query,
    "-lgip": mig_tables.profiles,
}
_ROOT_ONLY: dict[str, Verb] = {
    "-r": settings.reset,
    "-pm": settings.set_persistence,
    "-pl": settings.set_power_limit,
    "-mig": settings.set_mig_mode,
    "-lgi": mig_tables.gpu_instances,
    "-lci": mig_tables.compute_instances,
    "-lgipp": mig_tables.placements,
    "-cgi": instances.create_gpu_instance,
    "-cci": instances.create_compute_instance,
    "-dci": instances.destroy_compute_instances,
    "-dgi": instances.destroy_gpu_instance,
}
_VERBS = _OPEN | _ROOT_ONLY
_OTHER_OPTIONS = ("-i", "-gi", "-C", "--format")


def nvidia_smi(call: Call) -> Answer:
    """Only what the sudoers admit runs as root, so a verb that needs root can trust its options' form."""
    lines: list[str] = []
    try:
        options = _options(call.args[call.args[:1] == ["mig"] :])
        verbs = options.keys() & _VERBS
        if len(verbs) != 1:
            raise Exit(2, INVALID if verbs else "The demo draws no summary table: use -L, -q or --query-gpu.")
        request, verb = Request(call, options, _places(call, options.get("-i"))), verbs.pop()
        if verb in _ROOT_ONLY and not call.root:
            raise Exit(4, "Insufficient Permissions")
        if any(gpu.status == "hung" for gpu in call.machine.gpus):  # It attaches to every GPU first.
            return Answer(status=255, takes_s=_HANG_S)
        lines.extend(_VERBS[verb](request))
    except Exit as end:
        return printed([*lines, *end.lines], end.status)
    return printed(lines)._replace(takes_s=RESET_S * (verb == "-r"))


def _options(words: list[str]) -> dict[str, str]:
    options = {}
    while words:
        word, *words = words
        name, _, value = word.partition("=")
        if name not in _VERBS and name not in _OTHER_OPTIONS:
            raise Exit(2, f"ERROR: Option {word} is not recognized. Please run 'nvidia-smi -h'.")
        if not value and words and not words[0].startswith("-"):
            value, *words = words
        options[name] = value
    return options


def _places(call: Call, ids: str | None) -> list[int]:
    gpus = call.machine.gpus
    if ids is None:
        return list(range(len(gpus)))
    known = {
        str(name).lower(): place
        for place, gpu in enumerate(gpus)
        for name in (gpu.index, gpu.uuid, gpu.serial, gpu.pci, bus_id(gpu))
    }
    names = ids.lower().split(",")
    if not known.keys() >= set(names):
        raise Exit(6, "No devices were found")
    return [known[name] for name in names]
