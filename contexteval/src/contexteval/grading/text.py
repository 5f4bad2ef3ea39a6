"""Text as comparable tokens, in any script.

Two texts that differ only in case, Unicode form, spacing, or the spelling of a number, date or
unit give the same tokens. Scripts without spaces give one token for each character.
"""

import re
import unicodedata

from contexteval.grading import numerals

STOP, ASK, PAUSE, DASH, SLASH = ".", "?", ",", "-", "/"
MARKS = frozenset((STOP, ASK, PAUSE, DASH, SLASH))
"""Punctuation is reduced to these. Quotes and Markdown marks are dropped."""

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
CURRENCIES = frozenset("$€£¥₹₩₽")

_UNIT_SPELLINGS = """
    % percent pct|$ dollar dollars usd|€ euro euros eur|£ gbp|¥ yen jpy|₹ rupee rupees inr
    cent cents|second seconds sec secs|ms millisecond milliseconds|minute minutes min mins
    hour hours hr hrs|day days|week weeks|month months|year years yr yrs|decade decades
    century centuries|mm millimeter millimeters millimetre millimetres|mile miles mi
    cm centimeter centimeters centimetre centimetres|meter meters metre metres|foot feet ft
    km kilometer kilometers kilometre kilometres|inch inches|yard yards|gram grams
    kg kilogram kilograms kilo kilos|mg milligram milligrams|pound pounds lb lbs|oz ounce ounces
    ton tons|liter liters litre litres|ml milliliter milliliters|gallon gallons|° degree degrees
    kb kilobyte kilobytes|mb megabyte megabytes|gb gigabyte gigabytes|tb terabyte terabytes
"""
_UNIT_OF = {
    spelling: group.split()[0]
    for group in re.split(r"[|\n]", _UNIT_SPELLINGS)
    for spelling in group.split()
}
UNITS = frozenset(_UNIT_OF.values()) | CURRENCIES | frozenset("年月日天周秒元米岁")

_SAME = (
    _UNIT_OF
    | numerals.ORDINALS
    | {month[:3]: month for month in MONTHS if month not in ("january", "march")}
    | {"sept": "september", "&": "and", "cannot": "not", "、": "and", "~": "about"}
    | {"celsius": "c", "fahrenheit": "f", "<=": "≤", ">=": "≥", "!=": "≠"}
    | dict.fromkeys(".!\n。।", STOP)
    | dict.fromkeys(",;:()[]{}—|•،", PAUSE)
    | {"؟": ASK}
)

# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff"
_UNSPACED += "\U00020000-\U000323af"
# `\w` leaves out combining marks, which carry the vowels of Indic scripts.
_COMBINING = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_LETTER = rf"(?:[^\W\d_{_UNSPACED}〇]|[{_COMBINING}])"
_SPELLED = frozenset([*numerals.WORDS, *numerals.SCALES])
_TOKEN = re.compile(
    rf"""(?:[A-Za-z]\.){{2,}}
    | {_LETTER}(?:[A-Za-z0-9]+|{_LETTER})*(?:'[A-Za-z]{{1,2}}(?![A-Za-z]))?
      (?:(?:\+\+?|\#|(?<=\b[A-Z])-)(?![A-Za-z0-9]))?
    | \d{{4}}-\d\d-\d\d(?!\d)
    | (?:(?<![A-Za-z0-9%°)-])-)?[$€£¥₹₩₽]?(?:\d+|(?<![\w.])\.\d+)(?:[.,:/']\d+)*
      (?:(?:st|nd|rd|th|'?s)\b|\ ?[{numerals.HAN_SCALES}]+(?![米克瓦卡]))?
    | [{numerals.HAN}]{{1,24}}
    | (?<=\s)-+(?=\s)\s | [<>!]=
    | [^\s"'`*_\#\\«»《》〈〉「」『』·・] | \n""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(-?)([$€£¥₹₩₽]?)([\d.,:/']*\d) ?(.*)")
_ISO_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_TITLES = frozenset(("mr", "mrs", "dr", "prof", "st", "mt", "vs", "approx"))
_MONTHS = frozenset(MONTHS)

_BEFORE_NFKC = re.compile(
    r"[¼-¾⅐-⅞]|(?<=\d)[⁰¹²³⁴-⁹⁻]+|(?<=\d)[\u00a0\u2009\u202f](?=\d{3}\b)|，|™"
)
_PLAINER = (
    dict.fromkeys(map(ord, "‘’ʼ′"), "'")
    | dict.fromkeys(map(ord, "“”„"), '"')
    | dict.fromkeys(map(ord, "‐‑‒–−"), "-")
    | dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\ufe0f®©"), "")
    | {ord("⁄"): "/", ord("【"): "[", ord("】"): "]"}
    | {zero + n: str(n) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for n in range(10)}
)
_UNACCENTED = {code: unicodedata.normalize("NFD", chr(code))[0] for code in range(0xC0, 0x180)} | {
    0x307: ""
}


def normalise(text: str) -> str:
    """One Unicode form, with plain quotes, dashes and digits. Case and accents are kept."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _BEFORE_NFKC.sub(_keep_apart, text)).translate(_PLAINER)


def fold(text: str) -> str:
    """`normalise`, less case and Latin accents."""
    return text.lower() if text.isascii() else normalise(text).casefold().translate(_UNACCENTED)


def is_unspaced(token: str) -> bool:
    return token >= "\u0e00" and _IS_UNSPACED.match(token) is not None


def is_number(token: str) -> bool:
    return token[0].isdigit() or (token[0] == "-" and len(token) > 1)


def stem(word: str) -> str:
    """Rough, but enough to see that an answer repeats a word of its question."""
    if word[0].isdigit():
        return word
    return word.removesuffix("s").removesuffix("ed").removesuffix("e")[:5]


def words(text: str) -> list[str]:
    """The tokens of a text, less punctuation."""
    return [token for token in tokens(text)[0] if token not in MARKS]


def tokens(text: str) -> tuple[list[str], list[str]]:
    """Two parallel lists: each token in its comparable form, and as it was written."""
    found: list[str] = []
    written: list[str] = []
    pieces = _TOKEN.findall(normalise(text))
    index, count = 0, len(pieces)
    while index < count:
        piece = pieces[index]
        token = piece.lower() if piece.isascii() else piece.casefold().translate(_UNACCENTED)
        index += 1
        if token in _SPELLED:
            parts, index = _spelled_number(pieces, index - 1, found)
        elif token.isalpha() and token[0] not in numerals.HAN:
            found.append(_SAME.get(token, token))
            written.append(piece)
            continue
        elif token == STOP and found and _abbreviates(written[-1]):
            continue
        else:
            parts = _read(token) if token else []
        found += parts
        written += [piece] * len(parts)
    _join_numbers(found, written)
    return found, written


def _keep_apart(match: re.Match[str]) -> str:
    """NFKC alone would turn 6½ into 61/2, 10² into 102 and the list 1，500 into 1,500."""
    text = match[0]
    if text == "，":
        return ", "
    if text.isspace() or text == "™":
        return ""
    return f" {text}" if "⁄" in unicodedata.normalize("NFKC", text) else f"^{text}"


def _abbreviates(written: str) -> bool:
    return written.lower() in _TITLES or (len(written) == 1 and written.isupper())


def _spelled_number(pieces: list[str], start: int, found: list[str]) -> tuple[list[str], int]:
    """Read the number words at `start`. A scale is folded into the digits just before it."""
    run = [pieces[start].lower()]
    if run[0] in numerals.SCALES and found:
        at = -2 if found[-1] in CURRENCIES and len(found) > 1 else -1
        if product := numerals.scaled(found[at], run[0]):
            found[at] = product
            return [], start + 1
    end = start + 1
    while end < len(pieces) and len(run) < 16:
        word = pieces[end].lower()
        joins = word == DASH or (word == "and" and run[-1] in numerals.SCALES)
        if joins and end + 1 < len(pieces):
            word = pieces[end + 1].lower()
        if word not in _SPELLED:
            break
        run.append(word)
        end += 1 + joins
    return numerals.from_words(run), end


def _read(token: str) -> list[str]:
    """Anything but a plain word."""
    if token.isdigit():
        return [token]
    if token in _SAME:
        return [_SAME[token]]
    if token[0] in numerals.HAN:
        return [numerals.from_han(token)]
    if token[0].isalpha():
        if token.endswith("n't"):
            return ["not"]
        stem, apostrophe, ending = token.replace(".", "").partition("'")
        return [_SAME.get(stem, stem), "'" + ending] if apostrophe else [stem]
    if date := _ISO_DATE.fullmatch(token):
        return [MONTHS[int(date[2]) - 1], f"{int(date[3])}th", date[1]]
    if token[-1].isspace():
        return [PAUSE]
    if not (number := _NUMBER.fullmatch(token)):
        return [token]
    sign, currency, digits, ending = number.groups()
    value = numerals.from_digits(digits)
    if ending in ("st", "nd", "rd", "th"):
        value += "th"
    elif ending in ("s", "'s"):
        value += "s"
    elif ending:
        value = (ending[0] in numerals.HAN and numerals.scaled(value, ending)) or value + ending
    return [sign + value, currency] if currency else [sign + value]


def _join_numbers(found: list[str], written: list[str]) -> None:
    """Spell ranges, signs and dates one way. Tokens are replaced or swapped, never added."""
    last = len(found) - 1
    for at, token in enumerate(found):
        if not token[0].isdigit():
            continue
        before = found[at - 1] if at else ""
        after = found[at + 1] if at < last else ""
        if after in (DASH, "至", "到") and at + 1 < last and found[at + 2][0].isdigit():
            found[at + 1] = "to"
        elif before in ("minus", "negative", "负"):
            found[at - 1 : at + 1] = DASH, "-" + token
        elif after == "per" and found[at + 2 : at + 3] == ["cent"]:
            found[at + 1 : at + 3] = DASH, "%"
        elif at >= 3 and before == "之" and found[at - 3 : at - 1] == ["100", "分"]:
            found[at - 3 : at + 1] = DASH, DASH, token, "%"
        elif (before in _MONTHS or after in _MONTHS) and (day := _day(token)):
            if before in _MONTHS:
                found[at] = day
            else:
                found[at : at + 2] = after, day
                written[at : at + 2] = written[at + 1], written[at]


def _day(token: str) -> str | None:
    digits = token.removesuffix("th")
    return f"{int(digits)}th" if len(digits) <= 2 and digits.isdecimal() else None
