"""VQA-v2's official clean-up of an answer, quirks included."""

import re
from functools import lru_cache

MARKS = ';/[]"{}()=+\\_-><@`,?!'
NUMBERS = {word: str(n) for n, word in enumerate("zero one two three four five six seven eight nine ten".split())}  # noqa: SIM905
_CONTRACTED = """
ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't needn't not've
o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've there're
there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's what've
when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've wouldn't
wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
# Each of those from its spellings with one apostrophe missing. The official table has its last entry backwards.
SPELLINGS = (
    {word[:n] + word[n + 1 :]: word for word in _CONTRACTED.split() for n, letter in enumerate(word) if letter == "'"}
    | {"somebody'd": "somebodyd", "none": "0"}
    | NUMBERS
)


def strip(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(1 << 16)
def normalise(answer: str) -> str:
    text = answer = strip(answer)
    for mark in MARKS:
        deleted = f"{mark} " in answer or f" {mark}" in answer or re.search(r"\d,\d", answer)
        text = text.replace(mark, "" if deleted else " ")
    words = re.sub(r"\.(?!\d)", "", text, count=32).lower().split()
    return " ".join(SPELLINGS.get(word, word) for word in words if word not in ("a", "an", "the"))
