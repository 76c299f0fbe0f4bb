"""Fill in a native task's description."""

import re
from collections.abc import Callable

from ..folder import Folder
from ..packages import describe_packages
from ..preview import preview
from .native_spec import NativeSpec
from .self_reported import RULE


def describe(text: str, spec: NativeSpec, folder: Folder, python: str | None) -> str:
    """Put values in the place of `{size}` and the like, and leave all other braces alone."""
    values = {"seconds": f"{spec.limits.seconds:g}", "memory_mb": spec.limits.memory_mb, "cases": spec.cases}
    values |= spec.parameters
    sections: dict[str, Callable[[], str]] = {
        "description": lambda: folder.text_of("description.md", "description.txt").strip(),
        "data": lambda: preview(folder, folder.select(spec.readable, "readable")),
        "packages": lambda: describe_packages(python),
    }

    def fill(found: re.Match[str]) -> str:
        name = found[1]
        return str(values[name]) if name in values else sections[name]() if name in sections else found[0]

    parts = [re.sub(r"\{(\w+)\}", fill, text or sections["description"]()).strip()]
    if spec.entry and not folder.text(spec.entry_file).strip():
        parts.append(f"Write a Python program that defines the function `{spec.entry.rpartition(':')[2]}`.")
    if len(spec.programs) > 1:
        parts.append(
            f"The program is these files, shown as one text: {', '.join(spec.programs)}. Change any of them, "
            "keep every FILE header and EVOLVE-BLOCK line, and add no file."
        )
    if spec.self_reported and not spec.entry:
        parts.append(RULE)
    return "\n\n".join(filter(None, parts))
