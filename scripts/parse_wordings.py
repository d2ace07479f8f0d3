"""Parses each of the question maker's wordings once, so that its questions have trees without spaCy.

python scripts/parse_wordings.py    # after an edit to savqa/questions/wording/
"""

import json

from savqa.data import english, text
from savqa.questions.wording.grammar import GROUPS, TREES, expand

CARRIERS = {  # a sentence around each group's wordings, as it is asked and as it is stated
    "ASIDES": ("is the dog _ ?", "is the dog _ ?"),
    "THINGS": ("where is the _ ?", "where is the _ ?"),
    "REFERENCES": ("i like _ .", "i like _ ."),
    "PREDICATES": ("the dog is _ the bed .", "the dog is _ the bed ."),
    "ADJECTIVES": ("the _ dog sleeps .", "the _ dog sleeps ."),
    "CONDITIONS": ("the dog is _ .", "the dog is _ ."),
    "STATEMENTS": ("_ ?", "_ ."),
    "CHOICES": ("_ ?", "_ ."),
    "QUESTIONS": ("_ ?", "tell me _ ."),
    "FRAMES": ("_", "_"),
}
SENTENCES = {"tell": "_ what it is ?", "opening": "_ is it red ?", "closing": "is it red ? _", "sort": "what _ dog ?"}
NOUNS = {"things": "dog", "noun": "dog", "first": "dog", "second": "cat", "third": "cow", "category": "animal"}
FILLERS = {"be": "is", "do": "does", "subject": "the dog", "other": "the cat", "owner": "the man", "number": "two"}
FILLERS |= {"condition": "red", "attribute": "red", "relation": "on", "predicate": "on", "extreme": "closest"}
FILLERS |= {"kind": "color", "setting": "outdoors", "rest": "in the picture", "here": "in the picture"}
FILLERS |= {"seen": "visible", "sort": "kind of", "placed": "located", "whether": "if", "tell": "tell me"}
FILLERS |= {"opening": "please ,", "closing": "thanks", "options": "options :"}
CLAUSES = {"asked": "is the dog red", "stated": "the dog is red"}
OWN = {  # where a form's parts are not the usual ones
    form: parts
    for forms, parts in [
        (["qualified", "which", "what", "who", "how many are", "some"], {"condition": "on the bed"}),
        (["owned"], {"relation": "'s"}),
        (["how"], {"kind": "big"}),
        (["indirect"], {"question": "what it is"}),
        (["listed", "listed three"], {"question": "what is it"}),
        (["choose side", "choose part"], {"first": "left", "second": "right"}),
        (["choose target"], {"first": "the bed", "second": "the mat", "again": "on"}),
        (["choose one"], {"first": "black", "second": "blue"}),
        (["choose relation"], {"first": "above", "second": "below"}),
        (["choose", "choose attribute", "choose setting"], {"first": "red", "second": "blue"}),
        (["both conditions", "either condition", "neither condition"], {"first": "red", "second": "blue"}),
        (["both hold", "either holds", "neither holds"], {"first": "the dog", "second": "the cat"}),
        (["choose subject", "choose member"], {"first": "the dog", "second": "the cat"}),
    ]
    for form in forms
}


def filler(form, item, mode):
    if not item.slot:
        return item.text
    if item.text in OWN.get(form, ()):
        return OWN[form][item.text]
    if item.text in ("question", "statement") or form in ("and", "or"):
        return CLAUSES[mode if item.how == "=" else item.how]
    if item.text in NOUNS:
        return {"a": "a {}", "many": "{}s"}.get(item.how, "{}").format(NOUNS[item.text])
    return {"base": "hold", "verb": "holds"}.get(item.how) or FILLERS.get(item.text, item.text)


def tree(form, wording, mode, carrier):
    """Each item hangs from the item that its topmost word hangs from. The root's head is -1."""
    before, after = (part.split() for part in carrier.split("_"))
    pieces = [filler(form, item, mode).split() for item in wording.items]
    words = [*before, *(word for piece in pieces for word in piece), *after]
    owners = [-1] * len(before) + [n for n, piece in enumerate(pieces) for _ in piece] + [-1] * len(after)
    [(tokens, heads)] = text.parse([" ".join(words).capitalize().replace(" i ", " I ")])
    if tokens != words:
        raise SystemExit(f"spaCy splits {' '.join(words)!r} as {tokens}, and {english.__name__} does not.")

    def depth(n):
        return 0 if heads[n] == n else 1 + depth(heads[n])

    tops = [min((n for n, owner in enumerate(owners) if owner == item), key=depth) for item in range(len(pieces))]
    root = min((item for item in range(len(pieces)) if not wording.items[item].optional), key=lambda x: depth(tops[x]))
    found = [owners[heads[top]] for top in tops]
    return [-1 if item == root else root if head in (-1, item) else head for item, head in enumerate(found)]


def trees():
    found = {}
    for name, group in GROUPS.items():
        for form, source in group.items():
            for mode, wording in expand(source):
                carrier = SENTENCES.get(form) or CARRIERS[name][mode == "stated"]
                if wording.text not in found:
                    found[wording.text] = tree(form, wording, mode, carrier)
    return found


if __name__ == "__main__":
    TREES.write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(x)}" for key, x in trees().items()) + "\n}\n")
