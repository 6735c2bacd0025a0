"""nvidia-smi's command line."""

from tests.lab.tools.smi.session import Exit

# Each option's long name, and whether a value follows it: always, never, or perhaps (None).
COMMON = {"-i": ("--id", True)}
PLAIN = {
    "-r": ("--gpu-reset", False),
    "-pm": ("--persistence-mode", True),
    "-pl": ("--power-limit", True),
    "-mig": ("--multi-instance-gpu", True),
    "-L": ("--list-gpus", False),
    "-q": ("--query", False),
    "--query-gpu": ("--query-gpu", True),
    "--format": ("--format", True),
}
MIG = {
    "-cgi": ("--create-gpu-instance", True),
    "-cci": ("--create-compute-instance", None),
    "-dgi": ("--destroy-gpu-instance", False),
    "-dci": ("--destroy-compute-instance", False),
    "-lgi": ("--list-gpu-instances", False),
    "-lci": ("--list-compute-instances", False),
    "-lgip": ("--list-gpu-instance-profiles", False),
    "-lgipp": ("--list-gpu-instance-possible-placements", False),
    "-gi": ("--gpu-instance-id", True),
    "-ci": ("--compute-instance-id", True),
    "-C": ("--default-compute-instance", False),
}
INVALID = "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."


def parse(words, verbs):
    """The one option that says what to do, and all options by their short names."""
    under_mig = words[:1] == ["mig"]
    known = COMMON | (MIG if under_mig else PLAIN)
    short = {long: name for name, (long, _) in known.items()}
    options, rest = {}, words[under_mig:]
    while rest:
        word, *rest = rest
        name, equals, value = word.partition("=")
        name = short.get(name, name)
        if name not in known:
            raise Exit(2, f"ERROR: Option {word} is not recognized. Please run 'nvidia-smi -h'.")
        takes_value = known[name][1]
        if takes_value is not False and not equals and rest and not rest[0].startswith("-"):
            value, *rest = rest
        if takes_value and not value:
            raise Exit(2, f"Missing value for {name} argument. Please run 'nvidia-smi -h' for help.")
        options[name] = value
    chosen = verbs & set(options)
    if len(chosen) != 1:
        raise Exit(2, INVALID if words else "The stand-in does not draw the summary table: use -q or -L.")
    return chosen.pop(), options
