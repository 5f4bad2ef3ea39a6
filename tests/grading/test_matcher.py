import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from contexteval.grading.matcher import match
from contexteval.records.cases import Case

CAPITAL = "What is the capital of France?"
REFUND = "How long do I have to return an item?"
STORAGE = "How much storage does the Pro plan include?"
PRICE = "How much does the Pro plan cost?"
HOURS = "How many hours does delivery take?"
SHIPS = "Do you ship to Canada?"
FOUNDER = "Who founded Acme?"
RESET = "How do I reset my password?"
PAYMENT = "Which payment method is accepted?"
OPENED = "When did the store open?"
ZH_CAPITAL, ZH_REFUND = "中国的首都是哪里？", "退货期限是多久？"

RIGHT = [
    (CAPITAL, "Paris", "paris"),
    (CAPITAL, "Paris", "The capital of France is Paris."),
    (CAPITAL, "Paris", "Paris is the capital of France [1]."),
    (CAPITAL, "Paris", "Paris, France"),
    (CAPITAL, "Paris", "The capital of France is Paris. It lies on the river Seine."),
    (CAPITAL, "Paris", "<think>Lyon? No.</think>**Paris**"),
    (CAPITAL, "Paris", '{"answer": "Paris", "sources": ["Lyon is not the capital"]}'),
    (CAPITAL, "Paris", "Ｐａｒｉｓ"),
    (CAPITAL, "Paris", "What is the capital of France? Paris."),
    (REFUND, "30 days", "You can return items within 30 days of purchase."),
    (REFUND, "30 days", "You have thirty days to return an item."),
    (REFUND, "30 days", "We offer a 30-day return window."),
    (
        REFUND,
        "30 days",
        "You have up to 30 days from delivery to return an item for a full refund.",
    ),
    (REFUND, "30 days", "30 days.\n\nSources:\n[1] Returns were once limited to 14 days."),
    (STORAGE, "50 GB", "The Pro plan includes 50GB of storage."),
    (STORAGE, "50 GB", "It comes with 50 gigabytes."),
    (PRICE, "$1,500", "The Pro plan costs 1500 dollars."),
    (PRICE, "$4.50", "It costs $4.5."),
    (PRICE, "$20", "The Pro plan costs $20 per month."),
    (PRICE, "1.5 million", "1,500,000"),
    (HOURS, "4", "Delivery takes four hours."),
    (HOURS, "4 hours", "4"),
    (HOURS, "3-5", "3 to 5 hours"),
    (SHIPS, "yes", "Yes, we ship to Canada."),
    (SHIPS, "No", "No, we do not ship to Canada."),
    (FOUNDER, "José García", unicodedata.normalize("NFD", "Acme was founded by José García.")),
    (FOUNDER, "Jane Doe", "Acme was founded by Jane Doe in 1999."),
    (FOUNDER, "the Doe family", "Doe family"),
    (RESET, "click Forgot password", "To reset your password, click Forgot password."),
    (PAYMENT, "credit card", "We accept payment by credit card."),
    (OPENED, "March 5, 2020", "The store opened on 5 March 2020."),
    (OPENED, "2020-03-05", "It opened on March 5th, 2020."),
    ("What is the lowest temperature?", "-5", "It is minus five."),
    ("Which language is it written in?", "C#", "It is written in C#."),
    ("What is the discount?", "15%", "The discount is 15 percent."),
    ("Where do I write?", "help@acme.test", "Write to help@acme.test."),
    ("Which plan does not include support?", "Basic", "Basic does not include support."),
    ("Where is the office?", "Lisbon", "The office is in Lisbon, Portugal."),
    ("What port does the server use?", "8080", "By default, the server listens on port 8080."),
    ("What is the minimum age?", "18", "You must be at least 18 years old."),
    ("What is 2+2?", "4", "2 + 2 = 4"),
    (PRICE, "$20", "It's $20/month."),
    (PAYMENT, "cash", "Cash, going by the second paragraph."),
    (ZH_REFUND, "30天", "购买后30天内可以退货。"),
    ("How long may I wait?", "30 days", "Refunds are accepted within 30 days."),
    (REFUND, "30 days", "The policy says that returns are accepted within 30 days."),
    (CAPITAL, "Paris", "Thanks for your patience. It is Paris."),
    ("How long does shipping take?", "5 days", "Standard shipping takes 5 days."),
    (ZH_CAPITAL, "北京", "中国的首都是北京。"),
    (ZH_REFUND, "30天", "退货期限是三十天。"),
    ("Was ist die Hauptstadt?", "Berlin", "Die Hauptstadt ist Berlin."),
]

WRONG = [
    (HOURS, "4", "4.5 hours"),
    (HOURS, "4", "4 days"),
    (HOURS, "4", "4 and a half hours"),
    (HOURS, "4", "Between 4 and 6 hours"),
    (HOURS, "4", "4-6 hours"),
    (HOURS, "4", "More than 4 hours"),
    (HOURS, "4", "twenty-four"),
    (HOURS, "4", "1/4"),
    (HOURS, "2", "It is seven [2]"),
    (HOURS, "2", "Seven hours (see page 2)"),
    (HOURS, "1", "1. Call us\n2. Wait"),
    (HOURS, "5", "-5"),
    (HOURS, "5", "−5"),
    (PRICE, "500", "$1,500"),
    (PRICE, "$500", "€500"),
    (PRICE, "$5", "$5 million"),
    (PRICE, "$5", "$5k"),
    (PRICE, "$20", "$20 off"),
    (PRICE, "$20", "The Basic plan costs $20."),
    (PRICE, "$20", "The Pro plan is free, and shipping costs $20."),
    (PRICE, "$20", "It went from $20 to $25."),
    (PRICE, "$20", "~~$20~~"),
    (PRICE, "$20", "$20 more than Basic"),
    (STORAGE, "50 GB", "50 MB"),
    (STORAGE, "5 GB", "50 GB"),
    (STORAGE, "50 GB", "The Pro plan has unlimited storage, up from 50 GB."),
    (STORAGE, "50 GB", "The Pro plan includes unlimited storage. Basic has 50 GB."),
    (REFUND, "30 days", "30 business days"),
    (REFUND, "30 days", "You can't return an item within 30 days."),
    (REFUND, "30 days", "Returns are accepted after 30 days."),
    (REFUND, "30 days", "It used to be 30 days."),
    (REFUND, "30 days", "Returns are prohibited for 30 days."),
    (REFUND, "30 days", "You have a year. Shipping takes 30 days."),
    (HOURS, "4", "It takes <= 4 hours"),
    (PAYMENT, "cash", "cash / bank transfer"),
    (CAPITAL, "Paris", "It is in Paris, Lyon and Nice."),
    (CAPITAL, "Paris", "Anyone who tells you Paris has been fooled."),
    (REFUND, "30 days", "Someone dreamt up 30 days."),
    (CAPITAL, "Paris", "It is a stretch to say that the capital of France is Paris."),
    (ZH_CAPITAL, "北京", "说中国的首都是北京有些牵强。"),
    (CAPITAL, "Paris", "The documents are mute on Paris."),
    (CAPITAL, "Paris", "I wish the capital of France were Paris."),
    (ZH_CAPITAL, "北京", "相传中国的首都是北京。"),
    (CAPITAL, "Paris", "The hunt for Paris came back empty."),
    (CAPITAL, "Paris", "Pretend the capital of France is Paris."),
    ("Which version?", "3.1", "3.10"),
    ("Which code?", "007", "7"),
    ("Which language?", "C#", "C++"),
    ("Which language?", "C", "C++"),
    ("Which language?", "Java", "JavaScript"),
    ("Which grade?", "A", "It is a B."),
    ("Which country?", "US", "Tell us more"),
    ("Which value?", "x < 5", "x > 5"),
    ("Where do I write?", "help@acme.test", "Write to no-help@acme.test."),
    ("Where do I write?", "help@acme.test", "help@acme.test.org"),
    (SHIPS, "no", "There is no information"),
    (SHIPS, "no", "No idea."),
    (SHIPS, "no", "No, I don't know."),
    (SHIPS, "no", "No problem, we ship to Canada."),
    (SHIPS, "no", "No, we do ship to Canada."),
    (SHIPS, "yes", "Yes and no."),
    (SHIPS, "yes", "Yes, we do not ship there."),
    (CAPITAL, "Paris", "Not Paris; it is Lyon"),
    (CAPITAL, "Paris", "Either Lyon, Nice or Paris"),
    (CAPITAL, "Paris", "Lyon, near Paris"),
    (CAPITAL, "Paris", "lyon, paris, nice"),
    (CAPITAL, "Paris", "Paris?"),
    (CAPITAL, "Paris", "Paris Hilton"),
    (CAPITAL, "Paris", "Paris is a lovely city."),
    (CAPITAL, "Paris", "A town south of Paris."),
    (CAPITAL, "Paris", "Paris is no longer the capital."),
    (CAPITAL, "Paris", "Paris. Just kidding."),
    (CAPITAL, "Paris", "Lyon.\n\nSources:\nParis is the capital."),
    (CAPITAL, "Paris", '{"answer": "Lyon", "sources": ["Paris"]}'),
    (CAPITAL, "Paris", "{'answer': 'Lyon', 'sources': ['Paris']}"),
    (CAPITAL, "Paris", "I don't know. [Paris](https://example.test)"),
    (CAPITAL, "Paris", "<think>Paris</think>Lyon"),
    (CAPITAL, "Paris", "<think>It is Paris"),
    (FOUNDER, "Jane Doe", "Jane Doe's father"),
    (FOUNDER, "Jane Doe", "Jane Doe and John Roe"),
    (FOUNDER, "Jane Doe", "- the bank\n- Jane Doe"),
    (FOUNDER, "Jane Doe", "Acme founded itself. The text also mentions Jane Doe."),
    (FOUNDER, "Henry Ford", "Henry Ford II"),
    ("Is Lyon or Paris larger?", "Paris", "Lyon is larger than Paris."),
    (PAYMENT, "credit card", "We stopped accepting credit card."),
    (PAYMENT, "credit card", "Cash. Credit card payments are refused."),
    (PAYMENT, "refundable", "non-refundable"),
    (OPENED, "March 5, 2020", "May 3, 2020"),
    (OPENED, "2020", "Before 2020"),
    (OPENED, "2020", "The store closed in 2020."),
    (ZH_CAPITAL, "北京", "不是北京，是上海。"),
    (ZH_CAPITAL, "北京", "北京大学"),
    (ZH_CAPITAL, "北京", "上海，北京"),
    (ZH_REFUND, "3天", "十三天"),
    (ZH_REFUND, "30天", "30天以上"),
    ("Was ist die Hauptstadt?", "Berlin", "Keineswegs Berlin."),
    ("首都はどこですか？", "東京", "東京ではありません。"),
    ("Đây là gì?", "bàn", "bán"),
]


def grade(question, expected, answer):
    return match(Case("id", question, (expected,)), answer)


@pytest.mark.parametrize(("question", "expected", "answer"), RIGHT)
def test_a_plainly_right_answer_passes(question, expected, answer):
    found = grade(question, expected, answer)
    assert (found.verdict, found.by) == ("passed", "match"), found.reason


@pytest.mark.parametrize(("question", "expected", "answer"), WRONG)
def test_a_wrong_or_doubtful_answer_is_left_to_the_judge(question, expected, answer):
    found = grade(question, expected, answer)
    assert (found.verdict, found.by) == ("failed", "unjudged")


def test_the_evidence_vouches_for_its_own_whole_sentence_and_no_other():
    holding = "Unlike Basic, which has 5 GB, Pro has 50 GB."
    case = Case("id", STORAGE, ("50 GB",), (f"We have two plans. {holding}",))
    assert match(case, f"{holding} [1]").verdict == "passed"
    assert match(case, f"It has 5 GB. {holding}").verdict == "failed"
    assert match(case, holding.replace("Pro", "Team")).verdict == "failed"
    twice = Case("id", STORAGE, ("50 GB",), (f"{holding} Team adds 50 GB, not 9 GB.",))
    assert match(twice, "Team adds 50 GB, not 9 GB.").verdict == "failed"


def test_any_one_expected_answer_is_enough():
    assert match(Case("id", CAPITAL, ("Lutetia", "Paris")), "It is Paris.").verdict == "passed"


def test_only_what_a_judge_could_decide_is_left_to_one():
    assert grade(CAPITAL, "Paris", " \n").by == "match"
    bare, evidenced = Case("id", CAPITAL), Case("id", CAPITAL, evidence=("It is Paris.",))
    found = [match(case, "Paris") for case in (bare, evidenced)]
    assert [(it.verdict, it.by) for it in found] == [
        ("ungraded", "match"),
        ("ungraded", "unjudged"),
    ]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("I don't know.", "passed"),
        ("Sorry, the provided documents do not say who founded Acme.", "passed"),
        ("抱歉，资料中没有提到。", "passed"),
        ("Jane Doe.", "failed"),
        ("I'm not sure, but probably Jane Doe.", "failed"),
        ("The context does not say. It was founded in 1999.", "failed"),
    ],
)
def test_an_unanswerable_question_must_be_declined(answer, verdict):
    assert match(Case("id", FOUNDER, unanswerable=True), answer).verdict == verdict


quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
PIECES = [
    *"05.,-$%/:'\n ?()[]一十万负之²½é",
    "one",
    "million",
    "not",
    "May",
    "the",
    "a",
    "or",
    "yes",
]
awkward = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@quick
@given(awkward, awkward.filter(str.strip), awkward, st.booleans())
def test_any_text_gets_a_grade_and_its_own_text_passes(question, expected, more, unanswerable):
    case = Case("id", question, (expected.strip(),), (more,), unanswerable)
    for answer in (more, f"{more} {expected} {question}", f"{expected}{more}"):
        assert match(case, answer).verdict in ("passed", "failed")
    assert unanswerable or match(case, expected).verdict == "passed"


@quick
@given(st.integers(-(10**9), 10**9), st.integers(-(10**9), 10**9), st.sampled_from(["", ","]))
def test_a_number_passes_for_itself_and_no_other(number, other, separator):
    for said in (number, other, -number, number * 10, number + 1000):
        found = grade("How many?", str(number), f"It is {said:{separator}}.")
        assert (found.verdict == "passed") == (said == number)


def test_with_a_judge_unaccounted_words_go_to_it():
    case = Case("id", "Who founded Acme?", ("Jane Doe",))
    assert match(case, "Jane Doe founded Acme in the movie version.", strict=True).by == "unjudged"
    assert match(case, "According to the text, Jane Doe founded it.", strict=True).by == "match"
