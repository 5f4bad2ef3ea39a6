"""Numbers as they are written in messages and views."""

from collections.abc import Sequence

from contexteval_protocol.data_urls import DATA_URL, type_and_size


def count_of(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 0.1 else f"${dollars:,.2f}"


def points(change: float) -> str:
    """A change in a share, in percentage points."""
    return f"{100 * change:+z.0f}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def well_formed(text: str) -> str:
    """JSON, PDFs and file names can hold half a surrogate pair, which the store cannot."""
    return text.encode(errors="replace").decode()


def ordinal(number: int) -> str:
    teens = number % 100 in (11, 12, 13)
    return f"{number:,}{'th' if teens else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def describe_file(media_type: str, size: int | None) -> str:
    amount = "by reference" if size is None else count_of(size, "byte")
    return f"[{media_type or 'text/plain'}, {amount}]"


def without_data_urls(text: str) -> str:
    """Each is named by its type and size."""
    if "data:" not in text:
        return text
    return DATA_URL.sub(lambda found: describe_file(*type_and_size(found[0])), text)
