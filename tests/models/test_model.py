import helpers
import numpy as np
import pytest
import torch
from helpers import CPU, tiny
from torch.testing import assert_close

from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon
from savqa.hardware import Parcel, moved
from savqa.models.attention import QueryAttention, guided_attention
from savqa.models.sa_vqa.batch import collate
from savqa.models.sa_vqa.graphs import Graphs, question_graph, semantic_graph, stage_masks

VECTORS = np.random.default_rng(0).normal(size=(30, 12)).astype(np.float32)


def example(objects, regions, words):
    rng = np.random.default_rng([objects, regions, words])
    owners = rng.integers(max(objects, 1), size=(objects, 2))
    labels = rng.integers(30, size=(3, objects))
    attributes, edges = np.c_[owners[:, 0], labels[1]], np.c_[owners[:, 0], labels[2], owners[:, 1]]
    scene = SceneGraph.annotated([], rng.random((objects, 4)), labels[0], attributes, edges)
    question = question_graph(rng.integers(30, size=words), np.arange(words) // 2)
    return Graphs(question, semantic_graph(scene, 8), rng.normal(size=(regions, 6)).astype(np.float16))


def build(**changes):
    torch.manual_seed(0)
    config = tiny(model=changes)
    return helpers.build(config, list("abcde"), Lexicon([], VECTORS), 6).eval(), config.model


def test_guided_attention_is_equation_3_in_value_and_gradient():
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 3, 7, 4, dtype=torch.float64, requires_grad=True) for _ in range(3))
    graph, probe = (torch.rand(2, 7, 7) < 0.4) | torch.eye(7, dtype=torch.bool), torch.randn(2, 3, 7, 4)
    weights = (q @ k.mT / 4**0.5).softmax(-1) * graph[:, None]
    literal, fused = weights / weights.sum(-1, keepdim=True) @ v, guided_attention(q, k, v, graph)
    assert_close(fused, literal)
    assert_close(*(torch.autograd.grad((x * probe).sum(), (q, k, v)) for x in (fused, literal)))


def test_the_folded_decoder_attention_is_ordinary_attention():
    torch.manual_seed(0)
    layer, x, memory = QueryAttention(8, 2), torch.randn(3, 8), torch.randn(3, 5, 8)
    real = torch.arange(5) < torch.tensor([[5], [2], [4]])
    q, k, v = (
        t.unflatten(2, (2, 4)).transpose(1, 2)
        for t in (layer.query(x[:, None]), layer.key(memory), layer.value(memory))
    )
    assert_close(layer(x, [memory], [real]), layer.out(guided_attention(q, k, v, real[:, None]).flatten(1)))


@pytest.mark.parametrize("stream", ["visual", "semantic"])
def test_each_stage_lets_through_exactly_its_mask(stream):
    """Which input token moves which output token, across a batch, read off the model's own gradients.

    A token always moves itself, past the attention.
    """
    model, config = build(streams=stream)
    examples = [example(2, 3, 4), example(4, 1, 6)]
    seen = []
    for stage in model.transformers[0].stages:
        stage[0].register_forward_hook(lambda _, inputs, output: seen.append((inputs[0], output)))
    model(collate(examples, VECTORS, config))

    images = [e.image_graph(stream) for e in examples]
    sizes = [len(image) for image in images] + [len(e.question.tokens) for e in examples]
    places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    for stage, (x, y) in enumerate(seen):
        expected = np.zeros((sum(sizes),) * 2, bool)
        for n, e in enumerate(examples):
            own = np.concatenate([places[n], places[2 + n]]) if stage else places[2 + n]
            expected[np.ix_(own, own)] = stage_masks(images[n], e.question.adjacency, True)[stage]
        if stage == 0:  # Image tokens are not even there.
            expected = expected[sum(sizes[:2]) :, sum(sizes[:2]) :]
        probe = torch.randn(config.width)
        moved = torch.stack(
            [torch.autograd.grad(y[n] @ probe, x, retain_graph=True)[0].any(1) for n in range(len(expected))]
        )
        assert (moved.numpy() == np.pad(expected, [(0, 0), (0, len(x) - len(expected))])).all()
    assert len(seen) == 3


@pytest.mark.parametrize("changes", [{}, {"guided": False}, {"streams": "question"}, {"streams": "joint"}])
def test_a_batch_equals_its_members_run_alone(changes):
    model, config = build(blocks_per_stage=2, decoder_blocks=2, **changes)
    examples = [example(*size) for size in [(3, 4, 5), (0, 0, 1), (20, 9, 3), (4, 4, 12), (1, 30, 2), (180, 2, 4)]]
    together = model(collate(examples, VECTORS, config))
    alone = [model(collate([one], VECTORS, config)) for one in examples]
    assert_close(together, {head: torch.cat([logits[head] for logits in alone]) for head in together})
    for packing in ("gpu", "static"):
        assert_close(model(collate(examples, VECTORS, config, packing)), together)


@pytest.mark.parametrize("changes", [{}, {"streams": "joint"}, {"guided": False}, {"loops": True}])
def test_the_quicker_cross_modality_stage_gives_the_same_logits_and_gradients(changes):
    model, config = build(blocks_per_stage=2, **changes)
    examples = [example(*size) for size in [(3, 4, 5), (1, 1, 1), (20, 9, 3), (4, 4, 12), (1, 30, 2), (60, 2, 4)]]
    whole, quicker = (collate(examples, VECTORS, config, across=across) for across in (False, True))
    assert {x.stages[1].across for x in quicker.sequences.values()} == {config.guided and not config.loops}
    logits = [torch.cat([*model(batch).values()]) for batch in (whole, quicker)]
    assert_close(*logits)
    assert_close(*(torch.autograd.grad(x.square().mean(), [*model.parameters()]) for x in logits))
    with_a_blank = collate([*examples, example(0, 0, 1)], VECTORS, config, across=True)
    assert not any(x.stages[1].across for x in with_a_blank.sequences.values())


def test_static_batches_have_few_shapes_and_parcels_keep_them_whole():
    (model, config), rng = build(), np.random.default_rng(0)
    batches = [
        collate([example(n, 9, words) for n, words in rng.integers(3, 15, (32, 2))], VECTORS, config, "static")
        for _ in range(30)
    ]
    assert len({Parcel.of(batch).skeleton for batch in batches}) <= 6
    assert_close(model(Parcel.of(batches[0]).open(CPU)), model(batches[0]), rtol=0, atol=0)


def test_a_huge_graph_does_not_blow_up_its_batch():
    small, huge = [example(10, 0, 8)] * 31, example(300, 0, 8)

    def cells(examples):
        return sum(g.numel() for g in collate(examples, VECTORS, tiny().model).sequences["semantic"].stages[2].graphs)

    assert cells([*small, huge]) == cells(small) + cells([huge])


def test_each_head_sees_its_own_streams():
    model, config = build()
    base, other = example(3, 4, 5), example(2, 3, 5)
    logits = model(collate([base], VECTORS, config))

    def moved(changed):
        new = model(collate([changed], VECTORS, config))
        return {head for head in logits if not torch.allclose(logits[head], new[head], atol=1e-6)}

    assert moved(Graphs(base.question, other.semantic, base.features)) == {"semantic", "fused"}
    assert moved(Graphs(base.question, base.semantic, other.features)) == {"visual", "fused"}
    assert moved(Graphs(base.question, base.semantic, base.features[::-1])) == {"visual", "fused"}  # positions


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_agrees_with_the_cpu():
    model, config = build()
    examples, cuda = [example(3, 4, 5), example(0, 0, 1), example(20, 9, 3)], torch.device("cuda")
    expected = model(collate(examples, VECTORS, config))
    with torch.autocast("cuda", torch.bfloat16):
        found = model.to(cuda)(moved(collate(examples, VECTORS, config), cuda))
    assert_close(found, expected, atol=0.05, rtol=0.05, check_device=False)
