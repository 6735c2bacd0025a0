"""Reads a copy of Slurm's topology.conf, for routes that do not tell the topology."""

import re

from gpuctl.sources.slurm.scontrol import Topology, read_topology

_COMMENT = re.compile(r"#.*")
_KEYS = {key.lower(): key for key in ("SwitchName", "BlockName", "Nodes")}
_KEY = re.compile(rf"(?<!\S)({'|'.join(_KEYS)})=", re.IGNORECASE)


def read_topology_file(text: str) -> Topology:
    """It differs from `scontrol show topology` by comments, continued lines and keys in any case."""
    text = re.sub(r"\\[ \t]*\n", "", _COMMENT.sub("", text))
    return read_topology(_KEY.sub(lambda key: f"{_KEYS[key[1].lower()]}=", text))
