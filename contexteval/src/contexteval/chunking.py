"""What an app's `build(chunking)` is given. Apps import this, so it must stay light."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Chunking:
    """How to cut documents. Pass the fields to the app's own splitter, or call `split`."""

    chunk_size: int = 1000
    """The most characters in a chunk."""
    overlap: int = 0
    """The most characters that two neighbours share."""
    title: bool = False
    """Whether each chunk begins with the title of its document."""

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.chunk_size:
            raise ValueError(
                f"overlap ({self.overlap}) must be from 0 to less than chunk_size "
                f"({self.chunk_size})."
            )

    def split(self, text: str, title: str | None = None) -> list[str]:
        """Cut at the largest units that fit: paragraphs, then sentences, then words.

        The title does not count toward the size.
        """
        from semantic_text_splitter import TextSplitter

        heading = f"{title}\n" if self.title and title else ""
        chunks = TextSplitter(self.chunk_size, overlap=self.overlap).chunks(text)
        return [heading + chunk for chunk in chunks]
