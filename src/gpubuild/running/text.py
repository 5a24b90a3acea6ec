"""Makes whatever a test printed, or was named, safe to put in a report."""

import re

from gpubuild import console

# What XML 1.0 forbids, which includes the lone surrogates that UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], console.without_colour(text))
