"""Writes files as large as GQA's from a sample of it, to measure time and memory on. Their answers mean nothing.

    python benchmarks/full_size.py SAMPLE OUT [--share 0.1]

SAMPLE has train_balanced_questions.json and train_sceneGraphs.json. Its graphs come again under new ids. Its questions
get other nouns, so that few repeat, and the fields of its longest entries. Features are noise. Only 11,400 images
have them, and all questions are about those.
"""

import argparse
import base64
import json
import re
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

SIZES = {"train": (943_000, 75_000, 10_000), "val": (132_000, 10_700, 1_400)}  # questions, graphs and features
SUBMISSION, DISTINCT = 4_240_000, 0.2  # questions, and the share of them that are worded anew
REGIONS, WIDTH = 36, 2048


def write_object(path: Path, entries: Iterable[tuple[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(f'{"," if n else "{"}"{key}": {json.dumps(value)}' for n, (key, value) in enumerate(entries))
        file.write("}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--share", type=float, default=1)
    args, rng = parser.parse_args(), Random(0)
    asked = list(json.loads((args.sample / "train_balanced_questions.json").read_text()).values())
    graphs = list(json.loads((args.sample / "train_sceneGraphs.json").read_text()).values())
    fullest = [q for q in asked if "semanticStr" in q] or asked
    known = {item["name"] for graph in graphs for item in graph["objects"].values()}
    names = sorted(known)
    args.out.mkdir(parents=True)

    def questions(split: str, count: int, images: int) -> Iterator[tuple[str, dict[str, Any]]]:
        for n, (q, fields) in enumerate(islice(zip(cycle(asked), cycle(fullest)), count)):
            text = re.sub(r"\w+", lambda word: rng.choice(names) if word[0] in known else word[0], q["question"])
            yield f"{split}{n}", fields | {"imageId": f"{split}{n % images}", "question": text, "answer": q["answer"]}

    sizes = {split: [round(size * args.share) for size in whole] for split, whole in SIZES.items()}
    for split, (count, annotated, images) in sizes.items():
        write_object(args.out / f"{split}_balanced_questions.json", questions(split, count, images))
        scenes = ((f"{split}{n}", graphs[n % len(graphs)]) for n in range(annotated))
        write_object(args.out / f"{split}_sceneGraphs.json", scenes)

    count, images = round(SUBMISSION * args.share), sizes["train"][2]
    texts = cycle([q["question"] for _, q in questions("", round(count * DISTINCT), 1)])
    entries = ({"imageId": f"train{n % images}", "question": next(texts), "isBalanced": False} for n in range(count))
    write_object(args.out / "submission_all_questions.json", ((f"{n:09}", q) for n, q in enumerate(entries)))

    noise = np.random.default_rng(0)
    with (args.out / "obj36.tsv").open("wb") as file:
        for split, n in ((name, n) for name in sizes for n in range(sizes[name][2])):
            graph = graphs[n % len(graphs)]
            items = rng.choices(list(graph["objects"].values()) or [dict.fromkeys("xywh", 1)], k=REGIONS)
            boxes = np.abs(np.array([[item[key] for key in "xywh"] for item in items], np.float32))
            boxes[:, 2:] += boxes[:, :2]
            boxes = boxes.clip(max=np.tile(np.float32([graph["width"], graph["height"]]), 2))  # Some lie far outside.
            labels = [noise.integers(len(names), size=REGIONS), noise.random(REGIONS, np.float32)]
            arrays = [*labels, labels[0] * 0, labels[1], boxes, noise.random((REGIONS, WIDTH), np.float32)]
            fields = [base64.b64encode(array.tobytes()) for array in arrays]
            start = f"{split}{n}\t{graph['height']}\t{graph['width']}".encode()
            file.write(b"\t".join([start, *fields[:4], b"%d" % REGIONS, *fields[4:]]) + b"\n")
    (args.out / "objects_vocab.txt").write_text("\n".join(names))
    (args.out / "attributes_vocab.txt").write_text("white")


if __name__ == "__main__":
    main()
