"""Counts and lists of names, as they are written in a sentence."""

from collections.abc import Iterable

MAX_LISTED_NAMES = 8


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[object], max_count: int = MAX_LISTED_NAMES) -> str:
    """List the first `max_count` of `names`, and count the others.

    >>> format_list("abcde", 3)
    'a, b, c and 2 more'
    """
    texts = [str(name) for name in names]
    other_count = len(texts) - max_count
    return ", ".join(texts[:max_count]) + f" and {other_count:,} more" * (other_count > 0)
