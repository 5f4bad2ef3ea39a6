"""The command-line contract of `run`, `runs`, `show` and `init`."""

import os
import pty
import stat
import subprocess

import pytest

ECHO = "def answer(question): return question.replace('wrong', 'other')"


@pytest.fixture
def echo(project):
    project.write("app.py", ECHO)
    project.write_cases(["apple", "wrong", "cherry", "date"])
    return project


def test_a_first_run_needs_no_earlier_step_and_show_prints_the_same(echo):
    done = echo.run(status=1)
    counts = {"cases": 4, "passed": 3, "failed": 1, "crashed": 0, "timed_out": 0, "ungraded": 0}
    assert (done.json["run"], done.json["status"], done.json["summary"]) == (1, "complete", counts)
    wrong = done.cases["wrong"]
    assert (wrong["answer"], wrong["grade"]["by"]) == ("other", "unjudged")
    assert (wrong["error"], wrong["diagnosis"], wrong["retrievals"]) == (None, None, [])
    assert echo.cli("show", 1, "--json", status=0).json == done.json


def test_the_app_and_the_set_are_remembered_from_any_subfolder(echo):
    echo.run()
    (echo.root / "deep").mkdir()
    assert "3 of 4 passed" in echo.cli("run", "--yes", cwd="deep", status=1).stdout


@pytest.mark.parametrize(("rate", "status"), [(0.75, 0), (0.76, 1), (0, 0)])
def test_fail_under_alone_decides_the_status(echo, rate, status):
    echo.run("--fail-under", rate, status=status)


def test_fail_fast_stops_and_can_be_resumed(echo):
    stopped = echo.run("--fail-fast", "--workers", 1, status=1)
    assert (stopped.json["status"], list(stopped.cases)) == ("stopped", ["apple", "wrong"])
    assert echo.cli("run", "--resume", "--yes", "--json").json["status"] == "complete"


def test_cases_are_chosen_by_tag_limit_and_last_failure(echo):
    rows = [("apple", "x"), ("wrong", "y"), ("cherry", "y"), ("date", "z")]
    echo.write_cases(
        {"id": name, "question": name, "expected_answer": name, "tags": [tag]} for name, tag in rows
    )
    assert list(echo.run("--tag", "y", "--tag", "z").cases) == ["wrong", "cherry", "date"]
    assert list(echo.run("--only-failed").cases) == ["wrong"]
    assert list(echo.run("--limit", 1).cases) == ["apple"]
    assert "tag nope" in echo.run("--tag", "nope", status=2).stderr


def test_repeats_are_listed_apart(echo):
    cases = echo.run("--repeat", 2, "--limit", 1).json["cases"]
    assert [(case["id"], case["repeat"]) for case in cases] == [("apple", 0), ("apple", 1)]


def test_a_run_keeps_its_cases_and_commit_when_the_file_changes(echo):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"]):
        subprocess.run([*git, *words], cwd=echo.root, check=True)
    first = echo.run().json
    echo.write_cases(["apple"])
    echo.run(status=0)
    assert echo.cli("show", 1, "--json").json == first
    assert len(first["git_commit"]) == 40
    assert b".contexteval" not in subprocess.check_output(["git", "status"], cwd=echo.root)


@pytest.mark.parametrize("entry", ["pkg/service.py:answer", "pkg.service:Bot.ask"])
def test_entry_points_may_be_files_methods_and_async(project, entry):
    project.write("pkg/__init__.py", "")
    project.write("pkg/helper.py", "same = lambda text: text")
    project.write(
        "pkg/service.py",
        """
        from .helper import same
        async def answer(question): return same(question)
        class Bot: ask = staticmethod(same)
        """,
    )
    project.write_cases(["only"])
    project.cli("run", entry, "--cases", "cases.jsonl", "--yes", status=0)


@pytest.mark.parametrize(
    ("source", "entry", "words"),
    [
        (
            "x = 1\nimport nothing_like_it",
            "app:answer",
            ["app.py:2", "nothing_like_it", "--python"],
        ),
        ("def answer(:", "app:answer", ["app.py:1", "SyntaxError"]),
        ("import ctypes; ctypes.string_at(0)", "app:answer", ["app.py:1", "SIGSEGV"]),
        ("import time; time.sleep(1000)", "app:answer", ["app.py:1", "--import-timeout"]),
        (ECHO, "app:anwser", ["Did you mean answer"]),
        (ECHO, "ap:answer", ["no module 'ap'"]),
        (ECHO, "app.py", ["app.py:answer"]),
        ("def answer(a, b): pass", "app:answer", ["just the question"]),
    ],
)
def test_an_app_that_does_not_load_is_reported_once_and_leaves_no_run(
    project, source, entry, words
):
    project.write("app.py", source)
    project.write_cases(["one", "two"])
    flags = ("--cases", "cases.jsonl", "--import-timeout", 3, "--retries", 3, "--yes", "--json")
    done = project.cli("run", entry, *flags, status=2)
    assert all(word in done.stderr for word in words), done.stderr
    assert words[-1] in done.json["error"]
    assert project.cli("runs", "--json").json == {"runs": []}


def test_ten_crashes_alike_stop_the_run_but_wrong_answers_and_mixed_crashes_do_not(project):
    project.write(
        "app.py",
        """
        import time, uuid
        def bad_key(question):
            time.sleep(0.02)
            raise PermissionError(f"Bad key (request {uuid.uuid4()})")
        def mixed(question): raise ValueError(question)
        def wrong(question): return "other"
        """,
    )
    project.write_cases(f"case {n}" for n in range(200))
    flags = ("--cases", "cases.jsonl", "--yes", "--json")
    stopped = project.cli("run", "app:bad_key", *flags, status=2)
    assert "Bad key" in stopped.stderr
    assert stopped.json["status"] == "stopped"
    assert 10 <= stopped.json["summary"]["crashed"] < 200
    for entry in ("app:mixed", "app:wrong"):
        assert project.cli("run", entry, *flags, status=1).json["status"] == "complete"


def test_keys_reach_neither_the_store_nor_the_output(project):
    keys = ["sk-from-the-shell-12345", "sk-from-dotenv-12345", "sk-set-by-the-app-12345"]
    project.env["OPENAI_API_KEY"] = keys[0]
    project.write(".env", f"OTHER_TOKEN={keys[1]}")
    project.write(
        "app.py",
        """
        import os
        os.environ["MY_SECRET"] = "sk-set-by-" + "the-app-12345"
        def answer(question):
            text = " ".join(os.environ[n] for n in ("OPENAI_API_KEY", "OTHER_TOKEN", "MY_SECRET"))
            print(text)
            if question == "raise": raise RuntimeError(text)
            if question == "abort": os.abort()
            return text
        """,
    )
    project.write_cases(["raise", "abort", "say"])
    done = project.run()
    stored = b"".join(path.read_bytes() for path in (project.root / ".contexteval").iterdir())
    assert not [key for key in keys if key in done.stdout + done.stderr or key.encode() in stored]
    assert done.cases["say"]["answer"] == "[redacted] [redacted] [redacted]"


def test_escape_codes_in_an_answer_do_not_reach_the_terminal(project):
    project.write("app.py", r"def answer(question): return '\x1b]0;hi\x07[bold]x[/]'")
    project.write_cases(["only"])
    project.run()
    for arguments in (["show"], ["show", "--case", "only"]):
        assert r"\x1b]0;hi\x07[bold]x[/]" in project.cli(*arguments, status=0).stdout


def test_with_no_terminal_and_no_yes_the_app_is_not_even_imported(project):
    project.write("app.py", "open('imported', 'w')")
    project.write_cases(["only"])
    done = project.cli("run", "app:answer", "--cases", "cases.jsonl", status=2)
    assert "Estimate" in done.stderr
    assert "--yes" in done.stderr
    assert not (project.root / "imported").exists()


@pytest.mark.parametrize(("reply", "status"), [(b"y\n", 1), (b"\n", 2)])
def test_on_a_terminal_it_asks(echo, reply, status):
    ours, theirs = pty.openpty()
    with echo.start("run", "app:answer", "--cases", "cases.jsonl", stdin=theirs) as process:
        os.write(ours, reply)
        assert "[y/N]" in process.communicate(timeout=60)[1]
    os.close(ours)
    os.close(theirs)
    assert process.returncode == status


@pytest.mark.parametrize(
    "flags", [("--workers", 0), ("--timeout", "nan"), ("--max-memory", "600"), ("--fail-under", 90)]
)
def test_a_bad_flag_is_named(echo, flags):
    assert flags[0] in echo.run(*flags, status=2).stderr


def test_init_makes_a_private_folder_and_keeps_edits(project):
    project.cli("init", "--provider", "openai", "--model", "m", "--app", "app:answer", status=0)
    config = project.root / ".contexteval/config.toml"
    config.write_text(config.read_text() + "# mine\n")
    project.cli("init", "--base-url", "http://127.0.0.1:1/v1", status=0)
    assert all(it in config.read_text() for it in ('model = "m"', "127.0.0.1:1", "# mine"))
    assert stat.S_IMODE(config.parent.stat().st_mode) == 0o700


def test_a_misspelt_setting_is_named(echo):
    echo.write(".contexteval/config.toml", "[run]\ntimout = 5")
    assert "did you mean 'timeout'" in echo.run(status=2).stderr
