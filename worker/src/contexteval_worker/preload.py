"""Import the libraries that an app imports before it does anything else.

The app's source is read, never run. Reading stops at the first statement that could affect a later
import, such as setting a variable or swapping `sqlite3`, so importing early changes nothing.
"""

import ast
import contextlib
import importlib
import sys
from importlib.machinery import PathFinder

from contexteval_worker.loader import locate

# Libraries whose import leaves no thread, connection or device open.
_FORK_SAFE = frozenset(
    {
        *("anthropic", "chromadb", "litellm", "openai", "pinecone", "tiktoken"),
        *("langchain", "langchain_anthropic", "langchain_chroma", "langchain_core"),
        *("langchain_openai", "langchain_text_splitters", "langgraph", "llama_index"),
        *("dotenv", "fastapi", "flask", "httpx", "httpx2", "numpy", "pandas", "pydantic"),
        *("requests", "yaml"),
    }
)

# What these libraries load on first use, which every worker would otherwise pay for.
_ON_FIRST_USE = {
    "anthropic": ("anthropic.resources.messages", "httpcore2"),
    "chromadb": ("chromadb.api.rust", "chromadb.telemetry.product.posthog"),
    "openai": (
        *("openai.resources.chat.chat", "openai.resources.chat.completions.completions"),
        *("openai.resources.embeddings", "httpcore2"),
    ),
}

_HARMLESS_CALLS = frozenset(
    {"Path", "dataclass", "float", "int", "logging.getLogger", "os.environ.get", "os.getenv"}
)


def import_leading_libraries(app: str) -> bool:
    """Whether there were any."""
    module, folders = locate(app.rpartition(":")[0])
    scan = _Scan(folders)
    scan.follow(module, ())
    for name, members in scan.libraries:
        __import__(name, fromlist=members)
    for library in {name.partition(".")[0] for name, _ in scan.libraries}:
        for name in _ON_FIRST_USE.get(library, ()):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    return bool(scan.libraries)


class _Scan:
    """Each method returns whether reading may go on."""

    def __init__(self, folders: list[str]) -> None:
        self.libraries: list[tuple[str, tuple[str, ...]]] = []
        self._folders = folders
        self._seen: set[str] = set()

    def follow(self, name: str, members: tuple[str, ...]) -> bool:
        top = name.partition(".")[0]
        local = PathFinder.find_spec(top, self._folders)
        # A plain folder named like a library does not hide the library.
        if local and (local.origin or top not in _FORK_SAFE):
            return self._own(name, members)
        if top in _FORK_SAFE:
            self.libraries.append((name, members))
        return top in _FORK_SAFE or top in sys.stdlib_module_names or top == "contexteval"

    def _own(self, name: str, members: tuple[str, ...]) -> bool:
        folders, path = self._folders, []
        for part in name.split("."):
            path.append(part)
            if (spec := PathFinder.find_spec(part, folders)) is None:
                return False
            folders = list(spec.submodule_search_locations or ())
            if spec.origin and not self._read(spec.origin, path if folders else path[:-1]):
                return False
        modules = (member for member in members if PathFinder.find_spec(member, folders))
        return all(self._own(f"{name}.{member}", ()) for member in modules)

    def _read(self, file: str, package: list[str]) -> bool:
        if file in self._seen:
            return True
        self._seen.add(file)
        if not file.endswith(".py"):
            return False
        with open(file, "rb") as source:
            return all(self._statement(node, package) for node in ast.parse(source.read()).body)

    def _statement(self, node: ast.stmt, package: list[str]) -> bool:
        if isinstance(node, ast.Import):
            return all(self.follow(alias.name, ()) for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            name = ".".join([*base, *filter(None, [node.module])])
            return self.follow(name, tuple(alias.name for alias in node.names))
        return _inert(node)


def _inert(node: ast.AST) -> bool:
    """Whether running this only binds names in its own module."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        if any(ast.unparse(it).partition("(")[0] != "dataclass" for it in node.decorator_list):
            return False
        if not isinstance(node, ast.ClassDef):
            return _inert(node.args)
    elif isinstance(node, ast.Call):
        if ast.unparse(node.func) not in _HARMLESS_CALLS:
            return False
    elif isinstance(node, ast.Attribute | ast.Subscript):
        if not isinstance(node.ctx, ast.Load):
            return False
    elif isinstance(node, ast.stmt) and not isinstance(
        node, ast.Assign | ast.AnnAssign | ast.Expr | ast.Pass
    ):
        return False
    return all(map(_inert, ast.iter_child_nodes(node)))
