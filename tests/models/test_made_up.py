import re
import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from savqa.data import english, text
from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon
from savqa.files import read_json
from savqa.questions.categories import Categories, asked_for
from savqa.questions.knowledge import Knowledge
from savqa.questions.maker import SKILLS, QuestionMaker, words_for
from savqa.questions.spelling import Speller
from savqa.questions.wording.grammar import GROUPS, TREES, expand
from savqa.scene_graphs import noise

WORDS = ["cup", "table", "dog", "cat", "red", "wood", "on", "blue", "to the left of", "metal", "apple", "bus"]
BOXES = [[0, 0, 0.2, 0.2], [0, 0.1, 0.4, 0.6], [0.7, 0.7, 0.8, 1], [0.8, 0, 1, 0.3], [0.6, 0.8, 0.7, 0.9]]
# A red cup on a wooden table, left of a red dog; a blue dog; a cat.
SCENE = SceneGraph.annotated(WORDS, BOXES, [0, 1, 2, 2, 3], [(0, 4), (1, 5), (2, 4), (3, 7)], [(0, 6, 1), (1, 8, 2)])
NEAR = {"red": ["blue"], "blue": ["red"], "wood": ["metal"], "cup": ["apple"], "dog": ["bus"]}
KNOWLEDGE = Knowledge(
    names=["apple", "bus"],
    categories={"dog": ["animal"], "cat": ["animal"], "table": ["furniture"]},
    kinds={"red": ["color"], "blue": ["color"], "wood": ["material"], "metal": ["material"]},
    near=NEAR,
)


@pytest.fixture(scope="module")
def made():
    return QuestionMaker(KNOWLEDGE)(SCENE, 3000)


@pytest.fixture(scope="module")
def plain():
    """Each text's answers. With few wordings and one relation at most, every short question comes up."""
    maker, found = QuestionMaker(KNOWLEDGE, depth=1, style="plain"), defaultdict(set)
    for question in (question for _ in range(40) for question in maker(SCENE, 1000)):
        found[question.text].add(question.answer)
    return found


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What is on the table?", "cup"),
        ("What animal is blue?", "dog"),
        ("What is the table made of?", "wood"),
        ("What color is the dog on the right of the picture?", None),  # both dogs are there
        ("What color is the dog?", None),
        ("What is red?", None),
        ("What color is the red dog?", None),  # gives its answer away
        ("What color is the apple?", "none"),
        ("Is the cup blue?", "no"),
        ("Is the cup not blue?", "yes"),
        ("Is the table on the cup?", "no"),
        ("Is the cup on the table?", "yes"),
        ("Is the cup blue or red?", "red"),
        ("Is the cup on the table or the cat?", "table"),
        ("On which side is the cat?", "right"),
        ("Where is the cup?", "table"),
        ("Are there any cats?", "yes"),
        ("Is there no cat?", "no"),
        ("Is there no bus?", "yes"),
        ("Are there both cups and apples?", "no"),
        ("Are there either cups or apples?", "yes"),
        ("Is there neither a dog nor a bus?", "no"),
        ("Is there neither a bus nor an apple?", "yes"),
        ("Is there a dog but no bus?", "yes"),
        ("Are all the dogs red?", "no"),
        ("Are any of the dogs red?", "yes"),
        ("Are all the animals dogs?", "no"),
        ("How many dogs are there?", "2"),
        ("How many animals are there?", "3"),
        ("Are there more dogs than cats?", "yes"),
        ("Are there more cats than dogs?", "no"),
        ("What animal is the smallest?", "cat"),
        ("Are the animals of different types?", "yes"),
    ],
)
def test_a_question_is_true_of_its_graph_or_is_not_asked(plain, question, answer):
    assert plain.get(question) == (answer and {answer})


def test_hardly_any_text_has_two_answers(plain):
    """English allows a few, such as "Is the cup on the table made of wood?"."""
    assert sum(len(answers) > 1 for answers in plain.values()) < len(plain) / 2000


def test_questions_come_in_every_type_and_with_both_answers(made):
    assert {q.structural for q in made} == {"query", "verify", "choose", "logical", "compare"}
    assert len({q.skill for q in made}) > 0.8 * len(SKILLS)  # The others need people, food or weather.
    assert 0.35 < np.mean([q.answer == "yes" for q in made if q.answer in ("yes", "no")]) < 0.65
    assert any(re.search(" on the table.* (to the )?left of", q.text) for q in made)


def test_prepare_knows_every_word_that_the_maker_can_say(made):
    unseen = QuestionMaker(KNOWLEDGE, style="unseen")(SCENE, 1000)
    assert {word for q in (*made, *unseen) for word in q.sentence.tokens} <= {*words_for([*WORDS, "animal"])}


def test_training_never_sees_a_held_out_wording(made):
    unseen = QuestionMaker(KNOWLEDGE, style="unseen")(SCENE, 1000)
    assert any("snapshot" in q.text for q in unseen) and not any("snapshot" in q.text for q in made)
    assert not {q.text for q in made} & {q.text for q in unseen}
    for source in (source for group in GROUPS.values() for source in group.values()):
        held, kept = ({w.text for _, w in expand(source) if w.unseen == x} for x in (True, False))
        assert not held & kept


def test_every_question_has_a_tree_that_is_mostly_spacys(made):
    agreed = []
    for question, (tokens, heads) in zip(made[:400], text.parse([q.text for q in made[:400]]), strict=True):
        ours = np.array(question.sentence.heads)
        assert len({*np.linalg.matrix_power(np.eye(len(ours))[ours], 32).argmax(1)}) == 1  # all reach one root
        if tokens == question.sentence.tokens:
            agreed += (ours == heads).tolist()
    assert len(agreed) > 3000 and np.mean(agreed) > 0.7


def test_the_stored_trees_are_those_of_todays_wordings():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "parse_wordings.py"))
    assert script["trees"]() == read_json(TREES)


def test_an_empty_graph_has_no_questions():
    assert QuestionMaker(KNOWLEDGE)(SceneGraph.annotated([]), 5) == []


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("how mny dgos are ther", "how many dogs are there"),
        ("waht colr is teh tabel", "what color is the table"),
        ("is nt the kinfe in the refridgerator", "is n't the knife in the refrigerator"),
        ("is the trunk non - red", "is the trunk non - red"),
        ("is the ram on a cot", "is the ram on a cot"),  # Real words stay, however near a label they are.
        ("is the cable stable", "is the cable stable"),
        ("is art on the stage or the net", "is art on the stage or the net"),
        ("who owns the clipped tiers", "who owns the clipped tiers"),
        ("is the flange xqzzy", "is the flange xqzzy"),
    ],
)
def test_slips_are_mended_and_words_are_not(written, read):
    assert " ".join(map(Speller([*WORDS, "arm", "truck", "knife", "refrigerator"]), english.tokens(written))) == read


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
    answers = [*animals, ("4", "animal", "cow"), *vehicles, ("5", "pet", "dog")]
    mined = Categories.mine(answers, ["dog"] * 3, lexicon, taxonomy=False)
    assert mined.members == {"animal": {"cat": 1, "cow": 1, "dog": 2}, "vehicle": {"bus": 1, "car": 1, "van": 1}}
    answered, _, likeness = mined.membership(lexicon)
    assert answered[3].tolist() == [0, 0]
    assert likeness[3, 0] > 0.8 > 0.1 > likeness[3, 1]
    assert mined.plus(mined).members["animal"]["dog"] == 4


def test_the_taxonomy_knows_categories_that_no_question_asks_for():
    lexicon = Lexicon(["dog", "hot dog", "black dog", "bus"], np.eye(4, dtype="f4"))
    mined = Categories.mine([], ["dog", "bus"], lexicon, taxonomy=True)
    animal = list(mined.members).index("animal")
    assert (mined.membership(lexicon)[1][:, animal] > 0).tolist() == [True, False, True, False]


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
