"""The numbers that the fabric's rules judge by."""

from typing import Annotated

from msgspec import Meta, Struct


class FabricLimits(Struct, frozen=True, kw_only=True):
    flaps_per_hour: Annotated[
        int, Meta(description="A port that goes down this often in an hour is flapping.")
    ] = 3
    flaps_per_day: Annotated[
        int, Meta(description="So is one that goes down this often in a day, by its log or its counters.")
    ] = 5
    switch_share: Annotated[
        float, Meta(description="A switch is blamed when more than this share of its nodes have one fault.")
    ] = 0.5
    pause_pct: Annotated[
        float, Meta(description="A port that is paused, or pauses its switch, for this share of the time.")
    ] = 50
    pcie_load_pct: Annotated[
        float, Meta(description="A GPU's PCIe link is judged only while its utilisation is at least this.")
    ] = 30
    datapath_start_s: Annotated[
        float, Meta(description="How long a job may take to start its receive-datapath manager.")
    ] = 300
