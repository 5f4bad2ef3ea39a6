"""Find an app's likely entry points and its SDKs by reading its source. Nothing is run."""

import ast
import itertools
import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_Function = ast.FunctionDef | ast.AsyncFunctionDef

_HOOKED = (
    *("openai", "anthropic", "litellm", "chromadb", "pinecone"),
    *("langchain", "langgraph", "llama_index"),
)
_OTHER_STORES = (
    *("qdrant_client", "weaviate", "pymilvus", "lancedb", "faiss", "pgvector", "elasticsearch"),
    *("opensearchpy", "rank_bm25", "bm25s", "azure.search", "turbopuffer", "redisvl", "haystack"),
)
_OTHER_MODELS = (
    *("google.genai", "google.generativeai", "vertexai", "ollama", "cohere", "llama_cpp"),
    *("langchain_google_genai", "langchain_ollama", "langchain_aws"),
)
_SKIPPED = re.compile(
    r"[._].*|tests?|node_modules|site-packages|build|dist|migrations|test_.*|.*_test\.py"
    r"|conftest\.py|setup\.py"
)
_MOST_FOLDERS, _MOST_FILES, _LARGEST_FILE = 2000, 500, 300_000

_ENTRY_NAME = re.compile(r"answer|^ask|chat|respon|reply|rag|^qa|^query$|^run$|^invoke$|generate")
_QUESTION_NAME = re.compile(r"question|query|prompt|message|input|^q$|^text$")
_MODEL_CALL = re.compile(
    r"(completions|responses|messages)\.(create|parse|stream)$|(^|litellm\.)a?completion$"
    r"|(llm|model|chain|graph|agent|qa|rag)\w*\.a?(invoke|stream|run|complete|chat|generate_content)$"
    r"|engine\w*\.a?(query|chat|stream_chat)$"
)
_SEARCH_CALL = re.compile(r"search|retriev|\.query(_\w+)?$")
_MADE_BY = {
    "as_query_engine": "query",
    "as_chat_engine": "chat",
    "StrOutputParser": "invoke",
}
"""A module's variable that ends in this call answers a question with that method."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    """As `run` takes it."""
    calls_model: bool
    score: int


@dataclass(frozen=True, slots=True)
class Discovery:
    entries: tuple[Entry, ...] = ()
    """The likeliest first."""
    hooked: tuple[str, ...] = ()
    other_stores: tuple[str, ...] = ()
    """Search libraries that have no hook."""
    other_models: tuple[str, ...] = ()

    @property
    def evident_entry(self) -> str | None:
        """The one entry point that calls a model and stands above the rest."""
        best = [entry for entry in self.entries if entry.score == self.entries[0].score]
        return best[0].name if len(best) == 1 and best[0].calls_model else None


def discover(root: Path) -> Discovery:
    modules = dict(_modules(root))
    imported = {name for tree in modules.values() for name in _imports(tree)}
    calls = _CallGraph(modules)
    entries = [entry for path, tree in modules.items() for entry in _entries(path, tree, calls)]

    def among(libraries: tuple[str, ...]) -> tuple[str, ...]:
        # Integrations are named after their framework, as in langchain_openai.
        patterns = {it: re.compile(rf"{re.escape(it)}([._]|$)") for it in libraries}
        return tuple(it for it in libraries if any(map(patterns[it].match, imported)))

    ranked = sorted(entries, key=lambda entry: (-entry.score, entry.name))
    return Discovery(tuple(ranked), among(_HOOKED), among(_OTHER_STORES), among(_OTHER_MODELS))


def _modules(root: Path) -> Iterator[tuple[Path, ast.Module]]:
    for path in itertools.islice(_sources(root), _MOST_FILES):
        try:
            with warnings.catch_warnings(action="ignore"):
                yield path.relative_to(root), ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # It may be for another Python. The rest still tells much.


def _sources(root: Path) -> Iterator[Path]:
    """The shallowest first, so that a large tree loses only what is least likely to matter."""
    folders = deque([root])
    for _ in range(_MOST_FOLDERS):
        if not folders:
            return
        folder, children, files = next(os.walk(folders.popleft()), ("", [], []))
        if "pyvenv.cfg" in files or "conda-meta" in children:
            continue
        kept = (Path(folder, name) for name in sorted(children) if not _SKIPPED.fullmatch(name))
        folders += (child for child in kept if not child.is_symlink())
        for name in sorted(files):
            if name.endswith(".py") and (name == "__init__.py" or not _SKIPPED.fullmatch(name)):
                path = Path(folder, name)
                if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
                    yield path


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


class _CallGraph:
    """Functions are matched by their bare name, which is enough to rank guesses."""

    def __init__(self, modules: Mapping[Path, ast.Module]) -> None:
        self._callers: dict[str, set[str]] = defaultdict(set)
        asking, searching = set(), set()
        nodes = (node for tree in modules.values() for node in ast.walk(tree))
        for function in (node for node in nodes if isinstance(node, _Function)):
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                called = _dotted(call.func)
                if _MODEL_CALL.search(called):
                    asking.add(function.name)
                    continue
                self._callers[called.rpartition(".")[2]].add(function.name)
                if _SEARCH_CALL.search(called):
                    searching.add(function.name)
        self.asking, self.searching = self._with_callers(asking), self._with_callers(searching)

    def callers(self, name: str) -> set[str]:
        return self._callers[name] - {name}

    def _with_callers(self, names: set[str]) -> set[str]:
        waiting = list(names)
        while waiting:
            waiting += (new := self.callers(waiting.pop()) - names)
            names |= new
        return names


def _entries(path: Path, tree: ast.Module, calls: _CallGraph) -> Iterator[Entry]:
    module = path.stem if len(path.parts) == 1 and path.stem.isidentifier() else path.as_posix()
    for name, method in _ready_made(tree):
        yield Entry(f"{module}:{name}.{method}", True, 7)
    found = [
        (name, function, parameter)
        for name, function, bound in _callables(tree)
        if (parameter := _question_parameter(function, bound))
    ]
    takes_question = {function.name for _, function, _ in found}
    for name, function, parameter in found:
        asks, named = function.name in calls.asking, bool(_ENTRY_NAME.search(function.name))
        if asks or named:
            score = 4 * asks + 2 * named + 2 * (function.name in calls.searching)
            score += bool(_QUESTION_NAME.search(parameter)) + ("answer" in function.name)
            score -= 2 * bool(calls.callers(function.name) & takes_question)  # It is only a step.
            yield Entry(f"{module}:{name}", asks, score - (len(path.parts) > 2))


def _assignments(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each public variable that a call gives its value, and that call's last name."""
    for node in tree.body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.expr() as value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if not name.startswith("_"):
                last = value.right if isinstance(value, ast.BinOp) else value
                if isinstance(last, ast.Call) and (last is not value) == _ends_chain(last):
                    yield name, _dotted(last.func).rpartition(".")[2]


def _ends_chain(call: ast.Call) -> bool:
    return _dotted(call.func).endswith("OutputParser")


def _ready_made(tree: ast.Module) -> Iterator[tuple[str, str]]:
    return ((name, _MADE_BY[maker]) for name, maker in _assignments(tree) if maker in _MADE_BY)


def _callables(tree: ast.Module) -> Iterator[tuple[str, _Function, bool]]:
    """The module's functions, and the methods of the instances that it makes."""
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    owners = [(f"{it}.", classes[kind].body) for it, kind in _assignments(tree) if kind in classes]
    for prefix, body in [("", tree.body), *owners]:
        for node in body:
            if isinstance(node, _Function) and not node.name.startswith("_"):
                yield prefix + node.name, node, bool(prefix)


def _question_parameter(function: _Function, bound: bool) -> str | None:
    """The first parameter, if a string for it is all that the function needs."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args][bound:]
    if not positional or len(positional) - len(arguments.defaults) > 1:
        return None
    hint = positional[0].annotation
    takes_text = hint is None or re.match(
        r"['\"]?(Optional\[|Annotated\[)?str\b", ast.unparse(hint)
    )
    framework = positional[0].arg in ("state", "request", "event", "messages")
    usable = takes_text and not framework and None not in arguments.kw_defaults
    return positional[0].arg if usable else None


def _dotted(node: ast.expr) -> str:
    """`a.b().c` gives `a.b.c`."""
    names = []
    while isinstance(node, ast.Attribute | ast.Call):
        if isinstance(node, ast.Attribute):
            names.append(node.attr)
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(names)])
