"""Fine-tuning on tables of 25, 100 and 400 photos, against a parent that has seen none of them.

python benchmarks/finetune.py FILES WORK    # FILES is gqa-pixels
"""

import json
import sys
from pathlib import Path

import pandas as pd

import savqa
from savqa.files import share

SIZES, EACH = (25, 100, 400), 8  # photos, and the most questions on one
SHORT = {"train.epochs": 3, "made_up.predicted": 0.1, "generator.train.epochs": 3, "photo.made_up": 3}

files, work = (Path(name).resolve() for name in sys.argv[1:])
train, test = (json.loads((files / f"{split}_balanced_questions.json").read_text()) for split in ("train", "testdev"))
# The photos that are like test-dev's come first.
images = sorted({q["imageId"] for q in train.values()}, key=lambda image: (image[0] != "n", share(image, "table")))

rest, folder = set(images[max(SIZES) :]), work / "rest"
if not folder.exists():
    folder.mkdir(parents=True)
    (folder / "images").symlink_to(files / "images")
    graphs = json.loads((files / "train_sceneGraphs.json").read_text())
    (folder / "train_sceneGraphs.json").write_text(json.dumps({x: graphs[x] for x in sorted(rest) if x in graphs}))
    asked = {key: q for key, q in train.items() if q["imageId"] in rest}
    (folder / "train_balanced_questions.json").write_text(json.dumps(asked))
parent = savqa.train(savqa.prepare("gqa", folder, work / "rest-store"), work / "parent", set=SHORT, track=False)


def rows(questions: dict, split: str) -> pd.DataFrame:
    frame = pd.DataFrame.from_dict(questions, orient="index").rename(columns={"imageId": "image"})
    return frame[["image", "question", "answer"]].reset_index(names="id").assign(split=split)


runs, own = [parent], rows(train, "train").sample(frac=1, random_state=0).groupby("image").head(EACH)
for size in SIZES:
    table = pd.concat([own[own.image.isin(images[:size])], rows(test, "val")])
    store = savqa.prepare("table", table, work / f"store-{size}", photos=files / "images")
    runs.append(savqa.train(store, work / f"photos-{size}", init=parent, generator=parent, track=False))
    print(size, "photos,", len(store.split("train")), "questions; kept the parent:", "kept_parent" in runs[-1].manifest)
print(*savqa.compare(runs, store=store).accuracies(), sep="\n")
