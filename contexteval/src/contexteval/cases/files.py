"""Users' files as bytes and as text."""

import codecs
from collections.abc import Collection
from pathlib import Path

from contexteval.errors import UserError

MAX_BYTES = 256 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_BYTES:
            # A pipe reports no size, so the read is bounded too.
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            if len(data) <= MAX_BYTES:
                return data
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    raise too_large(path)


def too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split it into parts.")


def read_text(path: Path, encoding: str | None = None) -> str:
    return decoded(path, read_bytes(path), encoding)


def decoded(path: Path, data: bytes, encoding: str | None = None) -> str:
    """With `\\n` line ends and no byte-order mark."""
    encoding = encoding or _encoding_of(data)
    if encoding is None:
        raise UserError(f"{path} is not a text file. If it is, name its encoding with --encoding.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UserError(
            f"{encoding!r} is not a text encoding. Try utf-8, cp1252, gbk or utf-16."
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UserError(
            f"{path}, line {line}: this is not {codecs.lookup(encoding).name} text. "
            "Save the file as UTF-8, or name its encoding with --encoding."
        ) from error
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str | None:
    import chardet

    # The whole file counts: its first accent may be in the last row.
    return chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In name order, less hidden files and the lock files of Office."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )
