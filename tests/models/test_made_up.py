import re

import numpy as np
import pytest

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon
from savqa.questions import wordings
from savqa.questions.categories import Categories, asked_for
from savqa.questions.maker import QuestionMaker
from savqa.questions.references import Knowledge
from savqa.scene_graphs import noise

WORDS = ["cup", "table", "dog", "cat", "red", "wood", "on", "blue", "to the left of", "metal", "apple", "bus"]
BOXES = [[0, 0, 0.2, 0.2], [0, 0.1, 0.4, 0.6], [0.7, 0.7, 0.8, 1], [0.8, 0, 1, 0.3], [0.6, 0.8, 0.7, 0.9]]
# A red cup on a wooden table, left of a red dog; a blue dog; a cat.
SCENE = SceneGraph.annotated(WORDS, BOXES, [0, 1, 2, 2, 3], [(0, 4), (1, 5), (2, 4), (3, 7)], [(0, 6, 1), (1, 8, 2)])
NEAR = {"red": ["blue"], "blue": ["red"], "wood": ["metal"], "cup": ["apple"], "dog": ["bus"]}
KNOWLEDGE = Knowledge(
    names=["apple", "bus"],
    categories={"dog": ["animal"], "cat": ["animal"], "table": ["furniture"]},
    kinds={"red": "color", "blue": "color", "wood": "material", "metal": "material"},
    near=NEAR,
)


@pytest.fixture(scope="module")
def made():
    return QuestionMaker(KNOWLEDGE)(SCENE, 20_000)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("What is on the table?", "cup"),
        ("What animal is blue?", "dog"),
        ("What is the table made of?", "wood"),
        ("What color is the dog on the right of the picture?", None),  # both dogs are there
        ("What color is the dog?", None),
        ("What is red?", None),
        ("What color is the red dog?", None),  # gives its answer away
        ("What color is the dog the table is to the left of?", "red"),
        ("Is the cup blue?", "no"),
        ("Is the table on the cup?", "no"),
        ("Is the cup on the table?", "yes"),
        ("Is the cup blue or red?", "red"),
        ("On which side is the cat?", "right"),
        ("Are there any cats?", "yes"),
        ("Are there both cups and apples?", "no"),
        ("Are there either cups or apples?", "yes"),
        ("Are the animals of different types?", "yes"),
    ],
)
def test_a_question_is_true_of_its_graph_or_is_not_asked(made, text, answer):
    assert {q.text: q.answer for q in made}.get(text) == answer


def test_questions_come_in_every_type_and_with_both_answers(made):
    assert {q.structural for q in made} == {"query", "verify", "choose", "logical", "compare"}
    assert 0.35 < np.mean([q.answer == "yes" for q in made if q.answer in ("yes", "no")]) < 0.65
    assert any(
        re.search("cup on the table.* to the left of|on the table (that is )?to the left of", q.text) for q in made
    )


def test_prepare_knows_every_word_that_the_maker_can_say(made):
    known = set(wordings.words_for([*WORDS, "animal", "furniture"]))
    assert {word for q in made for word in english.tokens(q.text)} <= known


def test_an_empty_graph_has_no_questions():
    assert QuestionMaker(KNOWLEDGE)(SceneGraph.annotated([]), 5) == []


@pytest.mark.parametrize(
    ("question", "category"),
    [
        ("Which kind of furniture isn't wooden?", "furniture"),
        ("What is the name of the item of clothing that is red?", "clothing"),
        ("What type of baked good is on the plate?", "baked good"),
        ("What is the fence made of?", "material"),
        ("Who is skiing?", "person"),
        ("What is on the table?", None),
        ("Which side is the cup on?", None),
    ],
)
def test_the_category_that_a_question_asks_for(question, category):
    assert asked_for(question) == category


def test_categories_count_images_and_reach_unseen_words():
    vectors = np.array([[1, 0.1, 0], [1, 0, 0.1], [1, 0.1, 0.1], [1, 0, 0], [0, 1, 0], [0, 1, 0.1], [0.1, 1, 0]], "f4")
    lexicon = Lexicon(["dog", "cat", "cow", "goat", "bus", "car", "van"], vectors)
    animals = [("1", "animal", "dog"), ("1", "animal", "dog"), ("2", "animals", "dog"), ("2", "animal", "cat")]
    vehicles = [("3", "vehicle", name) for name in ("bus", "car", "van")]
    mined = Categories.mine([*animals, ("4", "animal", "cow"), *vehicles, ("5", "pet", "dog")], ["dog"] * 3, lexicon)
    assert mined.members == {"animal": {"cat": 1, "cow": 1, "dog": 2}, "vehicle": {"bus": 1, "car": 1, "van": 1}}
    answered, _, likeness = mined.membership(lexicon)
    assert answered[3].tolist() == [0, 0]
    assert likeness[3, 0] > 0.8 > 0.1 > likeness[3, 1]
    assert mined.plus(mined).members["animal"]["dog"] == 4


def test_a_doubled_object_keeps_its_attributes_and_edges():
    kept = noise.keep(SCENE, np.array([1, 0, 0]))
    assert sorted(kept.edges.tolist()) == [[1, 6, 0], [2, 6, 0]]
    assert [kept.attributes_of(n) for n in range(3)] == [["wood"], ["red"], ["red"]]


def test_thinning_spares_left_and_right():
    assert noise.thin(SCENE, 0.999, np.random.default_rng(0)).edges.tolist() == [[1, 8, 2]]


def test_a_corrupted_graph_is_doubtful_and_mostly_right():
    corrupt, rng = noise.Corrupter(NEAR, Lexicon(WORDS, np.eye(len(WORDS))), 2), np.random.default_rng(0)
    cups = [corrupt(noise.keep(SCENE, np.array([0])), rng) for _ in range(200)]
    assert {len(cup.boxes) for cup in cups} == {0, 1, 2}
    assert all((cup.confidences.sum(1) <= 1.001).all() and (np.diff(cup.confidences) <= 0).all() for cup in cups)
    assert 0.6 < np.mean([cup.name(0) == "cup" for cup in cups if len(cup.boxes)]) < 1
