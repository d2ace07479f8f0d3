"""Each experiment changes what its paper says that it changes."""

import numpy as np
import pytest
import torch
from helpers import task

import savqa
from savqa.data.scene import match
from savqa.reports.comparison import Difference
from savqa.reports.evaluation import Answerer
from savqa.reproduction import experiments
from savqa.reproduction.claims import Claim
from savqa.reproduction.study import Study


@pytest.fixture(scope="module")
def built(store, tmp_path_factory):
    def build(name):
        config = Study(store, ".", "tiny").job(experiments.EXPERIMENTS[name]).config
        return task(store, tmp_path_factory.mktemp(name) / "run", **config.flat())

    return build


def changed(name, base="exp8"):
    ours, theirs = (savqa.load_config("paper").set(experiments.EXPERIMENTS[n].changes).flat() for n in (name, base))
    return {key for key in ours if ours[key] != theirs[key]}


def test_each_ablation_is_one_change():
    assert [len(changed(f"exp{n}")) for n in range(1, 8)] == [1] * 7
    assert {key for n in range(9, 13) for key in changed(f"exp{n}", "exp13")} == {"wrong_names"}


@pytest.mark.parametrize(
    ("name", "transformers", "graph", "features", "terms"),
    [
        ("exp1", 2, True, False, ["semantic_1", "semantic_2", "fused"]),
        ("exp2", 2, False, True, ["visual_1", "visual_2", "fused"]),
        ("exp3", 1, True, True, ["joint"]),
        ("exp5", 2, True, True, ["fused"]),
        ("exp8", 2, True, True, ["visual", "semantic", "fused"]),
    ],
)
def test_streams_and_losses(built, name, transformers, graph, features, terms):
    work = built(name)
    model = work.model().eval()
    batch = work.load(model, work.training[:4], 0)
    inputs = batch[0].semantic.weights.requires_grad_(), batch[0].features.requires_grad_()
    losses = work.losses(model, batch)
    gradients = torch.autograd.grad(sum(loss.sum for loss in losses.values()), inputs, materialize_grads=True)
    assert [bool(gradient.any()) for gradient in gradients] == [graph, features]
    assert (len(model.transformers), list(losses)) == (transformers, terms)
    assert not torch.equal(model.transformers[0].query, model.transformers[-1].query) or transformers == 1


def test_one_transformer_has_each_graph_on_the_diagonal_and_ones_elsewhere(built):
    work = built("exp3")
    model = work.model()
    example, [[mask]] = (
        model.graphs(work.examples[0]),
        model.batch([work.examples[0]]).sequences["joint"].stages[2].graphs,
    )
    nodes, words = len(example.semantic.tokens), len(example.question.tokens)
    expected = np.ones((nodes + len(example.features) + words,) * 2, bool)
    expected[:nodes, :nodes], expected[-words:, -words:] = example.semantic.adjacency, example.question.adjacency
    assert (mask.numpy() == expected).all() and not expected.all()


@pytest.mark.parametrize(("name", "free"), [("exp4", True), ("exp8", False)])
def test_guidance(built, name, free):
    work = built(name)
    sequences = work.model().batch([work.examples[0]]).sequences
    assert {bool(stage.graphs[0].all()) for stream in sequences.values() for stage in stream.stages} == {free}


def test_supernodes(built):
    top1, even, sns = (built(name).examples.graphs["train0"] for name in ("exp6", "exp7", "exp8"))
    assert (top1.names == sns.names[:, :1]).all() and (even.names == sns.names).all()
    assert even.confidences == pytest.approx(0.2) and sns.confidences != pytest.approx(0.2)


def right_names(inputs, true):
    for image in true:
        scene = inputs.graphs[image]
        found = match(scene.boxes, true[image].boxes)
        heaviest = np.take_along_axis(scene.names, scene.confidences.argmax(1)[:, None], 1)
        yield from (heaviest[found >= 0] == true[image].names[found[found >= 0]])[:, 0]


@pytest.mark.parametrize(("name", "right"), [("exp9", 0.6), ("exp11", 0.8), ("exp13", 1), ("exp14", 1)])
def test_table_3_has_its_share_of_right_names(built, store, name, right):
    inputs, true = built(name).examples, store.split("train").graphs
    assert np.mean([*right_names(inputs, true)]) == pytest.approx(right, abs=0.07 * (right < 1))
    edges = (true["train0"] if name == "exp14" else built("exp8").examples.graphs["train0"]).edges
    assert np.array_equal(inputs.graphs["train0"].edges, edges)


def test_without_regions_table_3_spoils_the_true_graphs_and_table_2_cannot_run(files, tmp_path):
    (files / "obj36.tsv").unlink()
    store = savqa.prepare("gqa", files, tmp_path / "store")
    study = Study(store, tmp_path, "tiny")
    config = study.job(experiments.EXPERIMENTS["exp9"]).config
    inputs = task(store, tmp_path / "run", **config.flat()).examples
    assert np.mean([*right_names(inputs, store.split("train").graphs)]) == pytest.approx(0.6, abs=0.07)
    assert config.graphs_label == "true, 40% wrong names"
    assert (len(study.jobs(experiments.TABLE_3, 1)), study.jobs(experiments.TABLE_2, 1)) == (5, [])


def test_the_diagnostic_leaks_true_boxes_and_names_and_says_so(store, tmp_path):
    changes = {"generator.candidates": 1, "generator.train.learning_rate": 0, "train.epochs": 1}
    run = savqa.train(store, tmp_path / "run", preset="tiny", set=changes, device="cpu", track=False)
    honest, leaky = (Answerer(run, store, "val", graphs, "cpu") for graphs in ("predicted", "leaked"))
    true = store.split("val").graphs
    assert all(right_names(leaky.examples, true)) and not all(right_names(honest.examples, true))
    assert {*map(tuple, leaky.examples.graphs["val0"].boxes)} & {*map(tuple, true["val0"].boxes)}
    assert leaky.scores()["graphs"] == "leaked"
    with pytest.raises(savqa.InputError, match="without a scene graph"):
        savqa.evaluate(run, store, "testdev", graphs="leaked")


def test_table_e1(store):
    study = Study(store, ".", "paper")
    cells = [study.job(cell).config.selfgraph for cell in [*experiments.WORD_VECTORS, *experiments.BERT]]
    assert [(cell.encoder, cell.similarity, cell.link) for cell in cells] == [
        *(("transformer", kind, False) for kind in ("none", "local", "global", "selfsim")),
        *(("bert", kind, False) for kind in ("none", "global", "selfsim")),
        *(("bert", kind, True) for kind in ("global", "selfsim")),
    ]


@pytest.mark.parametrize(
    ("name", "terms"),
    [("baseline", []), ("local", ["local"]), ("global", ["global"]), ("selfsim", ["local", "selfsim"])],
)
def test_each_variant_has_its_losses_and_views(built, name, terms):
    work = built(f"selfgraph-{name}")
    model = work.model()
    batch, credit = work.load(model, work.training[:4], 0)
    assert model.losses(batch, credit).keys() == {"answer", *terms, *model.gauges}
    assert batch.views == (2 if terms else 1)


def test_few_labels_are_a_subset_judged_on_the_same_images(built):
    fifth, half, whole = (built(f"selfgraph-global{share}") for share in ("-20", "-50", ""))
    assert {*fifth.training} < {*half.training} < {*whole.training}
    assert len(half.training) / len(whole.training) == pytest.approx(0.5, abs=0.15)
    assert np.array_equal(fifth.held_out, whole.held_out)


@pytest.mark.parametrize("name", ["selfgraph-baseline", "selfgraph-local-50"])
def test_only_a_users_own_idle_key_is_warned_of(store, tmp_path, caplog, name):
    config = Study(store, ".", "tiny").job(experiments.EXPERIMENTS[name]).config
    savqa.train(store, tmp_path / "run", config=config.set({"made_up.noise": 0.123}), epochs=1, track=False)
    assert "This training does not use made_up.noise." in caplog.messages


def test_few_labels_are_fewer_made_up_questions_too_in_as_many_steps(store):
    study = Study(store, ".", "paper-small")
    half, whole = (study.job(experiments.EXPERIMENTS[f"selfgraph-global{x}"]).config for x in ("-50", ""))
    seen = whole.train.epochs * whole.made_up_per_epoch
    assert (half.train.epochs * half.made_up_per_epoch, half.made_up.questions, half.unused) == (seen, seen / 2, 0.5)


@pytest.mark.parametrize(
    ("claim", "points", "margin", "verdict"),
    [
        (Claim("", "exp8", "exp4"), 2, 1, "holds"),
        (Claim("", "exp8", "exp4"), 2, 3, "fails"),  # The paper has 9.11.
        (Claim("", "exp8", "exp4"), 2, 8, "cannot tell"),
        (Claim("", "exp8", "exp7"), 0.2, 1, "cannot tell"),  # It has 0.98.
        (Claim("", "exp8", "exp7"), -2, 1, "fails"),
        (Claim("", "selfgraph-local", "selfgraph-baseline"), 0.2, 1, "fails"),
        (Claim("", "selfgraph-local", "selfgraph-baseline", matches=True), -0.5, 1, "holds"),
        (Claim("", "selfgraph-local", "selfgraph-baseline", matches=True), -2.5, 1, "cannot tell"),
        (Claim("", "selfgraph-local", "selfgraph-baseline", matches=True), -3.5, 1, "fails"),
    ],
)
def test_verdicts(claim, points, margin, verdict):
    assert claim.verdict(Difference(points, margin, False)) == verdict
