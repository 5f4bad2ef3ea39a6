"""What an answer itself says, less its sources, citation marks and private reasoning."""

import html
import json
import re

from contexteval.grading.text import normalise

_SOURCE = (
    r"(?:sources?|references?|citations?|footnotes?|context|evidence|passages?|excerpts?|chunks?"
    r"|documents?|see also|quellen?|fuentes?|来源|來源|参考|參考|引用|出处|出典|资料来源)"
)
_HEADING = (
    rf"(?:(?:retrieved|relevant|supporting|cited|source)[ _])?{_SOURCE}"
    r"(?:[ _](?:used|consulted|cited|documents?|\d+)|资料|文献|文档|\(s\))?"
)
_SOURCES = re.compile(
    rf"""(?:\n|(?<=[.!。|])|\ -{{1,3}}\ )[ \t>\#*_-]{{0,12}}{_HEADING}[ *_]{{0,4}}(?::|\r?\n)
    | (?<![A-Za-z])(?:(?-i:Sources?|SOURCES?|References|Citations)|来源|参考资料)[*_]{{0,2}}:
    | \n[ \t]{{0,8}}\[\^?\d+\]:?\ | \n[-=_*]{{3,40}}\r?\n | <(?:sources?|context|documents?)>""",
    re.IGNORECASE | re.VERBOSE,
)
_CITATION = re.compile(
    rf"""\[(?:\^|\#|{_SOURCE}[ :_-]{{0,2}}|docs?[ :_-]{{0,2}}|ref[ :.]{{0,2}}|S)?
        \d{{1,3}}(?:[ ,;:-]{{1,2}}\d{{1,3}}){{0,20}}(?:†[^\]\n]{{0,80}})?\](?:\([^()\s]{{0,300}}\))?
    | [(\[](?:{_SOURCE}|see|cf|docs?|ref|pp?|pages?|section|见|参见)(?![A-Za-z])[ :.]
        [^()\[\]\n]{{0,200}}[)\]]
    | [(\[][\w./-]{{1,80}}(?:\.(?:md|txt|pdf|html?|docx?)|\#\d)[^()\[\]\n]{{0,40}}[)\]]
    | <sup>[^<]{{0,40}}</sup>""",
    re.IGNORECASE | re.VERBOSE,
)
_RAISED = re.compile(r"(?:(?<=[^\W\d]{3})|(?<=[.,。\u3400-\u9fff]))[⁰¹²³⁴-⁹]+")
_STRUCK_OUT = re.compile(r"~~[^~\n]{1,300}~~")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{0,300}\)")
_TAG = re.compile(r"</?(?:p|b|i|em|strong|br|div|span|answer|code) ?/?>|^```\w*|^ {0,3}> ", re.M)
_NUMBERING = re.compile(r"^ {0,8}(?:\d{1,2}[.)]|[-*+]) +(?=\S)", re.MULTILINE)
_ANSWER_KEYS = ("answer", "result", "response", "output")


def statement(answer: str) -> str:
    text = answer.rpartition("</think>")[2].strip()
    text = _answer_field(text)
    if not text.isascii():
        text = normalise(_RAISED.sub("", text))
    if "~~" in text:
        text = _STRUCK_OUT.sub(" ", text)
    if "&" in text:
        text = html.unescape(text)
    if "[" in text or "(" in text or "<" in text:
        text = _LINK.sub(r"\1", _CITATION.sub(" ", text))
    if (":" in text or "\n" in text or "<" in text) and (sources := _SOURCES.search(text)):
        text = text[: sources.start()]
    return _NUMBERING.sub("", _TAG.sub(" ", text))


def _answer_field(text: str) -> str:
    """The answer inside a JSON object, whose other fields are usually its sources."""
    bare = text.removeprefix("```json").strip("`\n ")
    if not bare.startswith("{"):
        return text
    try:
        fields = json.loads(bare)
    except (ValueError, RecursionError):
        return ""
    return next((str(fields[key]) for key in _ANSWER_KEYS if key in fields), "")
