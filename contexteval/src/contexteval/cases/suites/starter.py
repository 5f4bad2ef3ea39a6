"""The suite that `init --suite` writes."""

import json

_CASES = """
cases:
  - id: greeting
    input: Say hello.
    checks:
      - contains: hello
      - length: {max: 200}
      - max_steps: 3

  - id: capital
    input: What is the capital of France?
    expected_answer: Paris  # Matched for free, and judged where that is in doubt.

  - id: follow-up
    turns:
      - user: My name is Ada.
      - user: What is my name?
        checks:
          - contains: Ada
    rubric:  # Pending until the project has a judge.
      - The assistant is polite.
"""


def starter_suite(entry: str | None, model: str) -> str:
    subject = f"entry: {json.dumps(entry)}" if entry else f"model: {json.dumps(model)}"
    return f"name: starter\n{subject}  # `entry` names an app, and `model` a bare model.\n{_CASES}"
