"""Whether an answer says that it does not know."""

import re

_DECLINES = re.compile(
    r"""(?:\bnot|n't|\bcannot|\bunable\ to|\bno\ way\ to)\ (?:\w+\ ){0,3}?
        (?:know|sure|answer|answered|find|found|locate|determine|determined|tell|say|help
        |mention|mentioned|specify|specified|state|stated|contain|provided?|cover|covered
        |address|addressed|discuss|discussed|information|details?|data|context|documents?)\b
    | \b(?:no|insufficient)\ (?:\w+\ ){0,2}?(?:information|mention|answer|idea|details?|data)\b
    | \b(?:none\ of|nothing\ in)\ the\b | \b(?:outside|beyond)\ (?:\w+\ ){1,2}?(?:scope|knowledge)
    | ^\W{0,4}(?:unknown|unanswerable|n/a|not\ available)\W{0,4}$
    | 不知道|不清楚|不确定|(?:无法|不能)[^,。]{0,12}?(?:回答|确定|找到|得知|提供)|找不到|信息不足
    | (?:没有?|未)[^,。]{0,8}?(?:提到|提及|找到|说明|信息|答案|涉及|包含)""",
    re.IGNORECASE | re.VERBOSE,
)


def declines(text: str) -> bool:
    return _DECLINES.search(text) is not None
