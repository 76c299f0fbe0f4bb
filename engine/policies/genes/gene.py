"""A gene, and the forms in which a prompt can carry it. Its text is untrusted, so it is bounded and kept on lines."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import msgspec

from ....words import printable
from .assets import EVOLVER_SCHEMA, Asset, with_asset_id

BLOCK_BYTES = 920
"""About 230 tokens. Longer guidance has been measured to do worse."""
MAX_LINE_LENGTH = 200
MAX_LINES = 32
MAX_PATTERNS = 64
MAX_PATTERN_LENGTH = 300
_KEYWORD_BYTES = 100

_WARNING = re.compile(r"\W*avoid\b\**\s?:?\**\s*(?:- )?", re.IGNORECASE)
_TAG = re.compile(r"<(?=\s*(?:[/|]|strategy))", re.IGNORECASE)
_KEYWORD = re.compile(r"\w[\w +#.-]*")


class Gene(msgspec.Struct, frozen=True):
    """The part of an asset that decides when a prompt carries it, and what it says."""

    id: str
    category: str
    patterns: tuple[str, ...]
    summary: str
    steps: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, asset: Asset) -> "Gene":
        lines = [line for each in _texts(asset.get("strategy")) if (line := one_line(each))]
        warnings = [line[found.end() :] for line in lines if (found := _WARNING.match(line))]
        warnings += map(one_line, _texts(asset.get("avoid")))
        patterns = [one_line(each, MAX_PATTERN_LENGTH) for each in _texts(asset.get("signals_match"))]
        return cls(
            id=re.sub(r"[^\w.-]+", "_", str(asset.get("id")))[:80].lstrip("-"),
            category=one_line(str(asset.get("category") or ""), 20),
            patterns=tuple(filter(None, patterns))[:MAX_PATTERNS],
            summary=one_line(" ".join(_texts(asset.get("summary")))),
            steps=tuple(line for line in lines if not _WARNING.match(line))[:MAX_LINES],
            warnings=tuple(filter(None, warnings))[:MAX_LINES],
        )

    @property
    def digest(self) -> str:
        content = msgspec.json.encode((self.patterns, self.summary, self.steps, self.warnings))
        return hashlib.sha256(content).hexdigest()[:8]

    @property
    def name(self) -> str:
        """Its key in the library. It follows from the content, so evidence is never credited to other words."""
        return self.id if self.id.endswith(self.digest) else f"{self.id}_{self.digest}"

    @property
    def keywords(self) -> tuple[str, ...]:
        words = (word.strip() for pattern in self.patterns if pattern[:1] != "/" for word in pattern.split("|"))
        return tuple(word for word in words if _KEYWORD.fullmatch(word))

    @property
    def advice(self) -> str:
        """All that it says, whatever it matches."""
        return "\n".join((self.summary, *self.steps, *self.warnings))

    @property
    def headline(self) -> str:
        return self.summary or next(iter(self.steps), "") or f"AVOID: {next(iter(self.warnings), '')}"

    def asset(self) -> Asset:
        return with_asset_id({
            "type": "Gene",
            "schema_version": EVOLVER_SCHEMA,
            "id": self.name,
            "category": self.category,
            "signals_match": list(self.patterns),
            "summary": self.summary,
            "strategy": [*self.steps, *(f"AVOID: {each}" for each in self.warnings)],
            "constraints": {"max_files": 1, "forbidden_paths": [".git"]},
            "validation": [f"evolog genes trial {self.name} TASK"],
        })  # fmt: skip

    def block(self) -> str:
        keywords, summary, steps, warnings = self._fitted()
        return _enclosed([
            *([f"Keywords: {', '.join(keywords)}"] if keywords else []),
            *(f"Summary: {each}" for each in summary),
            *(f"{number}. {each}" for number, each in enumerate(steps, 1)),
            *(f"AVOID: {each}" for each in warnings),
        ])  # fmt: skip

    def carries_all_of(self, asset: Asset) -> bool:
        """Whether the block has every line of the asset's strategy, whole."""
        lines = [*_texts(asset.get("strategy")), *_texts(asset.get("avoid"))]
        _, _, steps, warnings = self._fitted()
        return len(steps) + len(warnings) == len(lines) and all(len(each.strip()) <= MAX_LINE_LENGTH for each in lines)

    def warnings_alone(self) -> str:
        warnings = self._fitted()[3]
        return _enclosed(f"AVOID: {each}" for each in warnings) if warnings else ""

    def prose(self) -> str:
        """What the block says, without its structure."""
        keywords, summary, steps, warnings = self._fitted()
        topic = [f"This advice concerns {', '.join(keywords)}"] if keywords else []
        sentences = [*topic, *summary, *steps, *(f"Take care to avoid this: {each}" for each in warnings)]
        return " ".join(each.rstrip(".") + "." for each in sentences)

    def _fitted(self) -> tuple[list[str], list[str], list[str], list[str]]:
        """Warnings do the most good for their length, so they get room first, and keywords last."""
        room = BLOCK_BYTES - len(_enclosed(["Keywords: "]))
        warnings, room = _within(self.warnings, room, len("AVOID: \n"))
        summary, room = _within(filter(None, [self.summary]), room, len("Summary: \n"))
        steps, room = _within(self.steps, room, len("10. \n"))
        return _within(self.keywords, min(room, _KEYWORD_BYTES), len(", "))[0], summary, steps, warnings


def one_line(text: str, limit: int = MAX_LINE_LENGTH) -> str:
    """Printable, short, and without anything that could close the block or pass for a model's own markers."""
    line = printable(unicodedata.normalize("NFC", text[: 4 * limit]))
    line = _TAG.sub("\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}", line)
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def _texts(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each.strip()]


def _within(lines: Iterable[str], room: int, framing: int) -> tuple[list[str], int]:
    kept = []
    for line in lines:
        if (size := len(line.encode()) + framing) > room:
            break
        kept.append(line)
        room -= size
    return kept, room


def _enclosed(lines: Iterable[str]) -> str:
    return "\n".join(("<strategy-gene>", *lines, "</strategy-gene>"))
