"""List a folder's sources without opening any."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from contexteval.cases.files import read_text
from contexteval.errors import UserError
from contexteval.records.sources import Source, SourceKind

IGNORE_FILES = (".gitignore", ".ignore", ".cursorignore", ".aiignore", ".contextevalignore")

DOCUMENT = re.compile(
    r"\.(md|markdown|mdx|txt|rst|adoc|org|tex|html?|csv|tsv|pdf|docx|pptx|odt|epub)$", re.I
)
_INSTRUCTIONS = re.compile(
    r"""(^|/)( (agents?|claude|gemini|skill|copilot-instructions)(\.local|\.override)?\.md
    | \.(cursor|windsurf|cline)rules | llms(-full)?\.txt | system[-_]prompt\.(md|txt)
    | [^/]+\.(mdc|prompt|prompty|instructions\.md|prompt\.md)
    | (\.claude|\.cursor|\.windsurf|\.clinerules|prompts)/.*\.(md|txt|j2|jinja2?) )$""",
    re.I | re.X,
)
_SECRET = re.compile(
    r"""(^|/)( \.env[^/]* | [^/]*\.env(\.[^/]*)? | id_(rsa|dsa|ecdsa|ed25519)[^/]*
    | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|asc)(\.[^/]*)?
    | \.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)
    | [^/]*(service[-_]?account|client[-_]secret)[^/]*\.json
    | ([^/]*[-_. ])?((api|access|private|secret)?keys?|tokens?|secrets?|credentials?|passwords?)
      (\.(txt|csv|tsv|json|ya?ml|toml|ini|cfg))? )$""",
    re.I | re.X,
)
_NEVER_LISTED = (".git", ".hg", ".contexteval", "__pycache__")
_KEY_FOLDERS = (".ssh", ".aws", ".gnupg", ".kube", ".secrets")

Rule = tuple[str, str, GitIgnoreSpec]
"""The folder that an ignore file speaks for, its name, and its patterns."""


class Walk:
    def __init__(self, root: Path, include: Sequence[str] = (), ignore: bool = True) -> None:
        self._root, self._ignore = root, ignore
        self._start = len(os.path.join(root, ""))
        self._include = GitIgnoreSpec.from_lines(include)

    def sources(self) -> list[Source]:
        """An excluded folder is one entry. A link is read only if its target would be."""
        found = {it.path: it for it in self._under(str(self._root), self._inherited())}
        readable = {path for path, it in found.items() if it.status != "excluded"}
        for path in readable:
            if os.path.islink(full := os.path.join(self._root, path)):
                target = os.path.realpath(full)
                if not target.startswith(full[: self._start]) or self._name(target) not in readable:
                    found[path] = _excluded(found[path], "a link to something that is not listed")
        return list(found.values())

    def _inherited(self) -> list[Rule]:
        """From the repository above. A rule that hides the very folder asked for is set aside."""
        above = [self._root, *self._root.parents]
        top = next((at for at, it in enumerate(above) if (it / ".git").exists()), 0)
        rules = self._rules(str(above[top]), [".git/info/exclude"])
        for folder in above[top:0:-1]:
            rules += self._rules(str(folder), IGNORE_FILES)
        return [it for it in rules if not top or not _ignored_by([it], f"{self._root}{os.sep}")]

    def _rules(self, folder: str, names: Sequence[str]) -> list[Rule]:
        rules = []
        for name in names if self._ignore else ():
            if (file := Path(folder, name)).is_file() and not file.is_symlink():
                try:
                    spec = GitIgnoreSpec.from_lines(read_text(file).split("\n"))
                except ValueError as error:
                    raise UserError(f"{file}: {error}. Mend it, or give --no-ignore.") from error
                rules.append((os.path.join(folder, ""), name, spec))
        return rules

    def _under(self, folder: str, rules: list[Rule]) -> Iterator[Source]:
        try:
            entries = sorted(os.scandir(folder), key=lambda it: it.name)
        except OSError as error:
            yield _excluded(Source(self._name(folder) + "/", "folder"), str(error.strerror))
            return
        names = {it.name for it in entries}
        rules = rules + self._rules(folder, [it for it in IGNORE_FILES if it in names])
        for entry in entries:
            path = self._name(entry.path)
            if entry.name in _NEVER_LISTED:
                continue
            if entry.is_dir():
                if why := _ignored_by(rules, entry.path + os.sep) or _not_entered(entry):
                    yield _excluded(Source(path + "/", "folder"), why)
                else:
                    yield from self._under(entry.path, rules)
            elif _SECRET.search(path):
                yield _excluded(Source(path, "secret"), "it may hold credentials")
            elif entry.is_file() and (kind := self._kind(path)):
                why = _ignored_by(rules, entry.path)
                yield _excluded(Source(path, kind), why) if why else Source(path, kind)

    def _kind(self, path: str) -> SourceKind | None:
        if _INSTRUCTIONS.search(path):
            return "instructions"
        return "document" if DOCUMENT.search(path) or self._include.match_file(path) else None

    def _name(self, path: str) -> str:
        return path[self._start :].replace(os.sep, "/")


def _ignored_by(rules: list[Rule], path: str) -> str | None:
    for folder, name, spec in reversed(rules):
        if (verdict := spec.check_file(path[len(folder) :]).include) is not None:
            return f"listed in {name}" if verdict else None
    return None


def _not_entered(folder: "os.DirEntry[str]") -> str | None:
    if folder.is_symlink():
        return "a link to a folder"
    if folder.name in _KEY_FOLDERS:
        return "it may hold credentials"
    installed = folder.name == "node_modules" or os.path.exists(f"{folder.path}/pyvenv.cfg")
    return "installed packages" if installed else None


def _excluded(source: Source, why: str) -> Source:
    return replace(source, status="excluded", note=why)
