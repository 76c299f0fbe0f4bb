"""Turn a model's reply into a program: SEARCH/REPLACE blocks or a rewrite, confined to the regions."""

import hashlib
import re
from itertools import islice
from typing import NamedTuple

from .bundle import BundleError, pair_files
from .elisions import restore_elided
from .patches import apply_patches
from .regions import join_lines, split_lines
from .replies import MAX_PROGRAM, EditError, choose_program, read_reply, summary
from .rewrites import confine, fit_rewrite

__all__ = ["Edit", "EditError", "apply_reply", "fingerprint"]

MAX_REPLY = 2_000_000
MAX_LINES = 30_000
MAX_WORDS = 200_000
"""Words and signs of a reply. Python's parser takes about a kilobyte for each."""

_DROPPED = "(Changes outside the EVOLVE-BLOCK markers were dropped.)"


class Edit(NamedTuple):
    code: str
    plan: str


def apply_reply(parent: str | None, reply: str, language: str) -> Edit:
    """The program that `reply` proposes, with LF line ends. It may equal its parent.

    `language` is a name or a file suffix. EditError's message is written for the model to read.
    """
    _check_reply(reply)
    language = language.lower().lstrip(".")
    old = split_lines(parent or "")
    parts = read_reply(reply, language, old)
    if parts.patches:
        new, dropped = confine(old, apply_patches(old, parts.patches), language)
    else:
        new, dropped = _fit_files(old, choose_program(parts, old, language), language)
    code = join_lines(restore_elided(old, new, language))
    _check_size("program", code, MAX_PROGRAM)
    if not code.strip():
        raise EditError("The reply leaves the program empty.")
    if dropped and fingerprint(code) == fingerprint(parent or ""):
        raise EditError("The reply changes only text outside the EVOLVE-BLOCK markers, which is fixed.")
    plan = summary(parts.prose if parts.patches or parts.fences else [])
    return Edit(code, f"{plan} {_DROPPED}".strip() if dropped else plan)


def fingerprint(code: str) -> str:
    """A short hash that ignores line ends and trailing blanks."""
    text = "\n".join([line.rstrip(" \t") for line in split_lines(code)]).rstrip("\n")
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


def _fit_files(old: list[str], rewrite: list[str], language: str) -> tuple[list[str], bool]:
    """Fit a rewrite to its parent, file by file if the program has several."""
    try:
        fitted = [fit_rewrite(before, after, language) for before, after in pair_files(old, rewrite)]
    except BundleError as error:
        raise EditError(str(error)) from None
    return [line for lines, _ in fitted for line in lines], any(dropped for _, dropped in fitted)


def _check_reply(reply: str) -> None:
    _check_size("reply", reply, MAX_REPLY)
    if max(reply.count("\n"), reply.count("\r")) > MAX_LINES:
        raise EditError(f"The reply has more than {MAX_LINES:,} lines.")
    if len(reply) > MAX_WORDS and any(islice(re.finditer(r"\w+|\S", reply), MAX_WORDS, None)):
        raise EditError(f"The reply has more than {MAX_WORDS:,} words and signs.")


def _check_size(what: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise EditError(f"The {what} has {len(text):,} characters, and the limit is {limit:,}.")
