"""Having a model write a gene: the question, and the reading of its answer."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ....eventlog import events as ev
from ...prompts import sections
from ...prompts.calls import Ask, Pieces, room, size_of
from ...prompts.diffs import unified_diff
from ...prompts.operators import first_to_fit, goal
from ...prompts.templates import render
from ...state.state import State
from .evidence import original
from .gene import Gene, one_line
from .scanning import LIMITS, task_signal

PURPOSE = "gene"
TRIES = 2
MAX_STEPS = MAX_WARNINGS = 4
MAX_KEYWORDS = 6
MAX_CUE_LENGTH = 160
_EXAMPLES = 3
_DETAIL = (3000, 1000, 300)
_ANSWER_LENGTH = 20_000
"""The end of a reply that is read. Anything before it is reasoning."""

_LABELS = {
    **dict.fromkeys(("keyword", "keywords", "signals_match"), "keywords"),
    **dict.fromkeys(("step", "steps", "strategy"), "steps"),
    **dict.fromkeys(("avoid", "warning", "warnings"), "warnings"),
    "summary": "summary",
}
_BULLET = re.compile(r"(?:[-*•]|\d{1,2}[.)])\s+")
_LABEL = re.compile(
    rf"[#*_ ]{{0,8}}((?a:{'|'.join(_LABELS)}))(?: ?\d{{1,2}}| mistakes?)?[*_ ]{{0,8}}(?::[*_ ]*|$)", re.IGNORECASE
)
_WORD = re.compile(r"[^\W\d_]{4,}")
_PAIR = re.compile(r"\b(?=([^\W\d_]{3,20} [^\W\d_]{3,20})\b)")
_EVERY_TASK = frozenset(
    """about after algorithm also answer available before best better between case cases code could data does each
    error every from function given gives good have higher improve input into large largest least like list lower make
    many maximize minimize more most much must number numbers only optimization optimize other output over performance
    possible problem program programs python result return returns same score scored scores search seconds should
    small solution solve some such take task than that their them then there these they this time using value values
    what when where which will with within without write your
    all and any are but can for has its may not one the use who you""".split()  # noqa: SIM905
)
"""Words that would match unrelated tasks, where a gene does harm."""
_SIGNAL_LABELS = "task language about"
"""A keyword that is part of a signal's label would match every run."""


class Unusable(Exception):
    """What is wrong with a reply, in words for the model."""


def ask_about_run(run: State, model: str, intended: ev.GeneIntended, source: Gene | None, fault: str = "") -> Ask:
    system = render(run, "gene-system", language=run.task.language)
    prompts = (
        render(
            run,
            "gene-run",
            task=sections.clip(run.task.description, detail),
            goal=goal(run),
            finding=_described(intended.finding),
            evidence=list(_evidence(run, intended.finding, detail)),
            source=[*render(run, "gene-source", gene=source.block()), "\n\n"] if source else "",
            aim=render(run, f"gene-{intended.intent}"),
            format=_format(run, fault),
        )
        for detail in _DETAIL
    )
    return Ask(PURPOSE, model, system, first_to_fit(run, model, system, prompts))


def ask_about_document(run: State, model: str, document: str, fault: str = "") -> tuple[Ask, int]:
    """The question, and how many of the document's characters the model has room for."""
    system, form = render(run, "gene-system", language="computer"), _format(run, fault)
    spare = room(run, model) - size_of(run, [*system, *render(run, "gene-document", document="", format=form)])
    shown = document.encode()[: max(spare, 1000)].decode(errors="ignore")
    return Ask(PURPOSE, model, system, render(run, "gene-document", document=shown, format=form)), len(shown)


def gene_for_run(run: State, reply: str, intended: ev.GeneIntended, source: Gene | None) -> Gene:
    """A revision keeps its source's warnings, as far as there is room. It is tried on this task alone, so it
    does not inherit the patterns by which its source matches others.
    """
    draft, finding = _read(reply), intended.finding
    if intended.intent == "repair" and not draft.warnings:
        raise Unusable("It has no line that starts with AVOID:")
    subject = f"{run.task.name} {run.task.description}"
    inherited = [each for each in source.keywords if each in subject.lower()] if source else []
    patterns = [task_signal(run), *_keywords([*inherited, *draft.patterns], subject)]
    if finding.kind == "error" and finding.detail not in LIMITS:  # What makes a program slow depends on the task.
        patterns.append(f"errsig:{finding.detail}")
    if source:
        draft = replace(draft, warnings=tuple(dict.fromkeys((*draft.warnings, *source.warnings)))[:MAX_WARNINGS])
        if draft.advice == source.advice:
            raise Unusable("It says the same as the present gene.")
    return _named(draft, intended.intent, patterns)


def gene_for_document(reply: str, document: str) -> Gene:
    draft = _read(reply)
    patterns = _keywords(draft.patterns, document)
    if not patterns:
        raise Unusable("It has no line that starts with KEYWORDS:")
    return _named(draft, "optimize", patterns)


def _format(run: State, fault: str) -> Pieces:
    return render(run, "gene-format", complaint=f"\n\nYour last answer could not be used. {fault}" if fault else "")


def _described(finding: ev.Finding) -> str:
    if finding.kind == "error":
        return f"Attempt after attempt fails in the same way: {finding.detail}"
    return f"The search shows {finding.kind}: {finding.detail}."


def _evidence(run: State, finding: ev.Finding, detail: int) -> Iterator[str]:
    """Only what a candidate's own prompt could show, so no held-out result can reach a gene."""
    for number in finding.candidates[-_EXAMPLES:]:
        candidate = original(run, run.candidates[number])
        code = run.texts[candidate.code]
        if finding.kind in ("error", "breakthrough") and candidate.parent is not None and code:
            before = run.texts[run.candidates[candidate.parent].code]
            code = min(code, unified_diff(before.split("\n"), code.split("\n"), "before", "after"), key=len)
        yield f"### Candidate {number} ({sections.verdict(candidate)})\n\n"
        if code:
            yield sections.block(sections.clip(code, detail), 4) + "\n\n"
        if feedback := sections.clip(run.texts[candidate.feedback], detail // 4):
            yield f"Feedback: {feedback}\n\n"
    if finding.kind == "stagnation":
        tried = [each.id for each in run.candidates[-detail // 300 :] if each.status != "pending"]
        yield from sections.attempts(run, tried)


def _read(reply: str) -> Gene:
    """Labelled lines, lists under labels, or JSON. What is too long is cut: a gene is no place for a history."""
    parts: dict[str, list[str]] = {part: [] for part in _LABELS.values()}
    for part, text in _labelled(reply[-_ANSWER_LENGTH:]):
        if text.strip(" .*-").lower() not in ("", "none", "n/a"):
            parts[part].append(one_line(text, MAX_CUE_LENGTH))
    strategy = [*parts["steps"], *(f"AVOID: {re.sub(r'(?i)^avoid:? ', '', each)}" for each in parts["warnings"])]
    draft = Gene.of({"summary": parts["summary"][:1], "strategy": list(dict.fromkeys(strategy))})
    if not draft.steps and not draft.warnings:
        raise Unusable("It has no line that starts with STEP: or AVOID:")
    keywords = tuple(word.strip(" .`'\"").lower() for line in parts["keywords"] for word in re.split("[,;]", line))
    return replace(draft, patterns=keywords, steps=draft.steps[:MAX_STEPS], warnings=draft.warnings[:MAX_WARNINGS])


def _labelled(reply: str) -> Iterator[tuple[str, str]]:
    with suppress(msgspec.DecodeError, RecursionError):
        fields = msgspec.json.decode(reply[reply.find("{") : reply.rfind("}") + 1], type=dict[str, object])
        if known := {_LABELS[key.lower()]: value for key, value in fields.items() if key.lower() in _LABELS}:
            for label, value in known.items():
                texts = value if isinstance(value, list) else [value]
                yield from ((label, each) for each in texts if isinstance(each, str))
            return
    part, awaited = None, False
    for line in filter(None, map(str.strip, reply.splitlines())):
        bullet = _BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        if found := _LABEL.match(line):
            part, line = _LABELS[found[1].lower()], line[found.end() :]
        elif bullet and part in (None, "summary") and not awaited:
            part = "steps"
        elif not (bullet or awaited):
            continue
        assert part
        awaited = not line
        yield part, line


def _keywords(offered: Sequence[str], subject: str) -> list[str]:
    """The model's, if one of them does occur in the subject, and otherwise the subject's own commonest terms too."""
    subject = " ".join(subject.lower().split())
    apt = [each for each in offered if re.fullmatch(r"\w[\w -]{3,39}", each) and _is_telling(each)]
    apt.sort(key=lambda each: each not in subject)
    if not apt or apt[0] not in subject:
        apt[:0] = _commonest(subject)
    return list(dict.fromkeys(apt))[:MAX_KEYWORDS]


def _is_telling(keyword: str) -> bool:
    return keyword not in _EVERY_TASK and keyword not in _SIGNAL_LABELS


def _commonest(subject: str) -> list[str]:
    """Pairs of words if any recur, since `bin packing` hits fewer unrelated tasks than `item` does."""
    pairs = Counter(each for each in _PAIR.findall(subject) if _EVERY_TASK.isdisjoint(each.split()))
    words = Counter(each for each in _WORD.findall(subject) if _is_telling(each))
    return [each for each, count in pairs.most_common(3) if count > 1] or [each for each, _ in words.most_common(3)]


def _named(draft: Gene, category: str, patterns: Sequence[str]) -> Gene:
    """It is read back from its asset, as the library will read it, so that its name holds there."""
    words = [word for word in _WORD.findall(draft.headline.lower()) if word not in _EVERY_TASK]
    gene = Gene.of(replace(draft, category=category, patterns=tuple(dict.fromkeys(patterns))).asset())
    return replace(gene, id="_".join(("gene", *(word[:12] for word in words[:2]), gene.digest)))
