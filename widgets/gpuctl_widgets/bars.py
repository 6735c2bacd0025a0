"""A share of a whole, as a thin bar."""

from rich.text import Text


def bar(share: float | None, width: int, style: str = "cyan") -> Text:
    """Blank where the share is unknown. Only none looks empty, and only all looks full."""
    if share is None:
        return Text(" " * width)
    filled = round(min(1.0, max(0.0, share)) * width)
    if 0 < share < 1 and width > 1:
        filled = min(width - 1, max(1, filled))
    return Text.assemble(("━" * filled, style), ("┄" * (width - filled), "dim"))
