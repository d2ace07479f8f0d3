"""Both papers' tables and figures from a study's finished runs: reported, measured here, or not run and why."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from savqa.data.datasets import gqa
from savqa.exceptions import InputError
from savqa.questions.exam import MADE_UP
from savqa.reports import curves, pictures
from savqa.reports.comparison import Difference, Scored, accuracy, difference, spread
from savqa.reports.evaluation import NOISES, Answerer
from savqa.reports.tables import Table
from savqa.reproduction import experiments as paper
from savqa.reproduction.claims import CLAIMS, SMALL
from savqa.reproduction.experiments import Experiment
from savqa.reproduction.study import Study

NOT_RUN, UNLEARNED = "not run", "neither clearly beats the most frequent answer"
Both = tuple[list[Scored], list[Scored]]  # each seed's scores on the store's own questions, and on the made-up ones


class _Sheet:
    """Fills a table's cells, and gathers what they were measured on and why any is empty."""

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, dict[str, None]()
        self.reasons: dict[str, dict[str, None]] = defaultdict(dict)

    def find(self, experiment: Experiment, **options: Any) -> list[Scored]:
        found = self.attempt(experiment, lambda: self.study.scored(experiment, **options)) or []
        self.settings |= {seed.setting: None for seed in found[:1]}
        return found

    def both(self, experiment: Experiment, **options: Any) -> Both:
        real = self.find(experiment, **options)
        return real, self.find(experiment, **options | {"split": MADE_UP}) if real else []

    def attempt(self, experiment: Experiment, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except InputError as error:
            self.reasons[str(error)][experiment.name] = None
            return None

    def table(self, title: str, columns: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> Table:
        rows = list(rows)
        here = [f"Scored on {'; '.join(self.settings)}; at the size of {self.study.preset}."] if self.settings else []
        reasons = [f"Not run ({', '.join(names)}): {reason}" for reason, names in self.reasons.items()]
        return Table(f"{title}. Here: {self.study.data}", columns, rows, [*here, *notes, *reasons])


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:g}"


def _columns(base: str) -> list[str]:
    return ["", "reported, on GQA", "here", f"against {base}", "made-up questions", f"against {base}", "seeds"]


def _row(label: str, reported: float | None, found: Both, base: Both) -> list[str]:
    cells = [label, _number(reported)]
    for ours, theirs in zip(found, base, strict=True):
        gain = _gain(ours, theirs)
        cells += [accuracy(ours) if ours else NOT_RUN, str(gain) if gain else ""]
    return [*cells, spread(found[0]) if found[0] else ""]


def _gain(ours: list[Scored], theirs: list[Scored]) -> Difference | None:
    tested = ours and theirs and ours is not theirs and ours[0].marks.exam == theirs[0].marks.exam
    return difference(ours, theirs) if tested else None


def _sub_score(found: list[Scored], name: str) -> str:
    if not found or name == "accuracy":
        return accuracy(found) if found else NOT_RUN
    tables = [(seed.scores | (seed.scores.get("by_answer_type") or {})) for seed in found]  # type: ignore[operator]
    counts = found[0].scores["counts"] | (found[0].scores["counts"].get("by_answer_type") or {})
    values = [table.get(name) for table in tables]
    return "unavailable" if None in values else f"{np.mean(values):.1f} (n = {counts[name]:,})"


def claims(study: Study) -> Table:
    sheet, rows = _Sheet(study), []
    for name, claim in ((name, claim) for name, listed in CLAIMS.items() for claim in listed):
        sides = [paper.EXPERIMENTS[side] for side in (claim.better, claim.worse)]
        ours, theirs = (sheet.both(side, **claim.options) for side in sides)
        if ours[0] and theirs[0] and study.job(sides[0]).folder == study.job(sides[1]).folder:
            sheet.reasons["On this store the two are one training."][" against ".join(x.name for x in sides)] = None
            ours = [], []
        rows.append([f"{name}: {claim.text}", "-" if claim.reported is None else f"{claim.reported:+g}"])
        for better, worse in zip(ours, theirs, strict=True):
            gain, learned = _gain(better, worse), any(map(_has_learned, (*better, *worse)))
            rows[-1] += [gain.figure, claim.verdict(gain) if learned else UNLEARNED] if gain else [NOT_RUN, ""]
        rows[-1].append(f"{claim.better}, {claim.worse}")
    rule = (
        "A gain holds if its 95% interval is above 0. Otherwise it fails if the interval is below the reported gain, "
        f"or below {SMALL:g} points where the paper gives none. A match holds if the interval is above -{SMALL:g}, and "
        "fails if it is below that. There is no verdict unless one model's own interval is above the score of always "
        "giving the most frequent answer."
    )
    columns = ["", "reported, on GQA", "here", "verdict", "made-up questions", "verdict", "experiments"]
    return sheet.table("The papers' claims, in points of accuracy", columns, rows, rule)


def _has_learned(seed: Scored) -> bool:
    return seed.scores["accuracy"] - (seed.scores["margin"] or 0) > seed.scores["most_frequent_answer"]


def presets(study: Study) -> Table:
    return _against(study, "The small presets", [*paper.SCHEDULES, paper.BLIND], paper.BLIND, "question only")


def guidance(study: Study) -> Table:
    return _against(study, "SA-VQA, Exp. 4 on true graphs", [paper.TRUE, paper.UNGUIDED], paper.TRUE, "Exp. 14")


def table_1(study: Study) -> Table:
    sheet, manifest, rows = _Sheet(study), study.store.manifest, []
    dataset = "toy" if manifest["made_up"] else manifest["dataset"]
    for name, title in (("gqa", "GQA"), ("vqa2", "VQA-v2")):
        found = sheet.find(paper.SAVQA) if name == dataset else []
        rows += [[f"{title}, {kind}", _number(x), _sub_score(found, kind)] for kind, x in paper.TABLE_1[name].items()]
    if dataset == "toy":
        rows.append(["Toy scenes, accuracy", "-", _sub_score(sheet.find(paper.SAVQA), "accuracy")])
    others = [
        f"Other work on {name}, as the paper reports it and not run here (* pre-trained): "
        + ", ".join(f"{method} {value}" for method, value in paper.OTHER_METHODS[key].items())
        for key, name in (("gqa", "GQA"), ("vqa2", "VQA-v2"))
    ]
    notes = [
        "The paper scores GQA's test and VQA-v2's test-dev. Only the store's own data set is run here.",
        "A figure is unavailable where most questions lack their type.",
    ]
    return sheet.table("SA-VQA, Table 1: overall accuracy", ["", "reported", "here"], rows, *notes, *others)


def table_2(study: Study) -> Table:
    return _against(study, "SA-VQA, Table 2: ablations", [*paper.TABLE_2, paper.BLIND], paper.SAVQA, "Exp. 8")


def table_3(study: Study) -> Table:
    note = (
        "Annotated names reach the model. In Exp. 9 to 13, boxes, attributes and edges are predicted."
        if study.store.regions
        else "The store has no regions, so the semantic stream trains alone, names are replaced in true graphs, "
        "and Exp. 13 is Exp. 14."
    )
    return _against(study, "SA-VQA, Table 3: the quality of the names", paper.TABLE_3, paper.TRUE, "Exp. 14", note)


def sns(study: Study) -> Table:
    sheet = _Sheet(study)
    found = sheet.attempt(paper.SAVQA, lambda: study.named_regions(paper.SAVQA))
    labels = ["SNS's heaviest name", "The generator's first name", "Any of the candidates"]
    reported = [paper.SNS_ACCURACY, None, None]
    rows = [
        [label, _number(x), accuracy(found[n]) if found else NOT_RUN]
        for n, (label, x) in enumerate(zip(labels, reported, strict=True))
    ]
    notes = (
        [f"Here: {len(found[0][0].marks.credits):,} regions of val that match an annotated object."] if found else []
    )
    return sheet.table("SA-VQA, section 6.5: SNS accuracy", ["", "reported", "here"], rows, *notes)


def diagnostic(study: Study) -> Table:
    sheet = _Sheet(study)
    honest = sheet.both(paper.SAVQA, split="val")
    rows = [
        _row("Exp. 8, without the leak", None, honest, honest),
        _row("Exp. 8, scored with the leak", None, sheet.both(paper.SAVQA, split="val", graphs="leaked"), honest),
        _row(paper.LEAKED.label, None, sheet.both(paper.LEAKED, split="val"), honest),
    ]
    note = "With the leak, annotations reach the model: true boxes, and the true name among each region's candidates."
    return sheet.table("Diagnostic: what the authors' published code does", _columns("no leak"), rows, note)


def table_a1(study: Study) -> Table:
    sheet, cell = _Sheet(study), paper.WORD_VECTORS[0]
    runs = sheet.attempt(cell, lambda: study.runs(cell))
    ours = f"{len(runs[0].answers):,}" if runs else NOT_RUN
    rows = [[name, f"{count:,}", "-" if n else ours] for n, (name, count) in enumerate(paper.TABLE_A1.items())]
    note = "Here too, every answer to a training question is a candidate, made-up questions included."
    return sheet.table("SelfGraphVQA, Table A.1: answer candidates", ["", "reported", "here"], rows, note)


def table_e1(study: Study) -> Table:
    cells, note = (
        [*paper.WORD_VECTORS, *paper.BERT, paper.BLIND],
        "The supplement lists these cells without scores.",
    )
    return _against(study, "SelfGraphVQA, Table E.1: the variants", cells, cells[0], "the first", note)


def table_f1(study: Study) -> Table:
    return robustness(study, "SelfGraphVQA, Table F.1: accuracy under noise", paper.ROBUST, reported=True)


def robustness(study: Study, title: str, cells: Sequence[Experiment], reported: bool = False) -> Table:
    sheet, rows, kinds = _Sheet(study), [], dict[str, None]()
    for split, noise in product((None, MADE_UP), (None, *NOISES)):
        row = [(noise or "none") + (", made-up questions" if split else "")]
        for n, cell in enumerate(cells):
            found = sheet.find(cell, **{key: value for key, value in (("noise", noise), ("split", split)) if value})
            kinds |= {seed.scores["noise"][0]: None for seed in found if noise == "image"}
            theirs = f" (reported: {paper.TABLE_F1[noise][n]})" if reported and noise and not split else ""
            row.append((accuracy(found) if found else NOT_RUN) + theirs)
        rows.append(row)
    notes = [f"Here, image noise is on the {kind}." for kind in kinds]
    return sheet.table(title, ["noise", *(cell.label for cell in cells)], rows, *notes)


def table_f2(study: Study) -> Table:
    sheet, rows = _Sheet(study), []
    # GQA has choices for val and not for test-dev.
    choices = next(iter(gqa.GQA().find(Path(study.store.manifest["source"]), "val_choices.json")), None)
    options: dict[str, Any] = {"split": "val", "choices": str(choices)} if choices else {}
    for name, reported in paper.TABLE_F2.items():
        found, label = sheet.find(paper.FEW_SHOT[name, 50], **options), name.removeprefix("selfgraph-")
        rows.append([f"{label}, reported", *map(_number, reported)])
        rows.append([f"{label}, here", *(_sub_score(found, column) for column in paper.F2_COLUMNS)])
    note = "A figure is unavailable where the questions lack its field, or without val_choices.json beside them."
    return sheet.table("SelfGraphVQA, Table F.2: half of the labels", ["", *paper.F2_COLUMNS], rows, note)


def few_labels(study: Study) -> Table:
    cells = [baseline := paper.WORD_VECTORS[0], *paper.FEW_SHOT.values()]
    note = "Each row has that share of the real and of the made-up questions, and about the baseline's steps."
    return _against(study, "SelfGraphVQA, section F.2: fewer labels", cells, baseline, "the first", note)


def figure_f1(study: Study) -> Figure | Table:
    sheet, (baseline, *others) = _Sheet(study), paper.WORD_VECTORS
    lines = {
        cell.label: {n: sheet.find(paper.FEW_SHOT.get((cell.name, n), cell))[:1] for n in (*paper.LABELLED, 100)}
        for cell in others
    } | {baseline.label: {100: sheet.find(baseline)[:1]}}
    points = {label: {n: found[0].scores for n, found in line.items() if found} for label, line in lines.items()}
    if sheet.reasons:
        return sheet.table("SelfGraphVQA, Fig. F.1", [NOT_RUN], [])
    return curves.few_shot(points, next(iter(sheet.settings)))


def figure_5(study: Study) -> Figure | Table:
    return _example(
        study,
        "SA-VQA, Fig. 5",
        paper.SAVQA,
        lambda a, rows: pictures.attention([a.explain(row, stream="visual") for row in rows]),
    )


def figure_f2(study: Study) -> Figure | Table:
    return _example(
        study,
        "SelfGraphVQA, Fig. F.2",
        paper.WORD_VECTORS[3],
        lambda a, rows: pictures.explanation(*a.explain(rows[1])),
    )


def _example(
    study: Study, title: str, experiment: Experiment, draw: Callable[[Answerer, list[int]], Figure]
) -> Figure | Table:
    def work() -> Figure:
        answerer = Answerer(study.runs(experiment)[0], study.store, device=study.device)
        return draw(answerer, [len(answerer.split) * n // 2 for n in range(2)])

    sheet = _Sheet(study)
    return sheet.attempt(experiment, work) or sheet.table(title, [NOT_RUN], [])


def _against(study: Study, title: str, cells: Sequence[Experiment], base: Experiment, name: str, *notes: str) -> Table:
    sheet = _Sheet(study)
    found = {cell.name: sheet.both(cell) for cell in cells}
    rows = [_row(cell.label, cell.reported, found[cell.name], found[base.name]) for cell in cells]
    labels = (seed.scores["graphs"] for cell in (base, *cells) for seed in found[cell.name][0])
    graphs = [f"Graphs: {label}." for label in labels if label != "none"][:1]
    return sheet.table(title, _columns(name), rows, *graphs, *notes)
