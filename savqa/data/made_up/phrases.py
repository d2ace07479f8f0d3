"""What the templates share."""

from collections.abc import Sequence
from dataclasses import dataclass

from savqa.data.made_up.references import Describer, is_plural


@dataclass(frozen=True)
class MadeQuestion:
    text: str
    answer: str
    structural: str


def yes_or_no(truth: object) -> str:
    return "yes" if truth else "no"


def subject_slots(d: Describer, n: int, *used: int, secret: Sequence[str] = ()) -> dict[str, str]:
    be = d.be(n)
    return {"subject": d.refer(n, used=used, secret=secret), "be": be, "do": "does" if be == "is" else "do"}


def decoy(d: Describer, name: str) -> str:
    return d.pick(d.knowledge.near.get(name) or d.knowledge.names if d.chance(0.6) else d.knowledge.names)


def with_article(name: str) -> str:
    return name if is_plural(name) else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
