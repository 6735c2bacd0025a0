"""What to do about the errors that Slurm reports, in the same words by command and by REST."""

CHECK_CONTROLLER = "Check that slurmctld is running and answers `sinfo`."
CHECK_CHANGE = "The change may still have been made: look before trying again."

_NEEDS_ADMINISTRATOR = "Changing a node takes root, SlurmUser or a Slurm Administrator (not an Operator)."
_NOT_SET_UP = "Slurm is not set up there: name a login node with --login, or slurmrestd with --slurm-url."
_CHECK_MUNGE = "Check that munged is running with the cluster's key, and that the clock is right."
_REMEDIES = {
    "slurmdb": "Check that slurmdbd is running and accepts tokens (AuthAltTypes in slurmdbd.conf).",
    "invalid user id": _NEEDS_ADMINISTRATOR,
    "access/permission denied": "Slurm keeps this from your user: ask its administrators for access.",
    "invalid node name": "Slurm has no such node: check the name.",
    "invalid node state": "The node's state has changed, or does not allow this: look at it again.",
    "configuration source": _NOT_SET_UP,
    "configuration file": _NOT_SET_UP,
    "munge": _CHECK_MUNGE,
    "authentication": _CHECK_MUNGE,
    "unable to contact": CHECK_CONTROLLER,
    "timed out": CHECK_CONTROLLER,
    "zero bytes were transmitted": CHECK_CONTROLLER,
    "unexpected message": CHECK_CONTROLLER,
}


def remedy_for(message: str, otherwise: str) -> str:
    lowered = message.lower()
    return next((remedy for words, remedy in _REMEDIES.items() if words in lowered), otherwise)
