"""The Genes screen."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.policies.genes import validation
from ....engine.policies.genes.cycle import STAGES, Cycle
from ....engine.policies.genes.evidence import Estimate, points
from ....engine.policies.genes.library import Library, library_of
from ....engine.policies.genes.policy import Genes as GenePolicy
from ....engine.reports.gene_library import Overview, Profile, overviews, profile
from ....engine.state.state import State
from ... import text
from ..data.moment import Moment
from ..widgets.lines import Line, fields, heading, joined, line, plain
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BAD, FAINT, GOOD, STRONG, WARN
from .view import View

_COLUMNS = (
    Column("gene", max_width=36),
    Column("standing"),
    Column("effect", right=True),
    Column("with/out", right=True, optional=True),
    Column("summary", flexible=True, optional=True),
)
_STANDINGS = {"solid": GOOD, "on trial": WARN, "retired": BAD, "rejected": FAINT, "superseded": FAINT}
_MAX_STEPS = 30


class Genes(View):
    """The gene library, which every run in the log shares. ▸ is the gene that fits this run best just now.

    A gene's effect is the change in checkpoint pass rate, in points, against prompts that went without it at
    random, with its 95% interval. With `--genes evolve`, the top pane marks the stage that is due.
    """

    title, digit = "Genes", "8"
    DEFAULT_CSS = """
    Genes Table { min-height: 4; max-height: 35%; }
    Genes Horizontal { height: 1fr; }
    """

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return moment.run.settings.genes == "evolve" or bool(library_of(moment.log).catalog.listings)

    def compose(self) -> ComposeResult:
        self._past: Library | None = None
        self._matching: str | None = None
        self.loop = TextPane("This run", max_rows=5)
        self.loop.can_focus = False
        self.table = Table("Library", _COLUMNS, cells=self._cells, identity=lambda row: row.gene, moved=self._describe)
        self.table.empty = "No genes yet."
        self.whole = TextPane(classes="narrow-only")
        self.gene = TextPane(classes="wide-only")
        self.past = TextPane("Lineage and history", classes="wide-only")
        yield from (self.loop, self.table, Horizontal(self.whole, self.gene, self.past))

    def show(self, moment: Moment) -> None:
        run, policy = moment.run, moment.fold.policies.get("genes")
        genes = policy if isinstance(policy, GenePolicy) else None
        matches = genes.catalog.matches(genes.watch.signals(run)) if genes else []
        self._matching = matches[0].gene if matches else None
        self.loop.show(_loop(run, genes, self._matching))
        rows = overviews(self._library())
        self.table.styles.height = len(rows) + 3
        start = next((index for index, row in enumerate(rows) if row.gene == self._matching), None)
        self.table.show(rows, None if self.table.rows else start)
        self._describe(self.table.current)

    def _library(self) -> Library:
        moment = self.moment
        if not moment.rewound:
            return library_of(moment.log)
        if self._past is None or self._past.read > moment.run.seq:
            self._past = Library(moment.log)
        return self._past.catch_up(moment.log, moment.run.seq)

    def _cells(self, row: Overview) -> Sequence[Cell]:
        matching = row.gene == self._matching
        return (
            Sorted(line("▸ " if matching else "  ", (row.gene, STRONG * matching)), row.gene),
            line((row.standing, _STANDINGS.get(row.standing, ""))),
            Sorted(_effect(row.effect), row.effect.value if row.effect else 0),
            Sorted(line(f"{row.treated:,}/{row.controls:,}"), row.treated),
            row.summary,
        )

    def _describe(self, row: Overview | None) -> None:
        found = profile(self.moment.log, self._library(), row) if row else None
        about, past = (_about(found), _past(found)) if found else ([], [])
        self.whole.title = self.gene.title = name = row.gene if row else "Gene"
        self.whole.show([*about, "", *past] if found else [], name)
        self.gene.show(about, name)
        self.past.show(past, name)


def _loop(run: State, genes: GenePolicy | None, matching: str | None) -> list[Line]:
    if genes is None:
        return [
            line(
                ("It uses no genes: " + ("they are off." if run.settings.genes == "off" else "it has no model."), FAINT)
            )
        ]
    usage, cycle = run.usage, genes.evolution.cycle
    using = f"{matching}, but for {genes.options.control:.0%} as controls" if matching else "no gene, as none matches"
    bill = text.dollars(usage.gene_cost, usage.gene_calls and usage.unpriced_calls)
    cost = f"{usage.gene_trials:,} of {usage.proposed:,} candidates, {text.counted(usage.gene_calls, 'call')}, {bill}"
    evolving = run.settings.genes == "evolve"
    stages = ((f"[{each}]", f"{STRONG} {ACCENT}") if each == cycle.stage else (each, FAINT) for each in STAGES)
    return fields([
        ("stage", joined(stages, " → ") if evolving else None),
        ("trial" if cycle.trial else "aim", _progress(cycle) if evolving else None),
        ("prompts", using),
        ("cost", cost if evolving or usage.gene_trials else None),
    ])  # fmt: skip


def _progress(cycle: Cycle) -> str | None:
    if cycle.trial is None:
        return cycle.intended.reason if cycle.intended else None
    pairs = tuple(cycle.trial.pairs())
    record = validation.Verdict(False, pairs).record
    return f"{record}; odds {validation.odds(pairs):.1f}, and {validation.ODDS} are needed"


def _effect(effect: Estimate | None) -> Text:
    if effect is None:
        return line(("not measured", FAINT))
    return line((points(effect).replace(" points", ""), GOOD if effect.low > 0 else BAD if effect.high < 0 else ""))


def _about(gene: Profile) -> list[Line]:
    failed = f"{gene.treated_failures} of {gene.treated} with it, {gene.control_failures} of {gene.controls} without"
    facts = fields([
        ("effect", points(gene.effect)),
        ("failed", failed if gene.effect else None),
        ("category", gene.category),
        ("signals", ", ".join(gene.signals_match)),
        ("capsules", ", ".join(each["id"] for each in gene.capsules)),
        ("revised as", ", ".join(gene.revisions)),
    ])  # fmt: skip
    return [*plain(gene.text)[1:-1], "", *facts]


def _past(gene: Profile) -> list[Line]:
    lines: list[Line] = []
    for newer, older in zip(gene.lineage, gene.lineage[1:], strict=False):
        lines.append(heading(f"{newer.gene} revises {older.gene}"))
        lines += [*(line((each, GOOD if each[0] == "+" else BAD)) for each in newer.changes), ""]
    steps = gene.history[: -_MAX_STEPS - 1 : -1]
    lines.append(heading("History by run, newest first"))
    return lines + fields((step.run or "-", step.reason.replace(gene.gene, "this gene")) for step in steps)
