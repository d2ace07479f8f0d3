"""Each claim of both papers as a difference between two experiments, and the rule that gives it a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from savqa.reports.comparison import Difference
from savqa.reproduction.experiments import EXPERIMENTS, TABLE_F1

SMALL = 2.0  # points. Where a paper gives no figure, a gain is taken to mean this much, and a match to lose less.


@dataclass(frozen=True)
class Claim:
    """That one experiment beats another, or if it `matches`, is about as good."""

    text: str
    better: str
    worse: str
    figure: float | None = None  # the reported difference, if it is not that of the two experiments
    matches: bool = False
    options: Mapping[str, str] = field(default_factory=dict)  # of `evaluate`

    @property
    def reported(self) -> float | None:
        better, worse = EXPERIMENTS[self.better].reported, EXPERIMENTS[self.worse].reported
        return round(better - worse, 2) if better and worse else self.figure

    def verdict(self, found: Difference) -> str:
        """A gain holds if its interval is above 0. Otherwise it fails if the interval is below the reported gain."""
        if found.margin is None:
            return "cannot tell"
        low, high = found.points - found.margin, found.points + found.margin
        least, claimed = (-SMALL, -SMALL) if self.matches else (0, self.reported or SMALL)
        verdict = "holds" if low > least else "fails" if high < claimed else "cannot tell"
        return f"{verdict} (one seed)" if found.one_seed else verdict


def _steadier(noise: str, text: str) -> Claim:
    baseline, _, selfsim = TABLE_F1[noise]
    gain = round(selfsim - baseline, 1)
    return Claim(text, "bert-selfsim-link", "bert-baseline", gain, options={"noise": noise})


CLAIMS = {
    "SA-VQA": [
        Claim("Both kinds of stream beat two semantic ones", "exp8", "exp1"),
        Claim("Both kinds of stream beat two visual ones", "exp8", "exp2"),
        Claim("Two Transformers beat one", "exp8", "exp3"),
        Claim("Guidance helps, from pixels", "exp8", "exp4"),
        Claim("Guidance helps, on true graphs", "exp14", "exp4-true"),
        Claim("A loss on each stream helps", "exp8", "exp5"),
        Claim("Five candidates beat one", "exp7", "exp6"),
        Claim("SNS beats even weights", "exp8", "exp7"),
        Claim("All names right beat 60% right", "exp13", "exp9"),
        Claim("A true graph beats true names alone", "exp14", "exp13"),
    ],
    "SelfGraphVQA": [
        Claim("Local beats the baseline", "selfgraph-local", "selfgraph-baseline"),
        Claim("Global beats the baseline", "selfgraph-global", "selfgraph-baseline"),
        Claim("SelfSim beats the baseline", "selfgraph-selfsim", "selfgraph-baseline"),
        Claim("SelfSim beats local", "selfgraph-selfsim", "selfgraph-local"),
        Claim("BERT beats word vectors", "bert-baseline", "selfgraph-baseline"),
        _steadier("question", "SelfSim + link is better under question noise"),
        _steadier("image", "SelfSim + link is better under image noise"),
        _steadier("both", "SelfSim + link is better under both"),
        *(
            Claim(f"{name} on half the labels matches the baseline on all", half, "selfgraph-baseline", matches=True)
            for name in ("Local", "Global", "SelfSim")
            for half in [f"selfgraph-{name.lower()}-50"]
        ),
    ],
}
