"""What a question means, apart from its words. A set of objects is an integer with a bit for each."""

from dataclasses import dataclass, field
from functools import cache

from savqa.data import english

key, is_plural = cache(english.key), cache(english.is_plural)


class Unaskable(Exception):
    """This graph has no such question, or none with a single answer."""


def require(condition: object) -> None:
    if not condition:
        raise Unaskable


@dataclass(eq=False, slots=True)
class Sense:
    """What one word stands for. In "a dog on a bed", "on" is about "dog", narrows it, and has "bed" as anchor."""

    objects: int | None = None  # those that a noun's whole phrase picks out, or that meet a condition
    doubtful: int = 0  # those of which the graph does not say
    about: tuple["Sense", ...] = ()
    narrows: bool = False
    anchor: "Sense | None" = None
    truth: bool | None = None  # of the claim that it is the key word of
    noun: bool = False


@dataclass(eq=False, slots=True)
class Meaning:
    form: str  # a key of the tables in `wording`
    parts: dict[str, "Meaning | str"] = field(default_factory=dict)
    sense: Sense = field(default_factory=Sense)  # of its key word, which may lie in one of its parts
    truth: bool = False  # of a statement
    plural: bool = False
    mass: bool = False  # as grass is, which takes no "a"
    number: str = ""  # "one" or "many", where a numeral decides
    tells: tuple[str, ...] = ()  # the kinds of attribute that a condition gives away, or "side"

    @property
    def objects(self) -> int:
        return self.sense.objects or 0

    @property
    def certain(self) -> int:
        """Its objects, provided that none is in doubt."""
        require(not self.sense.doubtful)
        return self.objects


@dataclass(frozen=True)
class Query:
    """A whole question."""

    meaning: Meaning
    answer: str
    structural: str  # GQA's type
    focus: tuple[Sense, ...] = ()  # the words whose objects hold the answer


def members(objects: int) -> list[int]:
    return [n for n in range(objects.bit_length()) if objects >> n & 1]
