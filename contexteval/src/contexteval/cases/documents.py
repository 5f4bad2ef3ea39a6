"""Cut documents into passages, in an order whose every beginning is spread over all of them."""

import io
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from semantic_text_splitter import MarkdownSplitter, TextSplitter

from contexteval.cases.files import decoded, files_under, read_bytes
from contexteval.errors import UserError
from contexteval.words import well_formed

T = TypeVar("T")

_MARKDOWN = (".md", ".markdown", ".mdx")
_SUFFIXES = (*_MARKDOWN, ".txt", ".pdf")
_PASSAGE_CHARACTERS = (400, 1500)
_FEWEST_BYTES = 24
"""Anything shorter is a heading or a page number. Bytes suit scripts without spaces too."""


@dataclass(frozen=True, slots=True)
class Passage:
    document: str
    text: str
    page: int | None = None


def read_passages(
    path: Path, encoding: str | None, most_documents: int | None, notify: Callable[[str], None]
) -> list[Passage]:
    """A passage from each document in turn. A document that cannot be read is skipped."""
    if path.is_dir():
        files = files_under(path, _SUFFIXES)
    else:
        files = [path] if path.suffix.lower() in _SUFFIXES else []
    if not files:
        raise UserError(
            f"Found no .md, .txt or .pdf file at {path}. To read existing cases, add --import."
        )
    documents: list[list[Passage]] = []
    for file in spread(files):
        if len(documents) == most_documents:
            break
        name = file.name if file == path else file.relative_to(path).as_posix()
        try:
            documents.append(spread(_passages(file, well_formed(name), encoding)))
        except UserError as error:
            notify(f"Skipped a document. {error}")
    if not documents:
        raise UserError(f"No document at {path} has text to write cases from.")
    return [passage for turn in itertools.zip_longest(*documents) for passage in turn if passage]


def spread(items: Sequence[T]) -> list[T]:
    """The start, the middle, the quarters and so on: the order of bit-reversed indexes."""
    bits = len(items).bit_length()
    return [items[at] for at in sorted(range(len(items)), key=lambda at: f"{at:0{bits}b}"[::-1])]


def _passages(file: Path, name: str, encoding: str | None) -> list[Passage]:
    suffix = file.suffix.lower()
    splitter = (MarkdownSplitter if suffix in _MARKDOWN else TextSplitter)(_PASSAGE_CHARACTERS)
    data = read_bytes(file)
    pages = pdf_pages(file, data) if suffix == ".pdf" else [(None, decoded(file, data, encoding))]
    passages = [
        Passage(name, chunk, page)
        for page, text in pages
        for chunk in splitter.chunks(well_formed(text))
        if len(chunk.encode()) >= _FEWEST_BYTES
    ]
    if not passages:
        advice = " If it is a scan, run it through OCR first." if suffix == ".pdf" else ""
        raise UserError(f"{file} has too little text.{advice}")
    return passages


def pdf_pages(file: Path, data: bytes) -> Iterator[tuple[int | None, str]]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It logs each flaw that it repairs.
    try:
        for number, page in enumerate(pypdf.PdfReader(io.BytesIO(data)).pages, 1):
            yield number, page.extract_text()
    except Exception as error:  # A damaged file can make pypdf raise nearly anything.
        raise UserError(
            f"{file} is not a readable PDF ({error}). Save it again, with no password."
        ) from error
