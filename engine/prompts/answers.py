"""What the readers of a model's advice and decisions share. Replies that bring programs are read in `edits`."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any


def objects_in(answer: str, opening: str, limit: int) -> Iterator[dict[str, Any] | None]:
    """The JSON object at each match of `opening`, which begins with a brace. None stands for one that is malformed."""
    decoder = json.JSONDecoder(strict=False)
    for start in islice(re.finditer(opening, answer), limit):
        try:
            found = decoder.raw_decode(answer, start.start())[0]
        except (ValueError, RecursionError):
            yield None
        else:
            yield found
