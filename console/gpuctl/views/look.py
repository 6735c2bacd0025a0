"""The one palette and the glyphs. Red and amber mean trouble, and colour never carries a meaning alone."""

from gpuctl.model.finding import Severity

# The terminal's own sixteen colours, so that they suit a light background too.
CRITICAL = "bold red"
WARNING = "yellow"
GOOD = "green"
ACCENT = "cyan"
FAINT = "dim"
PLAIN = ""

MISSING = "–"
OLD = "~"
"""Before a value that is only the last one known."""

SEVERITY_STYLE: dict[Severity, str] = {"critical": CRITICAL, "warning": WARNING, "info": FAINT}
SEVERITY_GLYPH: dict[Severity, str] = {"critical": "✖", "warning": "▲", "info": "•"}

_ASCII = str.maketrans(
    {"✖": "X", "▲": "!", "•": "*", "✔": "+", "–": "-", "·": "-", "→": ">", "…": "~", "°": " ", "×": "x"}
    | {"━": "=", "┄": "."}
)


def to_ascii(text: str) -> str:
    """One character for one, so that columns stay aligned."""
    return text.translate(_ASCII).encode("ascii", "replace").decode()
