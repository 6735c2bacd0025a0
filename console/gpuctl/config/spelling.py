"""The remedy for a name that is not known."""

from difflib import get_close_matches


def nearest(word: str, known: list[str]) -> str | None:
    near = get_close_matches(word.lower().replace("-", "_"), known, n=1, cutoff=0)
    return f"The nearest known one is {near[0]}" if near else None
