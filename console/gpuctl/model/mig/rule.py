"""Which GPUs of a node get which layout."""

from collections.abc import Sequence

from msgspec import Struct

from gpuctl.model.mig.layout import Layout


class Rule(Struct, frozen=True):
    layout: Layout
    indices: tuple[int, ...] | None = None
    """None is every GPU."""
    pci_ids: tuple[str, ...] = ()
    """`0x233010de`, or with a subsystem `0x233010de:0x16c110de`. With none, any model will do."""


def rule_for(rules: Sequence[Rule], index: int | None, pci_id: str) -> Rule | None:
    """The last one that matches, as mig-parted applies them in order."""
    ids = {pci_id, pci_id.partition(":")[0]}
    for rule in reversed(rules):
        if (rule.indices is None or index in rule.indices) and (not rule.pci_ids or ids & set(rule.pci_ids)):
            return rule
    return None
