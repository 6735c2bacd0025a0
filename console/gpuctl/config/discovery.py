"""Settles `--scheduler auto` by what is configured on this machine, never by what answers."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from gpuctl.config.settings import Settings
from gpuctl.model.errors import UsageError

_SLURM_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
_WAYS_TO_START = (
    "Give --login HOST or --slurm-url URL for Slurm, -w NODES for plain SSH, "
    "or --local for this machine; `gpuctl demo` needs no cluster"
)


def resolved(settings: Settings) -> Settings:
    """The settings with a scheduler chosen, and something to watch."""
    if settings.scheduler == "auto":
        slurm = settings.login or settings.slurm_url or _slurm_is_configured()
        settings = replace(settings, scheduler="slurm" if slurm else "none")
    if settings.scheduler != "none":
        return settings
    if settings.no_ssh:
        raise UsageError("with --no-ssh and no scheduler there is nothing to read", _WAYS_TO_START)
    if settings.nodes is None and not settings.local:
        if not _has_gpus():
            raise UsageError("no scheduler or nodes were given, and this machine has no GPU", _WAYS_TO_START)
        return replace(settings, local=True)
    return settings


def _slurm_is_configured() -> bool:
    scontrol = shutil.which("scontrol")
    if scontrol is None:
        return False
    if os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER"):
        return True
    # A site's own build knows where its config is. A distribution's package may merely be installed.
    return Path(scontrol).resolve().parent != Path("/usr/bin") or any(map(os.path.exists, _SLURM_CONFIGS))


def _has_gpus() -> bool:
    # /dev/nvidiactl can exist on a machine with no GPU.
    gpus = Path(os.environ.get("GPUCTL_SYSROOT", "") + "/proc/driver/nvidia/gpus")
    return gpus.is_dir() and any(gpus.iterdir())
