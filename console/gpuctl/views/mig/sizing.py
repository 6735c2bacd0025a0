"""The two tables of right-sizing."""

from collections.abc import Sequence

from gpuctl.model.mig.demand import Advice
from gpuctl.model.mig.layout import spell
from gpuctl.model.mig.sizing import Oversized
from gpuctl.model.snapshot import gpu_label
from gpuctl.views import units
from gpuctl.views.documents import Document
from gpuctl.views.listing import Column, Listing

NONE_OVERSIZED = "No job that has run for five minutes on one device would fit a smaller one."
NO_ADVICE = "No other layout would start a job that waits for a MIG instance."


def _where(_: object, row: Oversized | Advice) -> str:
    return gpu_label(row.node.name, row.gpu.index, row.gpu.pci)


def oversized_listing(rows: Sequence[Oversized]) -> Listing[Oversized]:
    return Listing[Oversized](
        "oversized jobs",
        (
            Column("job", "JOB", lambda _, row: row.job.id, 9),
            Column("user", "USER", lambda _, row: row.job.user, 8, grows=True),
            Column("name", "NAME", lambda _, row: row.job.name, 12, priority=3, grows=True),
            Column("where", "WHERE", _where, 12, priority=2, grows=True),
            Column("holds", "HOLDS", lambda _, row: row.holds or "whole GPU", 9),
            Column("fits", "FITS", lambda _, row: row.fits, 8),
            Column("peak_mem_bytes", "MEM", lambda _, row: row.peak_mem_bytes, 9, "bytes", units.size),
            Column("peak_util_pct", "UTIL", lambda _, row: row.peak_util_pct, 4, "number", units.percent),
            Column("watched_s", "OVER", lambda _, row: row.watched_s, 5, "span", units.span),
        ),
        rows=lambda _: rows,
        key=lambda row: row.job.id,
        nodes=lambda row: (row.node.name,),
    )


def advice_listing(rows: Sequence[Advice]) -> Listing[Advice]:
    return Listing[Advice](
        "layouts",
        (
            Column("where", "WHERE", _where, 12, grows=True),
            Column("starts", "STARTS", lambda _, row: row.starts, 6, "number"),
            Column("layout", "WITH", lambda _, row: spell(row.layout), 34, grows=True),
            Column("present", "INSTEAD OF", lambda _, row: spell(row.present), 20, priority=1, grows=True),
            Column("job", "JOBS", lambda _, row: row.jobs, 12, priority=2, grows=True),
        ),
        rows=lambda _: rows,
        key=lambda row: f"{row.node.name}:{row.gpu.pci}",
        nodes=lambda row: (row.node.name,),
    )


def sizing_document(oversized: Sequence[Oversized], advice: Sequence[Advice]) -> Document:
    return {
        "jobs": [
            {"id": row.job.id, "user": row.job.user, **_place(row), "holds": row.holds, "fits": row.fits}
            | {"peak_mem_bytes": int(row.peak_mem_bytes), "peak_util_pct": row.peak_util_pct}
            | {"watched_s": round(row.watched_s, 1)}
            for row in oversized
        ],
        "layouts": [
            {**_place(row), "present": spell(row.present), "layout": spell(row.layout)}
            | {"starts": row.starts, "jobs": row.jobs}
            for row in advice
        ],
    }


def _place(row: Oversized | Advice) -> Document:
    return {"node": row.node.name, "index": row.gpu.index, "pci": row.gpu.pci}
