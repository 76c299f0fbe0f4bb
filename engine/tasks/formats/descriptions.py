"""Fill in a native task's description."""

import re
from collections.abc import Callable
from functools import cache

from ...errors import InputError
from ..folder import MAX_TEXT_BYTES, Folder
from ..packages import describe_packages
from ..preview import preview
from .native_spec import NativeSpec
from .self_reported import RULE

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def describe(text: str, spec: NativeSpec, folder: Folder, python: str | None) -> str:
    """Put values in the place of `{size}` and the like, and leave all other braces alone."""
    values = {"seconds": f"{spec.limits.seconds:g}", "memory_mb": spec.limits.memory_mb, "cases": spec.cases}
    values |= spec.parameters
    sections: dict[str, Callable[[], str]] = {
        "description": lambda: folder.text_of("description.md", "description.txt").strip(),
        "data": lambda: preview(folder, folder.select(spec.readable, "readable")),
        "packages": lambda: describe_packages(python),
    }

    @cache
    def value_of(name: str) -> str:
        return str(values[name]) if name in values else sections[name]() if name in sections else f"{{{name}}}"

    text = text or sections["description"]()
    if sum(len(value_of(name)) for name in _PLACEHOLDER.findall(text)) > MAX_TEXT_BYTES:
        raise InputError(f"The description's placeholders come to more than {MAX_TEXT_BYTES >> 20} MB. Use fewer.")
    parts = [_PLACEHOLDER.sub(lambda found: value_of(found[1]), text).strip()]
    if spec.entry and not folder.text(spec.entry_file).strip():
        parts.append(f"Write a Python program that defines the function `{spec.entry_function}`.")
    if len(spec.programs) > 1:
        parts.append(
            f"The program is these files, shown as one text: {', '.join(spec.programs)}. Change any of them, "
            "keep every FILE header and EVOLVE-BLOCK line, and add no file."
        )
    if spec.self_reported and not spec.entry:
        parts.append(RULE)
    return "\n\n".join(filter(None, parts))
