"""Asks InfiniBand's own tools about one port. It changes nothing, but most of them need root."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from gpuctl.actions.node.access import NodeAccess
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.errors import DialError, GpuctlError, SourceError
from gpuctl.model.node import Node
from gpuctl.model.port import PortState
from gpuctl.model.port_detail import Addressed, PortDetail
from gpuctl.monitor.cluster import Cluster
from gpuctl.sources.fabric.ibstat import read_ibstat
from gpuctl.sources.fabric.ibswinfo import read_ibswinfo
from gpuctl.sources.fabric.mlxlink import read_mlxlink
from gpuctl.sources.fabric.perfquery import read_perfquery

T = TypeVar("T")

TOOL_S = 30.0
NOT_FOUND = 127


async def inquire(cluster: Cluster, node: Node, port: PortState) -> PortDetail:
    address = node.scheduled.address if node.scheduled else None
    access = NodeAccess(cluster.dialer, node.name, address, TOOL_S)
    try:
        return await _Inquiry(access, port).detail(node)
    except DialError as error:
        return PortDetail(time.time(), gaps=(str(error),))
    finally:
        await access.close()


class _Inquiry:
    def __init__(self, access: NodeAccess, port: PortState) -> None:
        self._access = access
        self._port = port
        self._gaps: list[str] = []

    async def detail(self, node: Node) -> PortDetail:
        device = self._port.device
        # `ibstat` gives up at the first card that fails, and `ibstatus` does not.
        addressed = await self._ask(("ibstat",), self._own) or await self._ask(("ibstatus",), self._own)
        if addressed:
            self._gaps.clear()
        cable = await self._ask(("mlxlink", "-d", device, "-m", "-c", "--json"), read_mlxlink, as_root=True)
        far_end = switch = None
        if (end := node.place.cables.get(self._port.key)) and end.lid:
            # The fabric is asked through a port that is up, which this one may not be.
            live = (
                one.device for one in node.report.ports if (one.kind, one.state) == ("infiniband", "active")
            )
            query = ("perfquery", "-x", "-C", next(live, device), str(end.lid), str(end.port))
            far_end = await self._ask(
                query, lambda text: next(iter(read_perfquery(text)), None), as_root=True
            )
            switch = await self._ask(("ibswinfo", "-d", f"lid-{end.lid}"), read_ibswinfo, as_root=True)
        elif self._port.kind == "infiniband":
            self._gaps.append("The switch was not asked: set ibnetdiscover_file, which says where cables go.")
        return PortDetail(time.time(), addressed, cable, far_end, switch, tuple(self._gaps))

    def _own(self, text: str) -> Addressed | None:
        return next((one for one in read_ibstat(text) if one.state.key == self._port.key), None)

    async def _ask(
        self, argv: Sequence[str], read: Callable[[str], T | None], *, as_root: bool = False
    ) -> T | None:
        try:
            result = await self._access.read(sudo(*argv) if as_root else argv)
            if result.status == NOT_FOUND and not as_root:  # A login's PATH often lacks it.
                result = await self._access.read((f"/usr/sbin/{argv[0]}", *argv[1:]))
            text = result.stdout.decode(errors="replace")
            if text.strip() and (found := read(text)) is not None:
                return found
            raise _refusal(argv[0], result.status, result.stderr.decode(errors="replace"))
        except DialError:
            raise
        except GpuctlError as error:
            self._gaps.append(str(error))
            return None


def _refusal(tool: str, status: int, stderr: str) -> SourceError:
    said = stderr.strip().rpartition("\n")[2][:200]
    if status == NOT_FOUND or "command not found" in said:
        return SourceError(f"{tool} is not installed")
    if said.startswith("sudo:"):
        return SourceError(f"{tool} needs root ({said})", "See `gpuctl sudoers`")
    return SourceError(f"{tool} failed: {said}" if said else f"{tool} said nothing about this port")
