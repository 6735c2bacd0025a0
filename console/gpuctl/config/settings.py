"""Every setting, typed. A config key is the long option with underscores."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from platformdirs.unix import Unix

SchedulerName = Literal["auto", "slurm", "none"]


class Settings(Struct, frozen=True, kw_only=True):
    cluster: str | None = None
    nodes: str | None = None
    ssh_config: Path | None = None
    jump: str | None = None
    user: str | None = None
    scheduler: SchedulerName = "auto"
    login: str | None = None
    slurm_url: str | None = None
    slurm_user: str | None = None
    """Whom the token stands for. By default the name inside it."""
    slurm_token_file: Path | None = None
    slurm_token_command: str | None = None
    no_ssh: bool = False
    local: bool = False
    interval: float = 2.0
    scheduler_interval: float = 15.0
    timeout: float = 15.0
    observe: float = 0.0
    sudo_dmesg: bool = False
    """Poll `sudo -n dmesg` where neither /dev/kmsg nor the journal can be read."""
    read_only: bool = False
    dry_run: bool = False
    max_nodes: int = 8
    ascii: bool = False
    state_dir: Path = field(default_factory=lambda: Unix("gpuctl").user_state_path)
    automatic_reasons: tuple[str, ...] = (
        "NHC:",
        "Kill task failed",
        "Prolog error",
        "Epilog error",
        "Not responding",
        "Node unexpectedly rebooted",
        "gres/gpu count reported lower than configured",
    )
    """A drain whose reason starts with one of these belongs to nobody."""
