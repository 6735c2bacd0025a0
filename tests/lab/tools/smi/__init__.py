"""nvidia-smi. Like the real one it prints its errors on standard output, and 0 does not mean done.

Listings follow captures, and messages follow NVIDIA's MIG guide and published terminal sessions. What has
no such source is marked "Unconfirmed".
"""

from tests.lab.tools.command import Command, Reply, lines
from tests.lab.tools.smi import instances, listings, mig_tables, reset, settings
from tests.lab.tools.smi.arguments import parse
from tests.lab.tools.smi.session import Exit, Session, select

CHANGES = {
    "-r": reset.reset,
    "-pm": settings.set_persistence,
    "-pl": settings.set_power_limit,
    "-mig": settings.set_mig_mode,
    "-cgi": instances.create_gpu_instances,
    "-cci": instances.create_compute_instances,
    "-dci": instances.destroy_compute_instances,
    "-dgi": instances.destroy_gpu_instances,
}
READS = {
    "-L": listings.list_gpus,
    "-q": listings.report,
    "--query-gpu": listings.query,
    "-lgi": mig_tables.gpu_instances,
    "-lci": mig_tables.compute_instances,
    "-lgip": mig_tables.profiles,
    "-lgipp": mig_tables.placements,
}


def understand(node, request):
    try:
        verb, options = parse(request.words, {*CHANGES, *READS})
    except Exit as refusal:
        reply = Reply(refusal.status, lines(refusal.said))
        return Command(lambda: reply)

    def run():
        board = node.hardware.board
        if verb in READS:
            return Session(node, board.read(), options, request.root).perform(READS[verb])
        with board.change() as state:
            return Session(node, state, options, request.root).perform(CHANGES[verb])

    return Command(run, verb in CHANGES, tuple(select(node.hardware.board.read(), options.get("-i"))))
