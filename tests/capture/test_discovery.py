import pytest

from contexteval.discovery import discover

LLM = "def complete(prompt): return client.chat.completions.create(prompt)\n"

LAYOUTS = {
    "app:handle": {
        "app.py": LLM
        + "def look(q): return db.query(q)\ndef handle(q, k=4): return complete(look(q))"
    },
    "src/bot/rag.py:ask": {
        "src/bot/llm.py": LLM,
        "src/bot/rag.py": "async def ask(question: str): return llm.complete(retrieve(question))",
        "tests/test_rag.py": "def answer(question): return ask(question)",
    },
    "main:bot.reply": {
        "main.py": """
            class Bot:
                def reply(self, message): return self.claude.messages.stream(message)
            bot = Bot()
            @app.post("/")
            def route(body: Question): return bot.reply(body.text)
            """
    },
    "chain:rag.invoke": {
        "chain.py": "rag = {'context': retriever} | prompt | llm | StrOutputParser()"
    },
    "my-app.py:engine.query": {"my-app.py": "engine = index.as_query_engine()"},
    "flow:run": {
        "flow.py": """
            def generate(state): return llm.invoke(state["question"])
            def run(text): return graph.invoke({"question": text})
            """
    },
}


@pytest.mark.parametrize("entry", LAYOUTS)
def test_the_entry_point_is_found(project, entry):
    for name, source in LAYOUTS[entry].items():
        project.write(name, source)
    assert discover(project.root).evident_entry == entry


def test_two_equals_and_a_mere_name_are_offered_but_not_chosen(project):
    project.write("a.py", "def answer(question): return question")
    assert [entry.name for entry in discover(project.root).entries] == ["a:answer"]
    assert discover(project.root).evident_entry is None
    for name in ("a.py", "b.py"):
        project.write(name, "def answer(question): return llm.invoke(question)")
    assert (len(discover(project.root).entries), discover(project.root).evident_entry) == (2, None)


def test_libraries_are_read_from_the_apps_own_files_only(project):
    project.write("app.py", "import faiss\ndef f():\n    from langchain_ollama import ChatOllama")
    project.write("env/pyvenv.cfg", "")
    project.write("env/lib/other.py", "import openai")
    project.write(".hidden/other.py", "import anthropic")
    found = discover(project.root)
    assert (found.hooked, found.other_stores) == (("langchain",), ("faiss",))
    assert found.other_models == ("langchain_ollama",)


def test_files_that_cannot_be_read_are_passed_over(project):
    project.write("old.py", "print 'hello'")
    (project.root / "binary.py").write_bytes(b"\0\xff")
    (project.root / "deep.py").write_text("x = " + "1+" * 50_000 + "1")
    (project.root / "latin.py").write_bytes(b"# coding: latin-1\r\nimport openai  # \xe9\r\n'\\d'")
    (project.root / "marked.py").write_text("import chromadb", encoding="utf-8-sig")
    assert discover(project.root).hooked == ("openai", "chromadb")
