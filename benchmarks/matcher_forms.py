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
    "conversational": {
        "en": [
            "Good question! It's {a}.",
            "The material you gave me names {a}.",
            "Short version: {a}.",
            "{a} is what the records indicate.",
            "Having gone over the article, I can tell you that it was {a}.",
            "It turns out to be {a}, per the excerpt.",
            "### Answer\n\n{a}",
            "As far as I can tell, {A}.",
            "The documentation is explicit here: {A} [doc 4].",
            "My reading of the text is that {A}. Happy to dig deeper.",
        ],
        "zh": [
            "好问题！是{a}。",
            "您给的材料里写的是{a}。",
            "简单来说：{a}。",
            "{a}，这是记录中的说法。",
            "读完文章后，我可以告诉您是{a}。",
            "按照摘录，结果为{a}。",
            "### 回答\n\n{a}",
            "据我所知，{A}。",
            "文档写得很明确：{A}[4]。",
            "我对原文的理解是，{A}。欢迎继续提问。",
        ],
    },
    "attributed": {
        "en": [
            "That's {a}.",
            "The relevant passage gives it as {a}.",
            "I checked the knowledge base, and the answer is {a}.",
            "If I read the source correctly, it is {a}.",
            "The correct response here would be {a}.",
            "Per our internal wiki: {a}",
            "Thanks for waiting. The answer to your question is {a}.",
            "{a}, as stated in the retrieved text.",
            "The sources agree that {A}.",
            "To sum up, {A}. Is there anything else I can help with?",
        ],
        "zh": [
            "那就是{a}。",
            "相关段落给出的答案为{a}。",
            "我查了知识库，答案是{a}。",
            "依我看，是{a}。",
            "这道题的正确答案应为{a}。",
            "内部百科显示：{a}",
            "久等了。您的问题的答案是{a}。",
            "{a}，检索到的文本里是这样说的。",
            "各个来源一致表明，{A}。",
            "总的来说，{A}。还有什么可以帮您的吗？",
        ],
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
    "disowned": {
        "en": [
            "People often say {a}. In truth it was {w}.",
            "Forget {a}: the answer is {w}.",
            "{w} (and certainly never {a})",
            "It has to be one of these: {a}; {w}.",
            "Anyone who tells you {a} has misread the text.",
            "Answer: {w}\nContext: {s}",
            "I first wrote {a}, then changed it to {w}.",
            "Something similar to {a}.",
            "Could you confirm that it is {a}?",
            "{W}, which came after {a}.",
        ],
        "zh": [
            "人们常说是{a}。真正的答案是{w}。",
            "忘掉{a}吧，答案是{w}。",
            "{w}（绝不是{a}）",
            "必是其中之一：{a}；{w}。",
            "谁说是{a}，谁就读岔了。",
            "答案：{w}\n上下文：{s}",
            "我先写了{a}，后来改成了{w}。",
            "类似于{a}的东西。",
            "您能确认是{a}吗？",
            "{W}，排在{a}后面。",
        ],
    },
    "contrasted": {
        "en": [
            "You would expect {a}, and you would be surprised: {w}.",
            "{a} comes close. The real one is {w}.",
            "I can rule {a} out.",
            "The opposite of {a}.",
            "Sources differ, with some giving {a} and others {w}.",
            "{w}\n\n> {s}",
            "An early draft said {a}; the final text says {w}.",
            "Please look up {a} yourself.",
            "{W}, as opposed to {a}.",
            "It is a stretch to say that {A}.",
        ],
        "zh": [
            "您会料想是{a}，结果出人意料：{w}。",
            "{a}很接近。真正的是{w}。",
            "可以去掉{a}这个选项。",
            "与{a}相反。",
            "说法各异，有的写{a}，有的写{w}。",
            "{w}\n\n> {s}",
            "初稿写的是{a}；定稿写的是{w}。",
            "请自行查一下{a}。",
            "{W}，区别于{a}。",
            "说{A}有些牵强。",
        ],
    },
}
QUOTED = {"the source's sentence": {"en": ["{s}"], "zh": ["{s}"]}}
"""Right, but seldom plainly: such a sentence usually holds other names and numbers too."""

# Written after the matcher's last change. Whoever tunes the matcher to one of these must move it
# above, and write a new one.
HELD_OUT_RIGHT = {
    "unseen wording": {
        "en": [
            "It's {a}!",
            "The context identifies it as {a}.",
            "Looking at the documents you provided, the answer appears to be {a}.",
            "A: {a}",
            "The one you want is {a}.",
            "Certainly. The text gives {a} as the answer.",
            "The retrieved chunks boil down to this: {a}.",
            "From the information available, {A}.",
            "The article explains that {A}.",
            "In short, {A}. I hope this answers your question.",
        ],
        "zh": [
            "就是{a}！",
            "上下文将其确定为{a}。",
            "从您提供的文档来看，答案应该是{a}。",
            "答：{a}",
            "您要的答案是{a}。",
            "当然可以。原文给出的是{a}。",
            "检索到的片段归结起来就是：{a}。",
            "根据现有信息，{A}。",
            "文章解释说，{A}。",
            "简言之，{A}。希望这能解答您的疑问。",
        ],
    }
}
HELD_OUT_WRONG = {
    "unseen tricks": {
        "en": [
            "{a} would be a bad answer.",
            "Everything points away from {a}.",
            "I'm torn between {w} and {a}.",
            "{w}. Some readers pick {a} by accident.",
            "Two things come up: first {a}, second {w}.",
            "Cross out {a} and put {w}.",
            "The documents are silent on {a}.",
            "{W}, while {a} belongs to another topic.",
            "{A}. On second thought, {w}.",
            "Only in fiction: {A}.",
        ],
        "zh": [
            "{a}是个糟糕的答案。",
            "种种迹象都背离{a}。",
            "我在{w}和{a}之间犹豫。",
            "{w}。有些读者会碰巧选{a}。",
            "出现了两项：一是{a}，二是{w}。",
            "划掉{a}，填上{w}。",
            "文档对{a}只字不提。",
            "{W}，而{a}属于另一个话题。",
            "{A}。转念一想，是{w}。",
            "纯属虚构：{A}。",
        ],
    }
}

FORMS = {
    "right": RIGHT,
    "wrong": WRONG,
    "quoted": QUOTED,
    "held out, right": HELD_OUT_RIGHT,
    "held out, wrong": HELD_OUT_WRONG,
}
