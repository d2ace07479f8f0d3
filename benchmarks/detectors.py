"""Two runs on the same photos with different regions: their graphs against val's, and their answers against each other.

python benchmarks/detectors.py RUN STORE OTHER_RUN OTHER_STORE
"""

import sys
from collections import Counter

import numpy as np

import savqa
from savqa.data.scene import match
from savqa.metrics import margin
from savqa.reports.evaluation import Answerer


def recalls(run: savqa.Run, store: savqa.Store) -> dict[str, float]:
    """Percent of all annotated objects and edges, so that what a detector misses counts against it."""
    hits, objects, edges = Counter[str](), 0, 0
    for image, scene in Answerer(run, store, "val").examples.graphs.items():
        truth = store.split("val").graphs[image]
        found = match(scene.boxes, truth.boxes)
        matched = found[found >= 0]
        named = scene.names[found >= 0] == truth.names[matched]
        true_edges = set(map(tuple, truth.edges.tolist()))
        hits["found"] += len(set(matched))
        hits["name at 1"] += len(set(matched[named[:, 0]]))
        hits["name at 5"] += len(set(matched[named.any(1)]))
        hits["predicate"] += len(true_edges & {(found[a], p, found[b]) for a, p, b in scene.edges})
        objects, edges = objects + len(truth.boxes), edges + len(true_edges)
    return {name: round(100 * n / (edges if name == "predicate" else objects), 1) for name, n in hits.items()}


credits = []
for run, store in ((savqa.Run(sys.argv[n]), savqa.Store(sys.argv[n + 1])) for n in (1, 3)):
    split, answers = store.split("testdev"), savqa.predict(run, store, "testdev")
    questions = sorted(map(split.question, range(len(split))), key=lambda q: q.id)
    credits.append([q.credit(answers[q.id]) for q in questions])
    print(run.path.name, recalls(run, store), f"accuracy {100 * np.mean(credits[-1]):.2f}")
difference = np.subtract(credits[1], credits[0])
print(f"difference {100 * difference.mean():.2f} ± {margin(difference, [q.image for q in questions])}")
