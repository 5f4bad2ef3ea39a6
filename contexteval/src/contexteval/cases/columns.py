"""Which column plays which part in a case."""

import functools
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from contexteval.errors import UserError

QUESTION, EXPECTED, EVIDENCE = "question", "expected_answer", "evidence"
ID, TAGS, UNANSWERABLE, EXTRA = "id", "tags", "unanswerable", "extra"

# Best first. Names are compared without case, spaces or punctuation.
_NAMES = {
    QUESTION: "question userinput query input prompt questions questiontext userquery q 问题 frage "
    "pregunta",
    EXPECTED: "expectedanswer expectedanswers expected expectedoutput expectedresponse groundtruth "
    "groundtruths groundtruthanswer reference referenceanswer referenceanswers gtanswer goldanswer "
    "correctanswer idealanswer acceptableanswers ideal 标准答案",
    EVIDENCE: "evidence referencecontexts referencecontext goldevidence goldcontext goldcontexts "
    "groundtruthcontext groundtruthcontexts",
    ID: "id caseid testid questionid qid queryid",
    TAGS: "tags tag metadatatags",
    UNANSWERABLE: "unanswerable isimpossible",
    EXTRA: "extra",
}
# Other tools use these for what an app once said or retrieved, which is not gold.
_WEAK_NAMES = {
    EXPECTED: "answer answers target a 答案 antwort respuesta",
    EVIDENCE: "context contexts",
}
_KNOWN = {
    name: role
    for table in (_NAMES, _WEAK_NAMES)
    for role, names in table.items()
    for name in names.split()
}
_ROLE_ALIASES = {"answer": EXPECTED, "expected": EXPECTED, "expectedanswer": EXPECTED, "tag": TAGS}
_REPEATABLE = (EXPECTED, EVIDENCE, TAGS)
_ASSERTION = re.compile(r"__expected\d*")
_LANGSMITH = re.compile(r"(?:reference[_ ])?(input|output)s?[._](.+)", re.IGNORECASE)

_SHAPES = (
    ("Ragas", {"userinput"}),
    ("Ragas 0.1", {"question", "evolutiontype"}),
    ("Ragas 0.1", {"question", "contexts", "groundtruth"}),
    ("Ragas 0.1", {"question", "groundtruths"}),
    ("DeepEval", {"input", "expectedoutput"}),
    ("DeepEval", {"input", "actualoutput"}),
    ("LlamaIndex", {"query", "referenceanswer"}),
    ("RAGChecker", {"query", "gtanswer"}),
    ("Azure AI", {"query", "groundtruth"}),
)


@functools.lru_cache(maxsize=4096)
def plain_name(column: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", column).casefold())


def is_assertion(column: str) -> bool:
    return _ASSERTION.fullmatch(column.strip().lower()) is not None


def checked_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    checked = {}
    for role, column in mapping.items():
        name = _ROLE_ALIASES.get(plain_name(role), plain_name(role))
        if name not in _NAMES:
            raise UserError(f"--map knows no field {role!r}. Use one of: {', '.join(_NAMES)}.")
        checked[name] = column.strip()
    return checked


def header_score(cells: Collection[str], mapping: Mapping[str, str]) -> int:
    """How many parts of a case these cells would name, if they were the header."""
    mapped = {plain_name(column): role for role, column in mapping.items() if column}
    roles = set()
    # "Q" and "A" head a table together. Alone, such a cell is more likely an answer.
    letters = {"q", "a"} <= {cell.strip().lower() for cell in cells}
    for cell in cells:
        if 0 < len(cell) < 100:
            nested = _LANGSMITH.fullmatch(cell.strip())
            name = plain_name(cell)
            known = _KNOWN.get(name) if letters or len(name) > 1 else None
            roles.add(mapped.get(name) or known or (nested and nested[1]))
    return len(roles - {None})


@dataclass(frozen=True, slots=True)
class Layout:
    roles: Mapping[str, str]
    """From a column, as it is spelled in the file, to its part. The rest are extra fields."""
    shape: str | None
    notices: tuple[str, ...]

    def columns(self, role: str) -> list[str]:
        return [column for column, its in self.roles.items() if its == role]


def layout_of(name: str, columns: Collection[str], mapping: Mapping[str, str]) -> Layout:
    present = {plain_name(column) for column in columns}
    roles: dict[str, str] = {}
    for role, wanted in mapping.items():
        found = [column for column in columns if plain_name(column) == plain_name(wanted)]
        if wanted and not found:
            raise UserError(f"{name} has no column {wanted!r}. {listing(columns)}")
        roles |= dict.fromkeys(found if wanted else (), role)

    def free() -> list[str]:
        return [column for column in columns if column not in roles]

    def missing(role: str) -> bool:
        return role not in mapping and role not in roles.values()

    shape = next((shape for shape, marks in _SHAPES if marks <= present), None)
    if missing(EXPECTED) and (assertions := list(filter(is_assertion, free()))):
        shape = "promptfoo"
        roles |= dict.fromkeys(assertions, EXPECTED)
    for role, names in _NAMES.items():
        if missing(role):
            roles |= dict.fromkeys(_named(free(), names, role), role)
    for role, side in ((QUESTION, "input"), (EXPECTED, "output")):
        if missing(role) and (column := _langsmith_column(free(), side, role)):
            shape, roles[column] = "LangSmith", role
    notices = []
    if missing(QUESTION) and shape == "promptfoo":
        variables = [column for column in free() if not column.startswith("__")]
        if len(variables) == 1:
            roles[variables[0]] = QUESTION
            notices.append(f"{name}: took {variables[0]!r}, the only variable, as the question.")
    if missing(EXPECTED):
        roles |= dict.fromkeys(_named(free(), _WEAK_NAMES[EXPECTED], EXPECTED), EXPECTED)
    if missing(EVIDENCE) and (contexts := _named(free(), _WEAK_NAMES[EVIDENCE], EVIDENCE)):
        outputs = {plain_name(column) for column in free()} & {"answer", "response"}
        if outputs and "evolutiontype" not in present and shape != "DeepEval":
            notices.append(
                f"{name}: {contexts[0]!r} stands beside a recorded answer, so it was taken as "
                f"retrieved text. If it is gold, add --map evidence={contexts[0]}."
            )
        else:
            roles |= dict.fromkeys(contexts, EVIDENCE)
    if missing(QUESTION):
        raise UserError(
            f"{name} has no column for the question. {listing(columns)} "
            "Name it with --map question=COLUMN."
        )
    if {"question", "answer", "contexts"} <= present and roles.get("answer") == EXPECTED:
        notices.append(
            f"{name}: took 'answer' as the expected answer. In a Ragas export it is what the app "
            "said; if so, add a ground_truth column."
        )
    return Layout(roles, shape, tuple(notices))


def listing(columns: Collection[str]) -> str:
    shown = [repr(column[:40]) for column in list(columns)[:20]]
    return f"It has: {', '.join(shown) or 'none'}{', …' if len(columns) > 20 else ''}."


def _named(columns: list[str], names: str, role: str) -> list[str]:
    """The columns with the best of these names. Some parts may be numbered: evidence_2."""

    def base(column: str) -> str:
        name = plain_name(column)
        return name.rstrip("0123456789") if role in _REPEATABLE and len(name) > 3 else name

    family = names.split()
    for name in family:
        if found := [column for column in columns if base(column) == name]:
            # A typed file may say expected_answer in one case and expected_answers in the next.
            plural = name + "s" if role == EXPECTED else None
            return found + [column for column in columns if base(column) == plural]
    return []


def _langsmith_column(columns: list[str], side: str, role: str) -> str | None:
    inner = {
        plain_name(nested[2]): column
        for column in columns
        if (nested := _LANGSMITH.fullmatch(column.strip())) and nested[1].lower() == side
        if not plain_name(nested[2]).endswith("tokens")
    }
    names = [*_NAMES[role].split(), *_WEAK_NAMES.get(role, "").split(), side]
    best = next((inner[name] for name in names if name in inner), None)
    return best or (next(iter(inner.values())) if len(inner) == 1 else None)
