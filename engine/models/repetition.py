"""Notice a reply that has fallen into a loop."""

import re

MIN_REPEATS = 5
PROSE_WINDOW, CODE_WINDOW, LONG_WINDOW = 3000, 8000, 24_000
"""Characters that must be nothing but repeats. Code gets longer, since a table of zeros repeats itself too."""

_LIST_NUMBER = re.compile(r"^\s{0,8}\d+[.)] ", re.MULTILINE)


def only_repeats(text: str, prompt: str) -> bool:
    """Whether the text ends in one passage over and over, which it is not copying from the prompt."""
    in_code = text.count("```") % 2 == 1 or "<<<<<<<" in text
    ending = _LIST_NUMBER.sub("", text[-2 * LONG_WINDOW :])
    for window in (CODE_WINDOW if in_code else PROSE_WINDOW, LONG_WINDOW):
        tail = ending[-window:]
        period = tail.find(tail[: window - window // MIN_REPEATS], 1)
        if len(tail) == window and period > 0 and tail[period:] == tail[:-period] and tail not in prompt:
            return True
    return False
