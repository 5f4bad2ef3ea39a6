import json
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval.cases import files
from contexteval.cases.exporting import FORMATS, exported
from contexteval.cases.importing import read_cases
from contexteval.errors import UserError
from contexteval.records.cases import Case


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        if isinstance(content, dict | list):
            content = json.dumps(content, indent=1)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cases(path, **options)

    return read


def brief(imported):
    return [(case.question, case.expected, case.evidence) for case in imported.cases]


def said(text):
    return {"content": [{"text": text}]}


SQUAD = {"question": "Q?", "answers": [{"text": "A", "answer_start": 0}]}
HOTPOT = {"question": "Q?", "answer": "A"}
SHAPES = {
    "own.yaml": "cases:\n- question: Q?\n  expected_answer: A\n  evidence: E",
    "ragas_old.csv": ",question,contexts,ground_truth,evolution_type\n0,Q?,['E'],A,simple",
    "ragas_older.json": {"question": ["Q?"], "ground_truths": [["A"]], "contexts": [["E"]]},
    "ragas.jsonl": [
        {
            "user_input": "Q?",
            "reference": "A",
            "reference_contexts": ["<1-hop>\n\nE"],
            "response": "said",
            "retrieved_contexts": ["found"],
        }
    ],
    "deepeval.csv": "input,actual_output,expected_output,context,retrieval_context\nQ?,said,A,E,x",
    "llama.json": {
        "examples": [{"query": "Q?", "reference_answer": "A", "reference_contexts": ["E"]}]
    },
    "squad.json": {"version": "1", "data": [{"paragraphs": [{"context": "E", "qas": [SQUAD]}]}]},
    "hotpot.json": [HOTPOT | {"context": [["T", ["x", " E"]]], "supporting_facts": [["T", 1]]}],
    "hotpot_columns.json": [
        HOTPOT
        | {
            "context": {"title": ["T"], "sentences": [["E"]]},
            "supporting_facts": {"title": ["T"], "sent_id": [0]},
        }
    ],
    "azure.jsonl": {"query": "Q?", "ground_truth": "A", "context": "E"},
    "bedrock.jsonl": {
        "conversationTurns": [
            {
                "prompt": said("Q?"),
                "referenceResponses": [said("A")],
                "referenceContexts": [said("E")],
            }
        ]
    },
}
WITHOUT_EVIDENCE = {
    "langsmith.jsonl": {"inputs": {"text": "Q?"}, "outputs": {"answer": "A"}},
    "langsmith.csv": "input_question,output_answer\nQ?,A",
    "promptfoo.csv": "topic,__expected,__expected1\nQ?,contains: A,javascript: exit()",
    "promptfoo.yaml": "tests:\n- vars: {topic: 'Q?'}\n  assert: [{type: equals, value: A}]",
    "ragchecker.json": {"results": [{"query": "Q?", "gt_answer": "A", "response": "said"}]},
    "ragas_results.csv": "question,answer,contexts,ground_truth\nQ?,said,['found'],A",
}


@pytest.mark.parametrize("name", SHAPES | WITHOUT_EVIDENCE)
def test_other_tools_files_need_no_flags(read, name):
    evidence = ("E",) if name in SHAPES else ()
    assert brief(read(name, (SHAPES | WITHOUT_EVIDENCE)[name])) == [("Q?", ("A",), evidence)]


def test_a_beir_folder_gives_evidence_and_no_answers(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\ta\t1\nq1\tb\t0\n")
    (tmp_path / "queries.jsonl").write_text('{"_id": "q1", "text": "Q?"}')
    (tmp_path / "corpus.jsonl").write_text('{"_id": "a", "text": "E"}\n{"_id": "b", "text": "x"}')
    assert read_cases(tmp_path).cases == [Case("q1", "Q?", (), ("E",), tags=("test",))]


def test_a_case_may_hold_everything(read):
    text = (
        "ID,Question,Expected Answer,evidence_1,evidence_2,Tags,unanswerable,Owner\n"
        'a,Q?,"[\'A\', ""it\'s""]",E,F,x; y,,Sam\nb,R?,,,,,yes,\n'
    )
    assert read("cases.csv", text).cases == [
        Case("a", "Q?", ("A", "it's"), ("E", "F"), False, ("x", "y"), {"Owner": "Sam"}),
        Case("b", "R?", unanswerable=True),
    ]


def test_impossible_squad_questions_are_unanswerable(read):
    entry = {"question": "Q?", "answers": [], "is_impossible": True}
    (case,) = read("v2.json", {"data": [{"paragraphs": [{"context": "E", "qas": [entry]}]}]}).cases
    assert (case.unanswerable, case.evidence) == (True, ())


def test_a_ragas_placeholder_is_not_an_answer(read):
    placeholder = "The answer to given question is not present in context"
    imported = read("set.csv", f"question,contexts,ground_truth\nQ?,['E'],{placeholder}")
    assert imported.cases[0].expected == ()
    assert "placeholder" in " ".join(imported.notices)


CLEAN = "question,expected_answer\nOù est le café préféré de Zoë ?,À côté\nQuel âge a-t-il ?,42\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("question,expected_answer", " QUESTION ,Expected Answer"),
        "Our tests, spring edition\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, saved):
    assert read("saved.csv", saved).cases == read("clean.csv", CLEAN).cases


def test_a_named_encoding_wins(read):
    data = "question,answer\n首都是哪里？,北京".encode("gbk")
    assert read("a.csv", data, encoding="gbk").cases[0].expected == ("北京",)
    with pytest.raises(UserError, match="line 2: this is not utf-8"):
        read("a.csv", data, encoding="utf-8")


@pytest.mark.parametrize("typed", ["007", "No", "yes", "3.10", "1:30", "2020-01-02", "0", "1e3"])
def test_a_bare_yaml_value_is_what_was_typed(read, typed):
    (case,) = read("a.yaml", f"- id: {typed}\n  question: Q?\n  expected_answer: {typed}").cases
    assert (case.id, case.expected) == (typed, (typed,))


@pytest.mark.parametrize("typed", ["0", "3.10", "false", "12345678901234567890"])
def test_a_json_number_is_what_was_typed(read, typed):
    assert read("a.json", f'{{"question": "Q?", "answer": {typed}}}').cases[0].expected == (typed,)


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    sheet.append(["Spring tests"])
    sheet.append(["Question", "Answer"])
    shown = {"30": (30, "General"), "15%": (0.15, "0%"), "007": (7, "000"), "$4.50": (4.5, "$0.00")}
    for value, style in shown.values():
        sheet.append(["Q?", value])
        sheet.cell(sheet.max_row, 2).number_format = style
    book.save(tmp_path / "a.xlsx")
    assert [case.expected[0] for case in read_cases(tmp_path / "a.xlsx").cases] == list(shown)
    sheet.append(["Q?", "#REF!"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match=r"'Cases', row 7, column 'Answer'.*#REF!"):
        read_cases(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'question,answer\n"Two\nlines?",A\n,B', "line 4, column 'question'"),
        ("a.csv", "question,answer\nQ?,", "line 2, column 'answer'"),
        ("a.csv", "question,answer\nQ?,1,500", "line 2, column 3"),
        ("a.csv", 'question,answer\n"Q?,A\nR?,B', "line 2: a quoted cell"),
        ("a.csv", "id,question,answer\n1,Q?,A\n1,R?,B", "line 3.*already used on line 2"),
        ("a.csv", "question,answer,unanswerable\nQ?,A,perhaps", "column 'unanswerable'"),
        ("a.csv", "ask,truth\nQ?,A", "'ask', 'truth'.*--map question="),
        ("a.csv", "question,answer\n", "holds no cases"),
        ("a.jsonl", '{"question": "Q?", "answer": "A"}\n{"question": ', "line 2, column"),
        ("a.json", '{"cases": [\n{"question": "Q?", "answer": 1},\n{"answer": 2}]}', "line 3"),
        ("a.json", '[{"question": "\\ud800", "answer": "A"}]', "surrogate"),
        ("a.json", '[{"question": "Q?", "answer": "A", "note": "\\ud800"}]', "surrogate"),
        ("a.json", '[{"question": "Q?", "answer": "A", "x": {"\\ud800": 1}}]', "surrogate"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "- question: Q?\n  answer: A\n  question: R?", "line 3.*appears twice"),
        ("a.yaml", "- question: Q?\n  answer: A\n- question: [Q]\n  answer: A", "line 3, field"),
        ("a.xlsx", "not a workbook", "not a readable workbook"),
        ("a.docx", "words", "Cannot import a .docx"),
    ],
)
def test_a_bad_file_is_named_by_place_and_cause(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(name, text)


def test_a_merged_passage_belongs_to_every_row_that_it_spans(tmp_path):
    book = openpyxl.Workbook()
    for row in (["question", "answer", "evidence"], ["Q?", "A", "E"], ["R?", "B"]):
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "a.xlsx")
    assert [case.evidence for case in read_cases(tmp_path / "a.xlsx").cases] == [("E",), ("E",)]


def test_a_file_or_aliases_past_the_limit_are_refused(read, tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(UserError, match="over the limit"):
        read_cases(tmp_path / "big.csv")
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(UserError, match="aliases expand"):
        read("a.yaml", "\n".join(["a0: &a0 [text]", *levels]))


def test_a_folder_is_one_set_whose_ids_do_not_clash(read, tmp_path):
    read("set/a.csv", "id,question,answer\n1,Q?,A")
    read("set/more/b.yaml", "- {id: 1, question: 'R?', answer: B}")
    (tmp_path / "set/~$lock.xlsx").write_text("junk")
    assert [case.id for case in read_cases(tmp_path / "set").cases] == ["a.csv/1", "more/b.yaml/1"]


def test_a_derived_id_depends_on_neither_order_nor_format(read):
    first = read("a.csv", "question,answer\nQ?,A\nR?,B\nQ?,A").cases
    second = read("b.json", [{"question": "R?", "answer": "B"}]).cases
    assert first[1].id == second[0].id
    assert len({case.id for case in first}) == 3


def test_no_exported_cell_is_a_formula(tmp_path):
    cases = [Case("=1", "=cmd()", ("@SUM(A1)",), ("+x",), tags=("-y",))]
    assert exported(cases, "csv").decode().splitlines()[1] == "'=1,'=cmd(),'@SUM(A1),'+x,'-y"
    (tmp_path / "a.xlsx").write_bytes(exported(cases, "xlsx"))
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]} == {
        "s"
    }


quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
PIECES = [*"'\",;|\t\n\\=-[]{}#:é北 a0", "No", "007", "null", "[]", '["a"]', "question", "_x0041_"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).map(str.strip)
texts = texts.filter(bool)
several = st.lists(texts, max_size=2, unique=True).map(tuple)
extras = st.dictionaries(
    texts, texts | st.integers(-9, 9) | st.lists(texts, max_size=1), max_size=2
)
cases = st.builds(Case, texts, texts, several, several, st.booleans(), several, extras)


@pytest.mark.parametrize("form", FORMATS)
@quick
@given(st.lists(cases, min_size=1, max_size=3))
def test_an_export_imports_as_the_same_cases(tmp_path_factory, form, made):
    made = [replace(case, id=f"{case.id}{number}") for number, case in enumerate(made)]
    path = tmp_path_factory.getbasetemp() / f"round.{form}"
    path.write_bytes(exported(made, form))
    assert read_cases(path).cases == made


@pytest.mark.parametrize("form", FORMATS)
@quick
@given(st.integers(0, 10**6), st.integers(0, 8), texts.map(str.encode) | st.binary(max_size=3))
def test_a_damaged_file_is_read_or_explained(tmp_path_factory, form, at, cut, inserted):
    data = exported([Case("a", "Q?", ("A", "B"), ("E",), False, ("t",), {"k": [1]})], form)
    at %= len(data)
    path = tmp_path_factory.getbasetemp() / f"damaged.{form}"
    path.write_bytes(data[:at] + inserted + data[at + cut :])
    try:
        sound = all(case.id and case.question for case in read_cases(path).cases)
    except UserError as error:
        sound = path.name in str(error)
    assert sound
