"""Asks a GPU for its MIG mode, its instances and its profiles. It changes nothing."""

from collections.abc import Sequence

from msgspec import Struct

from gpuctl.actions.mig.listings import read_geometry, read_instances
from gpuctl.actions.node.access import NodeAccess
from gpuctl.actions.node.privileged import sudo
from gpuctl.model.errors import SourceError
from gpuctl.model.gpu import GpuState
from gpuctl.model.mig.geometry import Geometry
from gpuctl.model.mig.layout import Instance, Layout
from gpuctl.model.mig.models import geometry_of
from gpuctl.model.program import Argv

_MODES = {"Enabled": True, "Disabled": False, "[N/A]": None, "N/A": None}


class Survey(Struct, frozen=True):
    uuid: str
    gpu: GpuState
    mode: bool | None
    """None where the GPU has no MIG."""
    pending: bool | None
    pci_id: str
    instances: dict[int, Instance]
    """By GPU instance id."""
    geometry: Geometry | None
    """The GPU's own while MIG is on. It tells none while MIG is off, so then the table's."""

    @property
    def layout(self) -> Layout:
        return tuple(sorted(self.instances.values(), key=lambda one: one.start or 0)) if self.mode else None


async def survey(access: NodeAccess, gpu: GpuState) -> Survey:
    if gpu.uuid is None:
        raise SourceError(f"the GPU at {gpu.pci} has no UUID")
    argv = query(gpu.uuid, "mig.mode.current,mig.mode.pending,pci.device_id,pci.sub_device_id")
    said = await _said(access, argv)
    cells = [cell.strip() for cell in said.strip().rpartition("\n")[2].split(",")]
    if len(cells) != 4 or not {cells[0], cells[1]} <= _MODES.keys():
        raise SourceError(f"cannot read the MIG mode of the GPU at {gpu.pci}: {said[:160] or 'no answer'}")
    mode, pending, pci_id = _MODES[cells[0]], _MODES[cells[1]], f"{cells[2]}:{cells[3]}".lower()
    known = geometry_of(gpu.name)
    if not mode:
        return Survey(gpu.uuid, gpu, mode, pending, pci_id, {}, known)
    lgi, lci, lgip, lgipp = [
        await _said(access, listing(gpu.uuid, option)) for option in ("-lgi", "-lci", "-lgip", "-lgipp")
    ]
    instances = read_instances(lgi, lci)
    geometry = read_geometry(known.name if known else gpu.name or "this GPU", lgip, lgipp)
    return Survey(gpu.uuid, gpu, mode, pending, pci_id, instances, geometry)


def query(uuid: str, fields: str) -> Argv:
    return ("nvidia-smi", "-i", uuid, f"--query-gpu={fields}", "--format=csv,noheader")


def listing(uuid: str, option: str) -> Argv:
    return sudo("nvidia-smi", "mig", "-i", uuid, option)


async def _said(access: NodeAccess, argv: Sequence[str]) -> str:
    """Its status says little: an empty list is 6 with one driver and 0 with another."""
    result = await access.read(argv)
    if result.stderr.startswith(b"sudo:") and result.status == 1:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SourceError(
            f"listing MIG instances needs root: {cause}", "Install `gpuctl sudoers` on the node"
        )
    return (result.stdout or result.stderr).decode(errors="replace")
