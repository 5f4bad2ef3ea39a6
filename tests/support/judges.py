"""Reply functions that make a `Provider` act as the judge.

with Provider(honest_judge) as server: ...
with Provider(judging(lambda data: verdict("car" in data["answer"]))) as server: ...
"""

import json

from contexteval.judge.questions import KNOWN_PAIRS


def data_of(request):
    """What the judge was asked about: `question`, `answer` and usually `expected`."""
    return json.loads(request.messages[-1][1])


def verdict(passed, reason="Compared with the expected answer."):
    return json.dumps({"reason": reason, "verdict": "pass" if passed else "fail"})


def is_trial(request):
    data = data_of(request)
    asked = (data.get("question"), data.get("answer"))
    return any(asked == (case.question, answer) for case, answer, _ in KNOWN_PAIRS)


def honest_judge(request):
    """Passes an answer that contains an expected one."""
    data = data_of(request)
    return verdict(any(text.lower() in data["answer"].lower() for text in data.get("expected", ())))


def judging(reply):
    """A judge that gets through its trial, and then answers with `reply(data)`."""
    return lambda request: honest_judge(request) if is_trial(request) else reply(data_of(request))
