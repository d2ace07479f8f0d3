import dataclasses
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import EXACT, SIAMESE, task, train
from safetensors.torch import load_file
from torch.testing import assert_close

import savqa
from savqa.data.scene import SceneGraph
from savqa.models.selfgraph import losses
from savqa.models.selfgraph.batch import Bag, correspond
from savqa.models.selfgraph.encoders import unpadded_states
from savqa.models.selfgraph.gat import GAT, Arrows, softmax_within
from savqa.reports import pictures
from savqa.reports.evaluation import Answerer
from savqa.scene_graphs.noise import keep
from savqa.task import Network
from savqa.training.loop import learning_rate
from savqa.training.optimiser import make_optimiser

EAST, NORTH, WEST, BETWEEN = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [3.0, 4.0]
LINK = SIAMESE | {"selfgraph.link": True}


@pytest.mark.parametrize("root", [False, True])
def test_the_gat_is_its_equation_node_by_node(root):
    torch.manual_seed(0)
    gat, x, (along, against, itself) = GAT(6, 2, root), torch.randn(4, 6), torch.randn(3, 3, 6)
    edges, each = torch.tensor([[0, 1, 0], [1, 2, 2]]), torch.arange(3)
    batch = SimpleNamespace(graph=torch.zeros(4, dtype=torch.long), edges=edges)
    arrows = Arrows.of(batch, Bag(each, each, torch.ones(3)), along, against, itself[0])
    listed = [*zip(*edges, along, strict=True), *zip(*edges.flip(0), against, strict=True)]

    def heard(u):
        sources, kinds = zip(*[(int(v), e) for v, end, e in listed if end == u], (u, itself[0]), strict=True)
        h, e = gat.lin(x).view(4, 2, 3), gat.lin_edge(torch.stack(kinds)).view(-1, 2, 3)
        scores = (h[[*sources]] * gat.att_src + h[u] * gat.att_dst + e * gat.att_edge).sum(-1)
        weights = torch.nn.functional.leaky_relu(scores, 0.2).softmax(0)
        return (weights[..., None] * h[[*sources]]).sum(0).flatten() + (gat.res(x[u]) if root else 0)

    assert_close(gat(x, arrows, arrows.kinds)[0], torch.stack([*map(heard, range(4))]))


def test_a_softmax_within_groups_survives_large_logits_and_empty_groups():
    found = softmax_within(torch.tensor([[1e4], [-1e4], [1e4]]), torch.tensor([0, 2, 0]), 4)
    assert found.tolist() == [[0.5], [1], [0.5]]


def test_global_similarity_on_paper():
    p, z = torch.tensor([[EAST], [BETWEEN]]), torch.tensor([[NORTH], [BETWEEN]])
    assert_close(losses.global_similarity(p, z), torch.tensor([[-0.6], [-0.8]]))


def test_local_similarity_on_paper():
    """The first view has two nodes and the second one; its padding would be a perfect match."""
    x, real = torch.tensor([[[EAST, NORTH]], [[BETWEEN, EAST]]]), torch.tensor([[[True, True]], [[True, False]]])
    assert_close(losses.local_similarity(x, x, real), torch.tensor([[[-0.6, -0.8]], [[-0.8, 0.0]]]))


def test_self_similarity_on_paper():
    """Node 0's cosines to the others are (0, -1) in one view and (0, 0) in the other. The last slot is padding."""
    z = torch.tensor([[[EAST, NORTH, WEST, EAST]], [[EAST, NORTH, NORTH, EAST]]])
    found = losses.self_similarity(z, torch.tensor([True, True, True, False]).expand(2, 1, 4), 1 / math.log(3))
    assert found[:, 0, 0].tolist() == pytest.approx([-(math.log(3 / 4) + math.log(1 / 4)) / 2, math.log(2)])
    assert found[..., 3].tolist() == [[0], [0]]


def test_the_link_regulariser_on_paper():
    found = losses.cross_view_entropy(torch.tensor([[[0.5, 0.5]], [[0.9, 0.1]]]).log())
    assert found[:, 0].tolist() == pytest.approx([math.log(2), -(math.log(0.9) + math.log(0.1)) / 2])


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: losses.global_similarity(x[:, :, 0], x[:, :, 0]),
        lambda x: losses.local_similarity(x, x, torch.ones(x.shape[:3], dtype=torch.bool)),
        lambda x: losses.self_similarity(x, torch.ones(x.shape[:3], dtype=torch.bool), 0.5),
        lambda x: losses.cross_view_entropy(x.log_softmax(-1)),
    ],
    ids=["global", "local", "selfsim", "link"],
)
def test_no_gradient_reaches_the_other_view(loss):
    x = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    [gradient] = torch.autograd.grad(loss(x)[0].sum(), x)
    assert gradient[0].any() and not gradient[1].any()


def test_spread_shows_a_collapse():
    assert losses.spread(torch.tensor([EAST, WEST, NORTH, [0, -5.0]])) == pytest.approx(1)
    assert losses.spread(torch.tensor([BETWEEN, [6.0, 8.0]])) == pytest.approx(0, abs=1e-6)


def test_nodes_are_matched_by_their_boxes():
    boxes = np.array([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.8, 0.8, 1, 1]])
    found, twins = correspond([boxes, boxes, boxes[[2, 0]] + 0.01, boxes[:0]])
    assert twins.tolist() == [7, -1, 6, -1, -1, -1, 2, 0]
    assert (found.matched.tolist(), found.node_count) == ([[[0, 2]], [[7, 6]]], 5)


def losses_of(work, model, scenes):
    count = len(scenes) // 2
    examples = [dataclasses.replace(work.examples[n % count], scene=scene) for n, scene in enumerate(scenes)]
    batch = model.batcher(examples[:count], examples[count:], [scene.boxes for scene in scenes[count:]])
    found = model.losses(batch, work.credit([[(work.setup.answers[0], 1)]] * count, work.setup.answers))
    return {name: (loss.sum, loss.count) for name, loss in found.items()}


@pytest.mark.parametrize("kind", ["local", "global", "selfsim"])
def test_node_order_and_empty_views(store, tmp_path, kind):
    work = task(store, tmp_path / "run", **SIAMESE, **EXACT, **{"graphs": "true", "selfgraph.similarity": kind})
    model, empty = work.model(), SceneGraph.annotated(store.lexicon.words)
    a, b = sorted(store.split("train").graphs.values(), key=lambda scene: len(scene.boxes))[-2:]
    scenes = [a, b, a, keep(a, np.arange(3)), b, empty]
    found = losses_of(work, model, scenes)
    assert found.keys() == {*model.terms, *model.gauges}
    assert (
        found[kind][1]
        == {"local": len(a.boxes) + 3 + 2 * len(b.boxes), "global": 4, "selfsim": 6 + 2 * len(b.boxes)}[kind]
    )
    rng = np.random.default_rng(0)
    shuffled = [keep(scene, rng.permutation(len(scene.boxes))) for scene in scenes]
    assert_close(losses_of(work, model, shuffled), found, rtol=1e-4, atol=1e-4)
    for few in ([empty, empty], [a, empty], [keep(a, np.arange(1))] * 2):
        total = sum(value for value, _ in losses_of(work, model, few).values())
        total.backward()
        assert total.isfinite() and all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize("encoder", ["transformer", "bert"])
def test_a_batch_equals_its_members_run_alone(store, bert, tmp_path, encoder):
    work = task(store, tmp_path / "run", **LINK, **bert | {"selfgraph.encoder": encoder})
    model, rows = work.model().eval(), [0, 7, 30, 99]
    alone = torch.cat([model(model.batch([work.examples[row]])) for row in rows])
    assert_close(model(work.show(model, rows)[0]), alone, rtol=1e-4, atol=1e-4)


def test_a_frozen_bert_gives_the_librarys_states_from_its_first_step(store, bert, tmp_path):
    work = task(store, tmp_path / "run", **SIAMESE | bert | {"selfgraph.frozen_bert": True})
    model = work.model()
    text, frozen = work.show(model, [0, 7, 30, 99])[0].text, model.questions.bert
    assert model.training and not frozen.training and not text.real.all()
    pieces = text.questions.clamp(min=0)
    expected = frozen(pieces, text.real).last_hidden_state
    assert_close(unpadded_states(frozen, pieces, text.real)[text.real], expected[text.real])


def test_the_answer_and_the_link_loss_each_reach_an_unfrozen_generator(store, tmp_path):
    work = task(store, tmp_path / "run", **LINK, **EXACT)
    model = work.model()
    views, credit = work.load(model, work.training[:8], 0)
    losses, generator = model.losses(views, credit), model.generator
    for term in ("answer", "link"):
        weights = [generator.predicates.weight, generator.regions.weight]
        assert all(g.any() for g in torch.autograd.grad(losses[term].sum, weights, retain_graph=True))
    # The linked pairs show the same two objects, and the detector's output is a constant.
    regions = views.regions
    assert_close(*regions.boxes[regions.pairs[views.links]], atol=0.1, rtol=0)
    assert views.links.numel() and not regions.features.requires_grad


@pytest.mark.parametrize(("link", "frozen_bert"), [(False, True), (True, False)])
def test_frozen_weights_stay_and_the_predictor_is_dropped(store, bert, run, tmp_path, link, frozen_bert):
    changes = SIAMESE | bert | {"selfgraph.link": link, "selfgraph.frozen_bert": frozen_bert}
    trained = train(store, tmp_path / "run", set=changes | {"train.optimiser": "adabelief"}, epochs=1)
    last, kept = (load_file(trained.path / f"{name}.safetensors") for name in ("checkpoint", "model"))

    def unchanged(prefix, source):
        ours = {name.removeprefix(prefix): value for name, value in last.items() if name.startswith(prefix)}
        assert ours
        return all(torch.equal(value, source[name]) for name, value in ours.items())

    generator = load_file(run.path / "generator" / "model.safetensors")
    assert_close(load_file(trained.path / "generator" / "model.safetensors"), generator, rtol=0, atol=0)
    assert unchanged("model/questions.bert.", load_file(f"{bert['selfgraph.bert']}/model.safetensors")) == frozen_bert
    assert not unchanged("model/generator.", generator) if link else not any("generator" in name for name in last)
    assert any("predictor" in name for name in last) and not any("predictor" in name for name in kept)
    assert 0 < trained.curves()[-1]["spread/nodes"] <= 1


def test_it_learns_answers_and_explains(store, tmp_path):
    run = train(store, tmp_path / "run", graphs="true", epochs=12, set=SIAMESE)
    assert run.config.selfgraph.augment == "graph"
    assert run.scores["accuracy"] > 2 * run.scores["most_frequent_answer"]
    answerer = Answerer(run, store, device="cpu")
    (found, ranking), question = answerer.explain(0), answerer.questions[0]
    assert (
        ranking[0][0] == answerer.predictions[question.id] == savqa.ask(run, found.example.scene, question.text)[0][0]
    )
    assert found.nodes.sum(1) == pytest.approx([1] * 5) and found.gates.sum() == pytest.approx(1)
    assert len(pictures.explanation(found, ranking).axes) == 12
    assert savqa.ask(run, {"objects": {}}, "Is there a circle?", figure=tmp_path / "empty.png")


def test_a_question_without_regions_is_answered_by_a_model_with_a_generator(store, tmp_path):
    work = task(store, tmp_path / "run", **LINK)
    model = work.model().eval()
    assert model(model.batch([work.examples.about("absent", *work.examples.question(0))])).isfinite().all()


def test_what_a_store_cannot_carry_is_refused(store, files, tmp_path):
    for changes, message in (
        ({"selfgraph.link": True, "graphs": "true"}, "selfgraph.link=false"),
        ({"selfgraph.augment": "photos"}, "own detector"),
        ({"selfgraph.encoder": "bert", "selfgraph.bert": str(files)}, "savqa download models"),
    ):
        with pytest.raises(savqa.InputError, match=message):
            train(store, tmp_path / message, set=SIAMESE | changes)


def test_the_presets_are_the_papers():
    words, bert = savqa.load_config("selfgraph"), savqa.load_config("selfgraph-bert")
    assert [(c.model.width, c.selfgraph.graph_width, c.train.batch) for c in (words, bert)] == [
        (300, 512, 64),
        (512, 512, 32),
    ]
    assert [learning_rate(words.train, 7 * epoch, 350) for epoch in (19, 20, 40)] == pytest.approx([1e-4, 1e-5, 1e-6])
    assert [learning_rate(bert.train, 7 * epoch, 350) for epoch in (9, 10, 49)] == pytest.approx([1e-4, 1e-5, 1e-8])


def test_adabelief_on_paper():
    model = Network()
    model.layer = layer = torch.nn.Linear(1, 1, bias=False)
    optimiser = make_optimiser(model, dataclasses.replace(savqa.load_config("selfgraph-bert").train, weight_decay=0.5))
    optimiser.param_groups[1]["lr"], weight, mean, surprise = 0.1, layer.weight.item(), 0, 0
    for step, gradient in enumerate([2.0, -1.0, 3.0], 1):
        layer.weight.grad = torch.tensor([[gradient]])
        optimiser.step()
        mean = 0.9 * mean + 0.1 * gradient
        surprise = 0.999 * surprise + 0.001 * (gradient - mean) ** 2
        weight = 0.95 * weight - 0.1 * mean / (1 - 0.9**step) / math.sqrt(surprise / (1 - 0.999**step))
    assert layer.weight.item() == pytest.approx(weight, rel=1e-4)
