"""Where a job's nodes are."""

from rich.console import Group, RenderableType
from rich.text import Text

from gpuctl.model.hostlist import fold
from gpuctl.model.scheduling import Job
from gpuctl.model.snapshot import Snapshot
from gpuctl.model.spread import Spread, spread_of
from gpuctl.model.text import counted
from gpuctl.views import look
from gpuctl.views.pages.facts import Facts, said
from gpuctl_widgets.bars import bar

MAX_SHARES = 16
BAR = 8
_PLURALS = {"switch": "switches", "rack": "racks"}


def placement(snapshot: Snapshot, job: Job) -> RenderableType:
    racks = spread_of(snapshot, job, "rack")
    if not (spread := spread_of(snapshot, job, "switch") or racks):
        return Text("No switch or rack is known for its nodes: see `switches` in the config.", look.FAINT)
    rows = [
        (
            said(share.name).plain,
            Text.assemble(
                bar(len(share.nodes) / share.size, BAR, look.ACCENT),
                f" {len(share.nodes):>3} of {share.size:<3} ",
                said(fold(share.nodes), look.FAINT),
            ),
        )
        for share in spread.shares[:MAX_SHARES]
    ]
    notes = []
    if len(spread.shares) > MAX_SHARES:
        notes.append(f"And {len(spread.shares) - MAX_SHARES:,} more.")
    if spread.unplaced:
        notes.append(f"Not placed: {fold(spread.unplaced)}.")
    if racks and racks is not spread:
        notes.append(
            f"In {counted(len(racks.shares), 'rack')}: {fold(share.name for share in racks.shares)}."
        )
    listing = Facts(rows, paired=False, label_style=look.PLAIN)
    return Group(_verdict(spread), listing, *(said(note, look.FAINT) for note in notes))


def _verdict(spread: Spread) -> Text:
    spans = counted(len(spread.shares), spread.level, _PLURALS[spread.level])
    if spread.too_wide:
        glyph = look.SEVERITY_GLYPH["warning"]
        return Text(f"{glyph} It spans {spans}, and would fit on {spread.fewest:,}.", look.WARNING)
    return Text(f"It is on {spans}" + (", the fewest that can hold it." if len(spread.shares) > 1 else "."))
