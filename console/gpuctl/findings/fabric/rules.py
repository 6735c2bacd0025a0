"""The fabric's rules, by how often they have to run, and their names."""

from gpuctl.findings.ports import port_findings

NODE_RULES = ()
PEER_RULES = (port_findings,)
FLEET_RULES = ()

RULES = {
    "port-down": "A port is down that should be up.",
    "port-init": "An InfiniBand port has a link, but no subnet manager has configured it.",
}
FOLDED = frozenset(RULES)
