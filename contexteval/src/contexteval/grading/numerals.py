"""One spelling for each number, however it was written."""

import re
from decimal import Decimal

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "first _ third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)

WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * index for index, word in enumerate(_TENS.split())
}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
SCALES["trillion"] = 10**12
# "second" is left out: it is more often the unit.
ORDINALS = {word: f"{n}th" for n, word in enumerate(_ORDINALS.split(), 1) if word != "_"}

_HAN_DIGITS = {char: value for value, char in enumerate("零一二三四五六七八九")} | {
    "〇": 0,
    "两": 2,
}
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
HAN = "".join([*_HAN_DIGITS, *_HAN_SCALES])
HAN_SCALES = "".join(_HAN_SCALES)

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d\d)*(?:[,']\d{3})+(?:\.\d+)?")
_GROUPED_BY_DOTS = re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3}){2,}|(?:\.\d{3})+,\d+)")
_DECIMAL_COMMA = re.compile(r"\d+,\d\d?")
_PLAIN = re.compile(r"\d{1,24}(?:\.\d{1,24})?")


def from_digits(text: str) -> str:
    """Drop separators. `007`, `3.10` and `1.500` stay, since they may not be 7, 3.1 and 1.5."""
    if text.isdigit():
        return text
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "").replace("'", "")
    elif _GROUPED_BY_DOTS.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    elif _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    whole, _, fraction = text.partition(".")
    if fraction in ("0", "00"):
        return whole or "0"
    return text if whole else "0" + text


def scaled(number: str, scale: str) -> str | None:
    """`1.5` and `million`, or `3` and `万`, as one number. None if `number` is not a quantity."""
    if not _PLAIN.fullmatch(number):
        return None
    value = Decimal(number)
    for name in [scale] if scale in SCALES else scale:
        value *= SCALES.get(name) or _HAN_SCALES[name]
    return f"{value.normalize():f}"


def from_words(words: list[str]) -> list[str]:
    """Read a run of English number words. "two three" is two numbers."""
    numbers: list[str] = []
    total = group = 0
    room = 0  # The next word continues the number only if it is smaller than this.
    for index, word in enumerate(words):
        if word in WORDS:
            value = WORDS[word]
            if index and value >= room:
                numbers.append(str(total + group))
                total = group = 0
            group += value
            room = 10 if value >= 20 else 0
        elif word in SCALES:
            room = SCALES[word]
            group = (group or 1) * room
            if room >= 1000:
                total, group = total + group, 0
    return [*numbers, str(total + group)]


def from_han(text: str) -> str:
    if not any(char in _HAN_SCALES for char in text):
        # Two digits in a row are a range (三四 is "three or four"); more are a year or a code.
        return text if len(text) == 2 else "".join(str(_HAN_DIGITS[char]) for char in text)
    total = group = digit = last_scale = 0
    for char in text:
        if char in _HAN_DIGITS:
            if digit:
                return text
            digit = _HAN_DIGITS[char]
            last_scale = last_scale if digit else 0
            continue
        last_scale = _HAN_SCALES[char]
        if last_scale < 10**4:
            group += (digit or 1) * last_scale
        elif total < last_scale:
            total, group = ((total + group + digit) or 1) * last_scale, 0
        else:
            total, group = total + (group + digit) * last_scale, 0
        digit = 0
    # A last digit takes the next lower place: 一百五 is 150, and 一百零五 is 105.
    return str(total + group + digit * max(last_scale // 10, 1))
