"""The aligned stream on graphs written by hand."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ALIGNED, CPU, build, tiny
from torch.testing import assert_close

from savqa.data.examples import Example
from savqa.data.scene import Regions, SceneGraph
from savqa.data.words import Lexicon
from savqa.hardware import moved
from savqa.models.aligned.features import align
from savqa.models.aligned.matcher import ANSWERED, KEY, LONGEST, MEMBER, PHRASE, Matcher
from savqa.models.packed import Packed
from savqa.questions.categories import Categories
from savqa.scene_graphs.noise import keep
from savqa.training.optimiser import orthogonal

LABELS = ["cup", "table", "coffee table", "sofa", "chair", "red", "on", "to the left of"]
WORDS = [*LABELS, "the", "is", "what", "furniture", "coffee", "tables", "couch", "left", "of", "yes", "no"]
LEXICON = Lexicon(WORDS, np.eye(len(WORDS), dtype=np.float32))
FURNITURE = {"furniture": {"table": 2, "sofa": 1, "chair": 1}}
CATEGORIES = Categories(FURNITURE, {"cup": 3}, LEXICON.only(["table", "sofa", "chair"]))
MATCHER = Matcher(LEXICON, CATEGORIES)
BOXES = [[0.1, 0.1, 0.2, 0.3], [0, 0.3, 0.4, 0.6], [0.6, 0.5, 0.9, 0.9], [0.6, 0.1, 0.8, 0.4]]
# A red cup on a table; a coffee table on the same cup, to tell the two ends apart; a red sofa.
SCENE = SceneGraph.annotated(WORDS, BOXES, [0, 1, 2, 3], [(0, 5), (3, 5)], [(0, 6, 1), (2, 6, 0), (1, 7, 3)])
NOT_OWN, LIST = np.zeros((0, 3), int), {"yes": 0, "no": 1, "cup": 2}


def matched(question, match, own=NOT_OWN):
    """The (label, word) pairs that have one kind of match."""
    words, labels = question.split(), np.arange(len(LABELS))
    found = MATCHER(labels, 0 * labels, LEXICON.ids(words)[None], own)
    return {(LABELS[label], words[word]) for label, word in np.argwhere(found[..., match])}


def test_words_match_labels_in_any_form():
    assert matched("the coffee table", PHRASE) == {("table", "table"), ("coffee table", "table")}
    assert matched("the coffee table", LONGEST) == {("coffee table", "table")}
    assert matched("tables", LONGEST) == {("table", "tables")}
    assert matched("couch left", KEY) == {("sofa", "couch"), ("to the left of", "left")}


def test_an_images_own_answers_do_not_count_as_members():
    assert matched("what furniture", MEMBER) == {(name, "furniture") for name in LABELS[1:5]}
    own = np.array([[0, WORDS.index("sofa"), 0], [0, WORDS.index("table"), 0]])
    assert matched("what furniture", ANSWERED, own) == {("table", "furniture"), ("chair", "furniture")}
    assert ("sofa", "furniture") not in matched("what furniture", MEMBER, own)


@pytest.mark.parametrize(
    ("question", "feature", "objects"),
    [
        ("what is on the cup", "edge: subject, target named", [2]),
        ("what is the cup on", "edge: target, subject named", [1]),
        ("what is left of the sofa", "box: subject, target named", [0, 1]),
    ],
)
def test_relations_keep_who_relates_to_whom(question, feature, objects):
    found = align(Packed([SCENE]), LEXICON.ids(question.split())[None], MATCHER, NOT_OWN).object_word
    assert np.flatnonzero(found.values[..., found.names.index(feature)].max(1) > 0.5).tolist() == objects


def test_every_feature_has_a_name_of_its_own():
    found = align(Packed([SCENE]), LEXICON.ids(["what", "cup"])[None], MATCHER, NOT_OWN)
    groups = found.object_word, found.object_pair, found.objects, found.words
    assert [len(set(group.names)) for group in groups] == [31, 30, 59, 44]
    objects = dict(zip(found.objects.names, found.objects.values.T.tolist(), strict=True))
    assert objects["best name: phrase"] == [1, 0, 0, 0] and objects["half in x"] == [-1, -1, 1, 1]
    assert objects["shared attribute with a named object"] == [0, 0, 0, 1]


def example(question, scene=SCENE):
    return Example(question, LEXICON.ids(question.split()), np.zeros(0), scene, Regions.none(0), LEXICON)


def answers(examples, device=CPU, **changes):
    """Each question's probabilities by answer, from a model with every weight drawn at random."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "categories").mkdir()
        CATEGORIES.save(Path(folder, "categories"))
        model = build(tiny(**ALIGNED).set({"model": changes}), list(LIST), LEXICON, 0, Path(folder)).eval()
    torch.nn.init.normal_(model.bias.fixed, std=0.1)
    batch = moved(model.batch(examples), device)
    rows = model.to(device)(batch)["aligned"].softmax(1).tolist()
    return [{answer: p for answer, p in zip([*LIST, *batch.extra], row, strict=True) if p > 1e-10} for row in rows]


EXAMPLES = [
    example("what furniture is left of the red couch"),
    example("what is on the table", SceneGraph.annotated(WORDS)),
    example("", keep(SCENE, np.array([0]))),
    example("is the cup on the coffee table", keep(SCENE, np.arange(4).repeat(9))),
]


@pytest.mark.parametrize("changes", [{}, {"pointer": False}, {"alignment": False}])
def test_a_batch_equals_its_members_run_alone(changes):
    assert_close(
        *([answers(EXAMPLES, **changes), [answers([one], **changes)[0] for one in EXAMPLES]]), rtol=1e-4, atol=1e-6
    )


def test_the_order_of_objects_does_not_matter():
    question = "what furniture is left of the red cup"
    shuffled, other = (example(question, keep(SCENE, np.array(order))) for order in ([3, 0, 2, 1], [3, 0, 2, 1, 1]))
    [ours], [same], [different] = (answers([one]) for one in (example(question), shuffled, other))
    assert ours == pytest.approx(same, rel=1e-4)
    assert ours != pytest.approx(different, rel=1e-4)


def test_the_pointer_adds_answers_that_are_not_on_the_list():
    assert set(answers([example("what")])[0]) == {*LIST, "what", "table", "coffee table", "sofa", "red"}
    assert set(answers([example("what")], pointer=False)[0]) == set(LIST)


def test_muon_evens_out_singular_values_and_keeps_directions():
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(2, 9, 4), full_matrices=False)
    values = u.mT @ orthogonal(u * torch.tensor([50, 9, 3, 1]) @ v) @ v.mT
    assert_close(values, torch.eye(4).expand(2, 4, 4), rtol=0.35, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_agrees_with_the_cpu():
    assert_close(answers(EXAMPLES, torch.device("cuda")), answers(EXAMPLES), rtol=0.01, atol=1e-4)
