"""Tell a rate limit, which passes, from an exhausted quota, which does not."""

import math
import re
import time
from collections.abc import Mapping

STATUSES = (429, 529)

_PERMANENT = re.compile(
    rb"insufficient_quota|insufficient[ _]balance|billing_hard_limit|credit balance"
    rb"|spend(ing)?[ _]limit|budget[ _](has been )?exceeded|request too large",
    re.IGNORECASE,
)


def will_pass(body: bytes) -> bool:
    return not _PERMANENT.search(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if value := headers.get(name):
            seconds = _seconds(value, scale)
            if seconds is not None and math.isfinite(seconds):
                return max(seconds, 0.0)
    return None


def _seconds(value: str, scale: float) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        return float(value) * scale
    except ValueError:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else None
