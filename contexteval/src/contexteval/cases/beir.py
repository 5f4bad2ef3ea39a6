"""A BEIR folder: queries, a corpus, and judgements that join them. It has no answers."""

from collections import defaultdict
from pathlib import Path

from contexteval.cases.files import read_text
from contexteval.cases.json_files import read_json
from contexteval.cases.rows import Row, Rows
from contexteval.cases.tables import read_delimited
from contexteval.errors import UserError


def read_beir(folder: Path, encoding: str | None) -> Rows:
    queries, corpus = (
        read_json(str(path), read_text(path, encoding))
        for path in (folder / "queries.jsonl", folder / "corpus.jsonl")
    )
    texts = {str(row.get("_id")): row.get("text") for row in corpus.rows}
    evidence: dict[str, list[object]] = defaultdict(list)
    splits: dict[str, list[str]] = defaultdict(list)
    for path in sorted((folder / "qrels").glob("*.tsv")):
        table = read_delimited(str(path), read_text(path, encoding), {"id": "query-id"}, tabs=True)
        for index, row in enumerate(table.rows):
            try:
                if float(row["score"]) > 0:
                    evidence[row["query-id"]].append(texts[row["corpus-id"]])
                    splits[row["query-id"]].append(path.stem)
            except (KeyError, ValueError) as error:
                problem = f"expected a query-id, a corpus-id in corpus.jsonl and a score ({error})."
                raise table.error(index, None, problem) from error
    kept = [index for index, row in enumerate(queries.rows) if str(row.get("_id")) in evidence]
    if not kept:
        raise UserError(f"{folder}: no file in qrels/ gives any query a relevant passage.")
    rows: list[Row] = []
    for index in kept:
        key, question = str(queries.rows[index]["_id"]), queries.rows[index].get("text")
        row = {"id": key, "question": question, "evidence": evidence[key], "tags": splits[key]}
        rows.append(row | {"expected_answer": []})
    return Rows(queries.name, rows, lambda index: queries.place(kept[index]), shape="BEIR")
