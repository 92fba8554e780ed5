"""The op cases that a runtime fails, and why. Any other failure fails the run."""

import re

# Runtime -> (names of cases, words of the failure, reason).
KNOWN = {}


def reason(runtime, name, failure):
    for names, words, why in KNOWN.get(runtime, ()):
        if re.fullmatch(names, name) and re.search(words, failure):
            return why
    return None
