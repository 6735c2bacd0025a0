"""systemctl, in the words and exit statuses of systemd 252, none of which is from a capture."""

from tests.lab.tools import system
from tests.lab.tools.command import Command, Reply, lines

CHANGING = ("start", "stop", "restart")
IGNORED = ("--no-pager", "--no-block", "--no-ask-password", "--no-wall", "--")
SUB_STATES = {"active": "running", "inactive": "dead", "failed": "failed"}


def understand(node, request):
    flags, properties, plain = set(), [], []
    words = iter(request.words)
    for word in words:
        option, _, value = word.partition("=")
        if option in ("-p", "--property"):
            properties += (value or next(words, "")).split(",")
        elif word.startswith("-"):
            flags.add(word)
        else:
            plain.append(word.removesuffix(".service"))
    verb, *names = plain or [""]
    if unknown := flags - {*IGNORED, "--value", "--quiet", "-q"}:
        return Command(lambda: Reply(1, err=f"systemctl: unrecognized option '{min(unknown)}'\n"))
    if verb == "reboot":
        return system.reboot(node, request)
    if verb not in (*CHANGING, "is-active", "show"):
        return Command(lambda: Reply(1, err=f"Unknown command verb {verb}.\n"))
    if not names:
        return Command(lambda: Reply(1, err="Too few arguments.\n"))
    if verb == "is-active":
        return Command(lambda: _is_active(node.services, names, bool(flags & {"--quiet", "-q"})))
    if verb == "show":
        return Command(lambda: _show(node.services, names, properties, "--value" in flags))
    return Command(lambda: _change(node.services, verb, names, request.root), changes=True)


def _is_active(services, names, quiet):
    """One active unit is enough for status 0, and a unit that does not exist is merely inactive."""
    states = [services.state(name) for name in names]
    return Reply(0 if "active" in states else 3, "" if quiet else lines(states))


def _show(services, names, wanted, bare):
    """Properties come in systemd's order, not in the order asked for."""

    def block(name):
        state = services.state(name)
        known = {
            "MainPID": services.pid(name) or 0,
            "Id": f"{name}.service",
            "LoadState": "loaded" if name in services else "not-found",
            "ActiveState": state,
            "SubState": SUB_STATES[state],
        }
        chosen = (pair for pair in known.items() if not wanted or pair[0] in wanted)
        return lines(value if bare else f"{key}={value}" for key, value in chosen)

    return Reply(out="\n".join(map(block, names)))


def _change(services, verb, names, root):
    status, complaints = 0, []
    for name in names:
        failed = f"Failed to {verb} {name}.service:"
        if not root:
            status = 1
            complaints.append(f"{failed} Interactive authentication required.")
        elif name not in services:
            status = 5
            complaints.append(f"{failed} Unit {name}.service not {'loaded' if verb == 'stop' else 'found'}.")
        else:
            if verb != "start":
                services.stop(name)
            if verb != "stop":
                services.start(name)
    return Reply(status, err=lines(complaints))
