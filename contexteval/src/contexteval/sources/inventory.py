"""Read each source, and mark it by what a run did with it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ahocorasick_rs import BytesAhoCorasick
from rapidfuzz.distance import Postfix

from contexteval.cases.documents import pdf_pages
from contexteval.cases.files import decoded, read_bytes
from contexteval.errors import UserError
from contexteval.records.sources import STATUSES, Source
from contexteval.sources.comparing import Match, essence, match, sentences
from contexteval.sources.usage import Usage, Use
from contexteval.sources.walking import DOCUMENT
from contexteval.words import count_of, well_formed
from contexteval_protocol.tokens import estimate_tokens

_ANCHOR = 32
_SHORTEST = 12
"""Less than this is in too many files to say where it came from."""
_TELLING = 200
_MOST_CANDIDATES = 20
_OPAQUE = (".docx", ".pptx", ".odt", ".epub")


@dataclass(frozen=True, slots=True)
class Inventory:
    sources: list[Source]
    """What needs attention first."""
    elsewhere: list[str]
    """Files that chunks name, and that are not in the folder."""


@dataclass(frozen=True, slots=True)
class _Named:
    paths: list[str]
    sure: bool


def inventory(root: Path, sources: list[Source], usage: Usage) -> Inventory:
    marking = _Marking(root, sources, usage)
    marked = sorted(marking.marked(), key=lambda it: STATUSES.index(it.status))
    named = [replace(it, path=well_formed(it.path)) for it in marked]
    return Inventory(named, sorted(marking.elsewhere))


class _Marking:
    """Files are read one at a time, and again only if the run seems to have used them."""

    def __init__(self, root: Path, sources: list[Source], usage: Usage) -> None:
        self.elsewhere: set[str] = set()
        self._root, self._uses = root, list(usage.chunks.values())
        self._prompts = [essence(it) for it in usage.prompts]
        self._said = {it for text in usage.prompts for it in sentences(text) if len(it) >= _ANCHOR}
        self._anchors: defaultdict[bytes, list[Use | bytes]] = defaultdict(list)
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for source in sources:
            for name in {PurePosixPath(source.path).name, PurePosixPath(source.path).stem}:
                self._by_name[name.lower()].append(source.path)
        self._named = {name: self._named_by(name) for name in {it.name for it in self._uses}}
        for use in self._uses:
            for anchor in () if self._named[use.name].sure else _anchors_of(essence(use.text)):
                self._anchors[anchor].append(use)
        for sentence in self._said:
            self._anchors[sentence[:_ANCHOR]].append(sentence)
        self._hits: defaultdict[Use, Counter[str]] = defaultdict(Counter)
        self._quoted: dict[str, tuple[int, set[bytes]]] = {}
        """The length of a file, and which of its sentences a prompt has."""
        self._whole: set[str] = set()
        self._sources = {it.path: it for it in self._scanned(sources)}

    def marked(self) -> Iterator[Source]:
        used, stale = self._attributed()
        # A sentence that several files have, such as a licence, is no sign of any one of them.
        versions = {
            (self._sources[path].sha256, it)
            for path, (_, own) in self._quoted.items()
            for it in own
        }
        holders = Counter(sentence for _, sentence in versions)
        for path, source in self._sources.items():
            length, own = self._quoted.get(path, (0, set()))
            quoted = sum(len(it) for it in own if holders[it] == 1)
            part = quoted > 0 and quoted >= min(_TELLING, length / 2)
            shown = "all" if path in self._whole else "part" * part
            yield _marked(source, used[path], stale.get(path), shown)

    def _scanned(self, sources: Iterable[Source]) -> Iterator[Source]:
        search, owners = BytesAhoCorasick(self._anchors), list(self._anchors.values())
        for source in sources:
            if source.status == "excluded":
                yield source
                continue
            source, text = _read(self._root, source)
            yield source
            body, own = essence(text) if owners or self._prompts else b"", set[bytes]()
            hits = search.find_matches_as_indexes(body, overlapping=True) if owners else ()
            for it in (it for index in {hit[0] for hit in hits} for it in owners[index]):
                if isinstance(it, Use):
                    self._hits[it][source.path] += 1
                elif it in body:
                    own.add(it)
            if own:
                self._quoted[source.path] = len(body), own
            if body and (own or source.kind == "instructions"):
                self._whole |= {source.path} if any(body in it for it in self._prompts) else set()

    def _attributed(self) -> tuple[defaultdict[str, list[Use]], dict[str, Use]]:
        named = self._named
        wanted: defaultdict[str, list[Use]] = defaultdict(list)
        for use in self._uses:
            likely = [path for path, _ in self._hits[use].most_common(_MOST_CANDIDATES)]
            for path in (
                dict.fromkeys([*named[use.name].paths[:_MOST_CANDIDATES], *likely])
                if use.text
                else ()
            ):
                wanted[path].append(use)
        matches: defaultdict[Use, dict[str, Match]] = defaultdict(dict)
        for path, uses in wanted.items():
            if self._sources[path].tokens is not None:
                body = essence(_read(self._root, self._sources[path])[1])
                for use in uses:
                    matches[use][path] = match(use.text, body)
        used: defaultdict[str, list[Use]] = defaultdict(list)
        stale: dict[str, Use] = {}
        for use in self._uses:
            paths, outdated = _origin(use, named[use.name], matches[use])
            if not paths and DOCUMENT.search(use.name):
                self.elsewhere.add(use.name)
            for path in paths:
                used[path].append(use)
                if outdated:
                    stale.setdefault(path, use)
        return used, stale

    def _named_by(self, name: str) -> _Named:
        """The files whose path shares the longest ending with the name."""
        *folders, last = [it for it in name.lower().split("/") if it not in (".", "..")] or [""]
        scores = {
            path: Postfix.similarity(
                f"{self._root.as_posix()}/{path}".lower().split("/")[:-1], folders
            )
            for path in self._by_name.get(last, ())
        }
        best = max(scores.values(), default=0)
        paths = [path for path, score in scores.items() if score == best]
        # An id such as `faq-3`, or a README.md in another folder, may be alike by chance.
        return _Named(
            paths, len(paths) == 1 and bool(DOCUMENT.search(last) and (best or not folders))
        )


def _origin(use: Use, named: _Named, matches: dict[str, Match]) -> tuple[list[str], bool]:
    """The files that a chunk came from, and whether they have changed since."""
    current = [path for path, it in matches.items() if it == "current"]
    edited = [path for path, it in matches.items() if it == "edited"]
    if own := [path for path in named.paths if path in current]:
        return own, False
    if named.sure or (len(named.paths) == 1 and not use.text):
        return named.paths, named.paths[0] in matches
    if own := [path for path in named.paths if path in edited]:
        return own, len(own) == 1
    if current or DOCUMENT.search(use.name):
        return current, False
    return (edited, True) if len(edited) == 1 else ([], False)


def _marked(source: Source, uses: list[Use], old: Use | None, shown: str) -> Source:
    """`shown` is how much of it the prompts have, other than as chunks."""
    sent = sum(it.sent for it in uses)
    note = f"{sent:,} of {count_of(len(uses), 'retrieved chunk')} sent"
    if source.status == "excluded":
        return replace(source, note=f"{source.note}, yet {note}") if uses else source
    if old and source.path.lower().endswith(".pdf"):
        note += "; a chunk differs from it, which an edit or another PDF reader may explain"
    elif old:
        return replace(
            source, status="stale", note=f"no longer has: {' '.join(old.text[:200].split())}"
        )
    if sent:
        return replace(source, status="included", note=note)
    if shown:
        return replace(source, status="included", note=f"{shown} of it sent")
    if uses and not any(it.text for it in uses):
        note = "the traces do not have the text, so it may have been sent"
    return replace(source, status="considered", note=note) if uses else source


def _anchors_of(text: bytes) -> set[bytes]:
    """Spread over the text, so that some survive an edit."""
    last = max(0, len(text) - _ANCHOR)
    starts = (last * step // 4 for step in range(5)) if len(text) >= _SHORTEST else ()
    return {text[start : start + _ANCHOR] for start in starts}


def _read(root: Path, source: Source) -> tuple[Source, str]:
    path = root / source.path
    try:
        data = read_bytes(path)
    except UserError as error:
        return replace(source, status="excluded", note=well_formed(str(error))), ""
    source = replace(source, sha256=hashlib.sha256(data).hexdigest())
    try:
        if path.suffix.lower() in _OPAQUE:
            return source, ""
        if path.suffix.lower() == ".pdf":
            text = "\n".join(page for _, page in pdf_pages(path, data))
        else:
            text = decoded(path, data)
    except UserError:
        return replace(source, note="its text cannot be read"), ""
    return replace(source, tokens=estimate_tokens(text)), text
