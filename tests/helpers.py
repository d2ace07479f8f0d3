import json
import os
import shutil
import socket
from collections import Counter
from contextlib import contextmanager

import torch
from safetensors.torch import load_file

import savqa
from savqa.models.answering import late_fusion
from savqa.models.interface import Setup
from savqa.models.parts import Parts
from savqa.models.registry import find_model, with_inputs
from savqa.presets import RECIPE, SELFGRAPH
from savqa.reports.evaluation import Answerer
from savqa.training import tracking
from savqa.training.plan import Plan

CPU = torch.device("cpu")
ALIGNED = RECIPE | {"made_up.per_epoch": 200}
SIAMESE = SELFGRAPH | {"selfgraph": {"layers": 1, "graph_width": 32, "views": 1}}
EXACT = {"precision": "float32", "model.dropout": 0, "generator.dropout": 0, "sns.dropout": 0}


@contextmanager
def editing(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def tiny(**changes):
    return savqa.load_config("tiny").set(changes)


def train(store, out, set=None, **options):
    """Changes go in as a whole config, since those that tests share hold keys which not every model uses."""
    return savqa.train(store, out, **{"config": tiny(**set or {}), "device": "cpu", "track": False} | options)


def task(store, folder, device=CPU, **changes):
    plan = Plan(store, tiny(**changes))
    return plan.task(plan.create(folder), device)


def build(config, answers, lexicon, feature_width=0, folder=None):
    config = with_inputs(config, Parts())
    return find_model(config, Parts()).build(Setup(config, answers, lexicon, feature_width, Parts(), folder))


@torch.no_grad()
def log_probabilities(run, store, split, rows, **options):
    answerer = Answerer(run, store, split, device="cpu", **options)
    return late_fusion(answerer.model.logits(answerer.batch(rows)))


def small_bert(store, folder):
    """The config changes for a BERT of two small layers with random weights, which knows the store's words."""
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*" ".join(store.lexicon.words).split()})]
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    return {"selfgraph.encoder": "bert", "selfgraph.bert": str(folder)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def mlflow_runs(folder):
    return tracking.Tracker(folder, os.environ.get("MLFLOW_TRACKING_URI")).search()


def state(folder):
    """Weights and Adam's moments. The moments show a wrongly scaled gradient, which Adam's step would hide."""
    return load_file(folder / "checkpoint.safetensors")


def as_vqa2(source, folder):
    """A folder in GQA's layout rewritten in VQA-v2's, without scene graphs. Nine of ten people give GQA's answer."""
    folder.mkdir()
    number = {}
    with (source / "obj36.tsv").open() as rows, (folder / "val2014_obj36.tsv").open("w") as out:
        for n, row in enumerate(rows):
            image, rest = row.split("\t", 1)
            number[image] = n
            out.write(f"COCO_val2014_{n:012}\t{rest}")
    for name in ("objects_vocab.txt", "attributes_vocab.txt"):
        shutil.copy(source / name, folder)
    for split in ("train", "val"):
        questions, annotations, asked = [], [], Counter()
        for q in json.loads((source / f"{split}_balanced_questions.json").read_text()).values():
            ids = {"question_id": 1000 * number[q["imageId"]] + asked[q["imageId"]], "image_id": number[q["imageId"]]}
            asked[q["imageId"]] += 1
            questions.append(ids | {"question": q["question"]})
            kind, answers = "yes/no" if q["answer"] in ("yes", "no") else "other", [q["answer"]] * 9 + ["The"]
            annotations.append(ids | {"answer_type": kind, "answers": [{"answer": answer} for answer in answers]})
        (folder / f"v2_OpenEnded_mscoco_{split}2014_questions.json").write_text(json.dumps({"questions": questions}))
        (folder / f"v2_mscoco_{split}2014_annotations.json").write_text(json.dumps({"annotations": annotations}))
    return folder


def small_blip(store, folder):
    """The config changes for a photo stream on a small BLIP with random weights, which knows the store's words."""
    from transformers import BertTokenizer, BlipConfig, BlipForQuestionAnswering

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*" ".join(store.lexicon.words).split()})]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    text = {"vocab_size": len(words) + 1, "bos_token_id": len(words), "sep_token_id": 3, "encoder_hidden_size": 32}
    vision = {"image_size": 64, "patch_size": 16}
    torch.manual_seed(0)
    model = BlipForQuestionAnswering(BlipConfig(text_config=sizes | text, vision_config=sizes | vision))
    for weights in model.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=0.15)
    model.save_pretrained(folder)
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    schedule = {"learning_rate": 0.004, "epochs": 6, "warmup": 5}
    return {"photo": {"backbone": str(folder), "pixels": 64, "precision": "float32", "train": schedule}}
