"""One pass of the scheduler over the free devices."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice

from gpuctl.demo.state.job import Job
from gpuctl.demo.state.site import Node

Partitions = Mapping[str, Sequence[Node]]


class Placement:
    """Nodes only fill up during a pass, so each shape of job walks its partition once."""

    def __init__(self, in_rack_order: Partitions, scattered: Partitions, now: float) -> None:
        self._in_rack_order = in_rack_order
        self._scattered = scattered
        self._now = now
        self._candidates: dict[tuple[str, str, int, bool, bool, float], deque[Node]] = {}
        self.planned: set[str] = set()
        """Partitions whose idle nodes are being saved up for the job at the head of the queue."""

    def find(self, job: Job) -> list[Node] | None:
        if job.nodelist:
            return (
                list(job.nodelist)
                if all(one.in_service and not one.holders for one in job.nodelist)
                else None
            )
        partition, gpus = job.work.partition, job.work.gpus
        planned, ends_by = partition in self.planned, self._now + job.work.limit_s

        def fits(node: Node) -> bool:
            has_room = node.free[job.gres] >= gpus and ends_by <= node.reserved_from
            return has_room and node.in_service and not (planned and not node.holders)

        # A job of several nodes wants few switches. The others go wherever there happens to be room.
        alone = job.work.nodes == 1
        shape = (partition, job.gres, gpus, planned, alone, ends_by)
        if shape not in self._candidates:
            order = self._scattered if alone else self._in_rack_order
            self._candidates[shape] = deque(filter(fits, order[partition]))
        candidates = self._candidates[shape]
        if job.work.gres:
            candidates.rotate(-1)  # MIG jobs are spread out, and whole GPUs are packed.
        while candidates and not fits(candidates[0]):
            candidates.popleft()
        nodes = list(islice(filter(fits, candidates), job.work.nodes))
        return nodes if len(nodes) == job.work.nodes else None
