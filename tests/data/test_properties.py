"""What must hold of any input, tried on inputs drawn from fixed seeds."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from helpers import ALIGNED, SIAMESE, task
from torch.testing import assert_close

import savqa
from savqa.data import text
from savqa.data.datasets import gqa
from savqa.data.datasets.questions import read_checked
from savqa.data.words import Vocabulary
from savqa.models.answering import late_fusion
from savqa.models.sa_vqa.graphs import question_graph, semantic_graph, stage_masks
from savqa.training.step import Team

GQA = gqa.GQA()
LABELS = ["red", "blue", "circle", "square", "on", "to the left of"]
JUNK = [None, True, -1, 1e308, 0.5, "", " ", "é", [], [[]], {}, {"": None}]
seeded = pytest.mark.parametrize("rng", range(20), indirect=True)


@pytest.fixture
def rng(request):
    return Random(request.param)


def draw_graph(rng):
    count = rng.choice([0, 1, 2, 5, 30])

    def item():
        relations = [{"name": rng.choice(LABELS), "object": rng.randrange(count + 1)} for _ in range(rng.randrange(5))]
        described = {"name": rng.choice(LABELS), "attributes": rng.choices(LABELS, k=rng.randrange(3))}
        return (
            described
            | {"relations": relations}
            | {side: rng.randrange(-20 if side in "xy" else 0, 130) for side in "xywh"}
        )

    return {"width": 100, "height": 80, "objects": {str(n): item() for n in range(count)}}


def draw_questions(rng):
    def entry():
        text = "".join(rng.choices('ab ?é日"\\\n🙂', k=rng.randrange(30))) + "?"
        types = {"structural": rng.choice(["query", "verify"])}
        return {"imageId": rng.randrange(4), "question": text, "answer": rng.choice(LABELS), "types": types}

    return {f"0{n}": entry() for n in range(rng.randrange(1, 40))}


def save(path, content, rng):
    """As one program or another would."""
    text = json.dumps(content, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2, "\t"]))
    path.write_text(text, rng.choice(["utf-8", "utf-8-sig"]), newline=rng.choice(["\n", "\r\n"]))
    return path


def read_graphs(path):
    dataset = gqa.GQA()
    dataset.graph_files = lambda folder, split: [path]
    return dataset.graphs(path.parent, "val", Vocabulary())


def spoilt(value, rng):
    """With one value somewhere inside it replaced."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(JUNK)
    value, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoilt(value[key], rng)
    return value


@seeded
def test_questions_are_read_as_written(rng, tmp_path):
    entries = draw_questions(rng)
    path = save(tmp_path / "q", entries, rng)
    read = [(q.id, q.image, q.text, q.answers[0][0]) for q in read_checked(GQA.read_questions, [path])]
    assert read == [(key, str(q["imageId"]), q["question"], q["answer"]) for key, q in entries.items()]


@seeded
def test_a_spoilt_file_is_read_or_named(rng, tmp_path):
    asked, graph = draw_questions(rng), {"1": draw_graph(rng)}
    predictions = [{"questionId": key, "prediction": "red"} for key in asked]
    good = save(tmp_path / "good", predictions, rng)
    for content, read in (
        (asked, lambda path: savqa.score("gqa", path, good)),
        (graph, lambda path: [semantic_graph(scene, 8) for _, scene in read_graphs(path)]),
        (predictions, GQA.read_predictions),
        ({"model": {"width": 64, "streams": ["visual"]}, "seed": 1}, lambda path: savqa.load_config(file=path)),
    ):
        for _ in range(10):
            try:
                read(save(tmp_path / "bad", spoilt(content, rng), rng))
            except savqa.InputError as error:
                assert str(tmp_path) in str(error)
        whole = save(tmp_path / "cut", content, rng).read_bytes()
        (tmp_path / "cut").write_bytes(whole[: rng.randrange(len(whole))])
        with pytest.raises(savqa.InputError, match="cut"):
            read(tmp_path / "cut")


@seeded
def test_a_semantic_graph_has_exactly_its_files_links(rng):
    entry, words = draw_graph(rng), Vocabulary()
    scene = gqa.scene_graph(entry, words)
    graph, keys = semantic_graph(scene, 8), sorted(entry["objects"])
    assert (scene.boxes >= 0).all() and (scene.boxes[:, :2] <= scene.boxes[:, 2:]).all() and (scene.boxes <= 1).all()
    assert (graph.adjacency == graph.adjacency.T).all() and graph.adjacency.diagonal().all()
    edges = [(a, r["name"], str(r["object"])) for a in keys for r in entry["objects"][a]["relations"]]
    labels = np.array(graph.labels(words.words, 8))
    for n, key in enumerate(keys):
        relations = {name for a, name, b in edges if key in (a, b) and b in keys}
        expected = [entry["objects"][key]["name"], *set(entry["objects"][key]["attributes"]), *relations]
        linked = labels[graph.adjacency[n]].tolist()
        assert sorted(label for label in linked if "(" not in label) == sorted(expected)
        assert len(linked) == len(expected) + 2  # its corners


@seeded
def test_any_text_is_one_tree_and_every_token_can_attend(rng):
    texts = [q["question"] for q in draw_questions(rng).values()] * 2
    parses = list(text.parse(texts))
    assert parses[: len(texts) // 2] == parses[len(texts) // 2 :]
    image = semantic_graph(gqa.scene_graph(draw_graph(rng), Vocabulary()), 8).adjacency
    for given, (tokens, heads) in zip(texts, parses, strict=True):
        assert "".join(tokens) == "".join(given.split())
        question = question_graph(np.arange(len(tokens)), np.array(heads)).adjacency
        assert question.sum() == len(question) + 2 * (len(tokens) - 1)
        assert all(mask.any(1).all() and (mask == mask.T).all() for mask in stage_masks(image, question))


def test_several_processes_parse_as_one_does(monkeypatch):
    texts = [f"Is the {a} thing near {n} {b}s?" for a in LABELS for b in LABELS for n in range(3)] * 2
    alone = list(text.parse(texts))
    monkeypatch.setattr(text, "BATCH", 4)
    assert list(text.parse(texts)) == alone


@pytest.mark.parametrize("changes", [{}, ALIGNED, SIAMESE], ids=["savqa", "recipe", "gat"])
def test_a_question_gets_the_same_answer_in_any_batch(store, tmp_path, changes):
    torch.manual_seed(2)  # With these weights, a box that is compared with itself shows any rounding.
    work, rng, words = task(store, tmp_path / "run", graphs="true", **changes), Random(0), Vocabulary()
    for word in store.lexicon.words:
        words[word]
    examples = [replace(work.examples[row], scene=gqa.scene_graph(draw_graph(rng), words)) for row in range(80)]
    model = work.model().eval()

    @torch.no_grad()
    def answers(batch):
        return late_fusion(model.logits(model.batch(batch)))[:, : len(work.setup.answers)]

    for batch in (rng.choices(examples, k=rng.randrange(1, 12)) for _ in range(20)):
        assert_close(answers(batch), torch.cat([answers([one]) for one in batch]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("changes", "most"),
    [({}, 1.2), (ALIGNED | {"model.grounding": False}, 1.2), (ALIGNED, 1.6), (SIAMESE, 1.2)],
    ids=["savqa", "ungrounded", "recipe", "gat"],
)
def test_one_large_graph_costs_its_batch_little_more_than_it_costs_alone(store, tmp_path, changes, most):
    """Grounding pads its table of words by objects to the largest graph. Nothing pads pairs of objects."""
    work, rng, words = task(store, tmp_path / "run", graphs="true", **changes), Random(0), Vocabulary()
    for word in store.lexicon.words:
        words[word]
    edges = ([{"name": "to the left of", "object": m} for m in rng.sample(range(100), 15)] for _ in range(100))
    objects = {str(n): {"name": "circle", "relations": own} | dict.fromkeys("xywh", n) for n, own in enumerate(edges)}
    large = gqa.scene_graph({"width": 200, "height": 200, "objects": objects}, words)
    assert len(large.edges) == 1500
    model, one, others = (
        work.model().eval(),
        replace(work.examples[0], scene=large),
        [work.examples[n] for n in range(31)],
    )

    def allocated(examples):
        with torch.profiler.profile(profile_memory=True) as profile:
            model(model.batch(examples))
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    assert allocated([one, *others]) < most * (allocated([one]) + allocated(others))


@seeded
def test_workers_share_out_a_batch_whole_and_evenly(rng):
    examples, team, shares = np.array(rng.sample(range(1000), rng.randrange(1, 70))), Team(), []
    team.size = rng.randrange(1, 9)
    for rank in range(team.size):
        team.rank = rank
        shares.append(team.share(examples, lambda sizes: sizes))
    assert sorted(np.concatenate(shares)) == sorted(examples)
    assert np.ptp([len(share) for share in shares]) <= 1
    assert np.ptp([share.sum() for share in shares]) <= examples.max()


@seeded
def test_gqa_scores_count_exact_matches_in_any_order(rng, tmp_path):
    asked = draw_questions(rng)
    given = [{"questionId": key, "prediction": rng.choice([*LABELS, q["answer"]])} for key, q in asked.items()]
    right = [asked[p["questionId"]]["answer"] == p["prediction"] for p in given]
    scores = savqa.score("gqa", save(tmp_path / "q", asked, rng), save(tmp_path / "p", given, rng))
    assert scores["accuracy"] == pytest.approx(100 * np.mean(right), abs=0.006)
    parts = [(scores[kind] or 0) * scores["counts"][kind] for kind in ("open", "binary")]
    assert sum(parts) / len(asked) == pytest.approx(scores["accuracy"], abs=0.011)
    shuffled = dict(rng.sample(list(asked.items()), len(asked)))
    assert savqa.score("gqa", save(tmp_path / "q", shuffled, rng), save(tmp_path / "p", given[::-1], rng)) == scores


@seeded
def test_vqa2_scores_leave_each_person_out_in_turn(rng, tmp_path):
    people = [rng.choices(LABELS[: rng.randrange(1, 5)], k=10) for _ in range(15)]
    given = rng.choices(LABELS[:4], k=len(people))
    annotations = [
        {"question_id": n, "image_id": n, "answers": [{"answer": a} for a in ten]} for n, ten in enumerate(people)
    ]
    predictions = save(tmp_path / "p", [{"question_id": n, "answer": a} for n, a in enumerate(given)], rng)
    credits = [
        min((ten[:n] + ten[n + 1 :]).count(a) / 3, 1) for ten, a in zip(people, given, strict=True) for n in range(10)
    ]
    scores = savqa.score("vqa2", save(tmp_path / "a", {"annotations": annotations}, rng), predictions)
    assert scores["accuracy"] == pytest.approx(100 * np.mean(credits), abs=0.006)
