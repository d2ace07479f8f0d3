"""Every wording of a made-up question. `prepare` gives all these words vectors, so that making one needs no spaCy."""

import re

from savqa.data import english

WORDINGS = {
    "here": ["in the picture", "in the image", "in this photo", "in the scene", "in this photograph"],
    "kind": ["kind of", "type of", "piece of", "item of"],
    "that": ["that {be}", "which {be}"],
    "not": ["not {attribute}"],
    "made of": ["made of {attribute}", "made of {attribute}", "made out of {attribute}"],
    "same": ["the same {kind} as {other}"],
    "same material": ["made of the same material as {other}"],
    "other": ["the other {noun}"],
    "left": ["on the left", "on the left side", "on the left of the photo"],
    "right": ["on the right", "on the right side", "on the right of the picture"],
    "middle": ["in the middle", "in the middle of the picture", "in the center of the photo"],
    "top": ["in the top of the image", "in the top part"],
    "bottom": ["in the bottom of the image", "in the bottom part"],
    "name": ["What {be} {condition}?", "What do you think {be} {condition}?"],
    "name of a category": [
        "What {category} {be} {condition}?",
        "What {kind} {category} {be} {condition}?",
        "Which {kind} {category} {be} {condition}?",
        "What {be} the {category} {that} {condition}?",
        "What {be} the {category} {condition} called?",
        "What {be} the {kind} {category} {condition}?",
        "What is the name of the {category} {that} {condition}?",
        "What {category} do you think {be} {condition}?",
    ],
    "name alone": [
        "What {category} {be} it?",
        "Which {category} {be} it?",
        "What {kind} {category} {be} it?",
        "Which {kind} {category} {be} this?",
        "What {category} {be} shown {here}?",
        "What {be} the {category} {here} called?",
    ],
    "who": ["Who is {condition}?", "Who {here} is {condition}?", "Who do you think is {condition}?"],
    "target": [
        "What {be} {subject} {predicate}?",
        "What do you think {be} {subject} {predicate}?",
        "What {be} {subject} {predicate}?",
        "{subject} {be} {predicate} what?",
    ],
    "target of a category": [
        "What {kind} {category} {be} {subject} {predicate}?",
        "Which {kind} {category} {be} {subject} {predicate}?",
        "What is the {category} that {subject} {be} {predicate}?",
        "What {category} {be} {subject} {predicate}?",
    ],
    "where": ["Where {be} {subject}?"],
    "which": ["Which {kind} {category} {be} {condition}, the {first} or the {second}?"],
    "attribute": [
        "What {kind} {be} {subject}?",
        "What is the {kind} of {subject}?",
        "Which {kind} {do} {subject} have?",
        "What {kind} do you think {subject} {be}?",
        "{subject} {be} of what {kind}?",
    ],
    "material": ["What {be} {subject} made of?"],
    "size": ["How big {be} {subject}?", "How large {be} {subject}?"],
    "side": [
        "On which side {be} {subject}?",
        "On which side of the photo {be} {subject}?",
        "Which side {be} {subject} on?",
    ],
    "choose": ["{be} {subject} {first} or {second}?"],
    "choose attribute": [
        "{be} {subject} {first} or {second}?",
        "{do} {subject} look {first} or {second}?",
        "How {be} {subject}, {first} or {second}?",
    ],
    "choose side": ["{be} {subject} to the {first} or to the {second} of {other}?"],
    "verify": ["{be} {subject} {condition}?"],
    "verify attribute": [
        "{be} {subject} {condition}?",
        "{do} {subject} look {condition}?",
        "{do} {subject} appear to be {condition}?",
        "{do} {subject} seem to be {condition}?",
        "{be} {subject} {condition}?",
        "Do you think {subject} {be} {condition}?",
    ],
    "both": ["Are both {subject} and {other} {condition}?", "Are {subject} and {other} both {condition}?"],
    "exists": [
        "Is there {one} {rest}?",
        "Are there any {many} {rest}?",
        "Are there {many} {rest}?",
        "Do you see {one} {rest}?",
    ],
    "either": [
        "Are there any {many} or {others} {rest}?",
        "Are there either {many} or {others} {rest}?",
        "Do you see {one} or {another} {rest}?",
    ],
    "and": ["Are there both {many} and {others} {rest}?", "Is there both {one} and {another} {rest}?"],
    "alike": [
        "Are {subject} and {other} the same {kind}?",
        "{do} {subject} have the same {kind} as {other}?",
        "Do {subject} and {other} have the same {kind}?",
        "{be} {subject} the same {kind} as {other}?",
        "Is the {kind} of {subject} the same as {other}?",
    ],
    "alike material": [
        "Are {subject} and {other} made of the same material?",
        "{be} {subject} made of the same material as {other}?",
    ],
    "unlike": [
        "{do} {subject} have a different {kind} than {other}?",
        "Is the {kind} of {subject} different than {other}?",
        "{be} {subject} different in {kind} than {other}?",
        "{do} {subject} and {other} have different {kind}?",
    ],
    "common": [
        "What do {subject} and {other} have in common?",
        "What do both {subject} and {other} have in common?",
        "What is common to {subject} and {other}?",
    ],
    "one type": [
        "Are all the {category} of the same type?",
        "Are these {category} of the same species?",
        "Are the {category} the same type?",
        "Are these {category} all the same species?",
    ],
    "many types": [
        "Are the {category} of different types?",
        "Do the {category} have different species?",
        "Are these {category} of different species?",
    ],
    "is it": [
        "Is it {condition}?",
        "Is this {condition}?",
        "Is this a picture of {condition}?",
        "Could this be {condition}?",
    ],
    "setting": ["Is it {condition}?", "Is it an {condition} scene?", "Is this {condition}?"],
    "choose setting": [
        "Is it {first} or {second}?",
        "Is it an {first} or {second} scene?",
        "Is it an {first} or {second} picture?",
    ],
    "more": [
        "Which is {more}, {subject} or {other}?",
        "Who is {more}, {subject} or {other}?",
        "Which seems to be {more}, {subject} or {other}?",
    ],
    "one gender": [
        "Are all the people of the same gender?",
        "Are these people the same gender?",
        "Are both the people of the same gender?",
    ],
    "many genders": ["Are the people of different genders?", "Do these people have different genders?"],
    "part": [
        "In which part of the image {be} {subject}, the {first} or the {second}?",
        "Where in the photo {be} {subject}, in the {first} or in the {second}?",
        "On which side {be} {subject}, the {first} or the {second}?",
    ],
    "looks": ["that looks", "which looks"],
    "look": ["that look", "which look"],
    "choose name": [
        "Is this {first} or {second}?",
        "What is this, {first} or {second}?",
        "Is that {first} or {second}?",
    ],
    "choose target": ["What {be} {subject} {predicate}, {first} or {second}?"],
    "weather": ["How is the weather?", "How's the weather?", "What is the weather like?"],
    "verify weather": ["Is it {condition}?", "Is the weather {condition}?", "Is it {condition} today?"],
    "verify kind": ["{do} {subject} have {attribute} {kind}?", "{be} {subject} {attribute} in {kind}?"],
}
# Word vectors place names on each scale: words for its high end, and words for its low end.
SCALES = {
    "female": ("woman girl", "man boy"),
    "young": ("child boy girl", "adult man woman"),
    "healthy": ("vegetable fruit", "cake pizza"),
    "indoors": ("room kitchen floor", "sky tree street"),
}
COMPARED = {"young": ("person", "younger", "older"), "healthy": ("food", "healthier", "less healthy")}
GRAMMAR = """a an the is are do does and yes no isn't what's made of in front behind indoors outdoors
color material shape size person"""


def words_for(labels: list[str]) -> list[str]:
    """Every word that a made-up question about these labels can hold."""
    fixed = [re.sub(r"{\w+}", " ", wording) for group in WORDINGS.values() for wording in group]
    fixed += [words for table in (SCALES, COMPARED) for row in table.values() for words in row]
    phrases = [*labels, *english.ALSO]
    texts = [GRAMMAR, *fixed, *phrases, *map(english.plural, phrases)]
    return sorted({word for text in texts for word in english.tokens(text)})
