"""Just enough English to match a question's words with a graph's labels, and to word new questions."""

import re
from functools import lru_cache

IRREGULAR = {
    "man": "men",
    "woman": "women",
    "child": "children",
    "person": "people",
    "foot": "feet",
    "tooth": "teeth",
    "mouse": "mice",
    "goose": "geese",
    "knife": "knives",
    "leaf": "leaves",
    "shelf": "shelves",
    "bookshelf": "bookshelves",
    "calf": "calves",
    "scarf": "scarves",
    "bus": "buses",
    "ski": "skis",
    "taxi": "taxis",
    "tomato": "tomatoes",
    "potato": "potatoes",
}
SINGULAR = {many: one for one, many in IRREGULAR.items()}
UNCOUNTED = {"clothing", "furniture", "food", "meat", "aircraft", "watercraft", "sheep", "grass", "water", "hair"}
# Model-written, not taken from a data set.
SYNONYMS = (
    ("couch", "sofa"),
    ("television", "tv"),
    ("bicycle", "bike"),
    ("motorcycle", "motorbike"),
    ("airplane", "plane"),
    ("refrigerator", "fridge"),
    ("phone", "cellphone", "telephone"),
    ("pants", "trousers"),
    ("donut", "doughnut"),
    ("child", "kid"),
    ("vegetable", "veggie"),
    ("large", "big"),
    ("small", "little"),
    ("wood", "wooden"),
    ("metal", "metallic"),
    ("concrete", "cement"),
    ("gray", "grey"),
    ("sleeping", "asleep"),
    ("near", "next to", "beside", "by", "close to"),
    ("below", "under", "beneath", "underneath"),
    ("above", "over"),
    ("in", "inside"),
    ("on top of", "atop"),
    ("to the left of", "left of"),
    ("to the right of", "right of"),
)
ALSO = {word: group for group in SYNONYMS for word in group}
NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
GLUE = {"the", "a", "of", "to", "-"}


def tokens(text: str) -> list[str]:
    """As spaCy splits the plain English of labels and made-up questions."""
    return re.findall(r"\w+?(?=n't)|n't|'s|\w+|[^\w\s]", text.lower()) or [text]


def is_plural(phrase: str) -> bool:
    word = tokens(phrase)[-1]
    return word in SINGULAR or (len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")))


def plural(phrase: str) -> str:
    front, space, word = phrase.rpartition(" ")
    if is_plural(phrase) or word in IRREGULAR or word in UNCOUNTED:
        return front + space + IRREGULAR.get(word, word)
    if re.search("[^aeiou]y$", word):
        return phrase[:-1] + "ies"
    return phrase + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def stem(word: str) -> str:
    """One spelling for a word's forms: shelves and shelf, rides and riding. It need not be a word."""
    word = SINGULAR.get(word, word)
    if is_plural(word):
        word = word[:-1]
    elif re.search("[aeiouy].*ing$", word):
        word = re.sub(r"([^aeiousl])\1$", r"\1", word[:-3])
    return re.sub("(?<=..)e$", "", word).replace("y", "i")


def head(phrase: str) -> int:
    """Which token carries a label: the shirt of a dress shirt, the left of to the left of."""
    words = tokens(phrase)
    return max((n for n, word in enumerate(words) if word not in GLUE), default=0)


def _head_stem(phrase: str) -> str:
    return stem(tokens(phrase)[head(phrase)])


_CANONICAL = {_head_stem(word): _head_stem(group[0]) for word, group in ALSO.items()} | {
    "who": "person",
    "he": "man",
    "him": "man",
    "she": "woman",
    "her": "woman",
}


@lru_cache(1 << 16)
def key(phrase: str) -> str:
    """What labels that name much the same thing share: the stem of their head, or of its first synonym."""
    found = _head_stem(phrase)
    return _CANONICAL.get(found, found)
