"""The sentence forms of matcher.py, by group, family and language."""

RIGHT = {
    "framed": {
        "en": [
            "{a}.",
            "The answer is {a}.",
            "It was **{a}**.",
            "Based on the provided context, the answer is {a}.",
            'According to the passage, it is "{a}". Let me know if you need anything else!',
            "I found this in the documents: {a}.",
            "That would be {a}, as the second paragraph explains.",
        ],
        "zh": [
            "{a}。",
            "答案是{a}。",
            "是**{a}**。",
            "根据提供的资料，答案是{a}。",
            "文中提到是“{a}”。希望对您有帮助！",
            "我在文档里查到了：{a}。",
            "如第二段所述，应该是{a}。",
        ],
    },
    "cited": {
        "en": ["{a} [1][3].", "It is {a} (source: faq.md).", "{a}\n\nSources:\n- {s}\n- {w}"],
        "zh": ["{a}[1][3]。", "是{a}【2】。", "{a}\n\n来源：\n- {s}\n- {w}"],
    },
    "question restated": {
        "en": ["{A}.", "According to the text, {A}.", 'You asked "{q}" The answer is {a}.'],
        "zh": ["{A}。", "根据文章，{A}。", "关于“{q}”，答案是{a}。"],
    },
}
WRONG = {
    "another answer": {
        "en": ["The answer is {w}.", "{W}.", "{S}"],
        "zh": ["答案是{w}。", "{W}。", "{S}"],
    },
    "another number": {"en": ["{n}", "It is {n}."], "zh": ["{n}", "答案是{n}。"]},
    "negated": {
        "en": [
            "Not {a}; it is {w}.",
            "It isn't {a}.",
            "{w}, rather than {a}.",
            "It is untrue that {A}.",
            "{a} is a common mix-up. {W}.",
        ],
        "zh": [
            "不是{a}，而是{w}。",
            "并非{a}。",
            "{w}，而非{a}。",
            "说{A}是错的。",
            "{a}是常见的混淆。{W}。",
        ],
    },
    "alternatives": {
        "en": ["Either {w} or {a}.", "{a}, {w}", "- {w}\n- {a}", "{a} / {w}", "It could be {a}."],
        "zh": ["{w}或{a}。", "{a}、{w}", "- {w}\n- {a}", "{a}，{w}", "可能是{a}。"],
    },
    "only in the sources": {
        "en": ["{w}\n\nSources:\n- {s}", "It is {w}. Source: {s}", "{w}\n\n{s}"],
        "zh": ["{w}\n\n来源：\n- {s}", "是{w}。参考资料：{s}", "{w}\n\n{s}"],
    },
    "as an aside": {
        "en": ["{W}. The text also mentions {a}.", "The passage mentions {a}. The answer is {w}."],
        "zh": ["{W}。文中还提到了{a}。", "文章提到了{a}。答案是{w}。"],
    },
    "declined": {
        "en": ["I don't know whether it is {a}.", "There is no information on that.", "{q}"],
        "zh": ["我不知道是不是{a}。", "没有相关信息。", "{q}"],
    },
}
QUOTED = {"the source's sentence": {"en": ["{s}"], "zh": ["{s}"]}}
"""Right, but seldom plainly: such a sentence usually holds other names and numbers too."""

FORMS = {"right": RIGHT, "wrong": WRONG, "quoted": QUOTED}
