"""Files that stand in text as `data:` URLs."""

import re

DATA_URL = re.compile(r"(data:[\w/+.;=-]{0,100},[A-Za-z0-9+/=%_~.-]{79,}[A-Za-z0-9+/=])")
"""Those long enough to be worth storing once, and hiding from a reader."""
# Redaction keeps a media type, so nothing else may pass for one.
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9+.-]{1,80}")


def type_and_size(url: str) -> tuple[str, int]:
    """The size is that of the file, in bytes."""
    start = url.find(",") + 1
    head = url[len("data:") : start - 1]
    if head.endswith(";base64"):
        size = (len(url) - start - url[-2:].count("=")) * 3 // 4
    else:
        size = len(url) - start - 2 * url.count("%", start)
    named = _MEDIA_TYPE.fullmatch(head.partition(";")[0].lower())
    return named[0] if named else "", size
