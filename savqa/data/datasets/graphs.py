"""A scene graph in GQA's layout, which every data set's graphs have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from savqa.data.checks import MAX_ATTRIBUTES, MAX_CHARACTERS, MAX_EDGES, MAX_OBJECTS, check_limit, repaired
from savqa.data.datasets.entries import as_id, as_list, as_number, as_object, as_text
from savqa.data.scene import SceneGraph
from savqa.data.words import Vocabulary


def scene_graph(entry: Mapping[str, Any], vocabulary: Vocabulary, image: str = "") -> SceneGraph:
    """`image` is its id, if it is one graph of a file's many."""
    given = as_object(as_object(entry)["objects"] or {})
    check_limit(len(given), MAX_OBJECTS, "objects")
    objects = {as_id(key): as_object(item) for key, item in given.items()}
    if len(objects) < len(given):
        raise ValueError("two objects have one id")
    # Sorted, as the model learns positions and a JSON object's order means nothing.
    objects = {key: objects[key] for key in sorted(objects)}
    place = {key: n for n, key in enumerate(objects)}
    names, attributes, edges, of = [], [], [], f" of image {image}" if image else ""
    for key, item in objects.items():
        names.append(vocabulary[_label(item["name"])])
        attributes += [(place[key], vocabulary[_label(attribute)]) for attribute in as_list(item.get("attributes"))]
        for relation in map(as_object, as_list(item.get("relations"))):
            if (target := as_id(relation["object"])) in place:
                edges.append((place[key], vocabulary[_label(relation["name"])], place[target]))
            else:  # The official graphs have some.
                repaired("edges lead to no object, and are dropped", f"that from {key} to {target}{of}")
    check_limit(len(attributes), MAX_ATTRIBUTES, "attributes")
    check_limit(len(edges), MAX_EDGES, "edges")
    count = len(attributes) + len(edges)
    attributes, edges = [*dict.fromkeys(attributes)], [*dict.fromkeys(edges)]
    repaired("attributes or edges are repeats, and count once", f"one{of}", count - len(attributes) - len(edges))
    context = [vocabulary[_label(entry[field])] for field in ("location", "weather") if entry.get(field)]
    boxes = _boxes(entry, objects, of) if objects else []
    return SceneGraph.annotated(vocabulary.words, boxes, names, attributes, edges, context)


def as_entry(scene: SceneGraph, width: int, height: int) -> dict[str, Any]:
    """A predicted graph in that layout. Each label has its confidence, and the likelier come first."""
    words, objects = scene.words, list[dict[str, Any]]()
    for box, names, sure in zip(scene.boxes.tolist(), scene.names, scene.confidences.tolist(), strict=True):
        x, y, right, bottom = (round(share * side) for share, side in zip(box, 2 * [width, height], strict=True))
        (confidence, name), *others = (
            (round(sure[k], 3), words[names[k]]) for k in np.argsort(np.negative(sure), kind="stable")
        )
        objects.append(
            {"name": name, "confidence": confidence, "x": x, "y": y, "w": right - x, "h": bottom - y}
            | {"other_names": {other: p for p, other in others}}
            | {"attributes": [], "attribute_confidences": [], "relations": []}
        )
    for n in np.argsort(-scene.attribute_confidences, kind="stable"):
        owner, attribute = scene.attributes[n]
        objects[owner]["attributes"].append(words[attribute])
        objects[owner]["attribute_confidences"].append(round(float(scene.attribute_confidences[n]), 3))
    for n in np.argsort(-scene.edge_confidences, kind="stable"):
        (subject, predicate, target), p = scene.edges[n], round(float(scene.edge_confidences[n]), 3)
        objects[subject]["relations"].append({"name": words[predicate], "object": f"{target:02}", "confidence": p})
    return {"width": width, "height": height, "objects": {f"{n:02}": item for n, item in enumerate(objects)}}


def _boxes(entry: Mapping[str, Any], objects: Mapping[str, Mapping[str, Any]], of: str) -> list[list[float]]:
    """Corners, as shares of the image. Without a size, the boxes must be shares already."""
    sized = entry.get("width") is not None or entry.get("height") is not None
    width, height = (as_number(entry["width"]), as_number(entry["height"])) if sized else (1, 1)
    if width <= 0 or height <= 0:
        raise ValueError(f"its size is {width:g} by {height:g}")
    given = {key: [as_number(item[side]) for side in "xywh"] for key, item in objects.items()}
    values = [value for box in given.values() for value in box]
    if max(width, height) <= 1 and max(values) >= 2:
        raise ValueError("its boxes are in pixels, so it needs the image's width and height")
    if min(width, height) > 2 and max(values) <= 1 and any(value % 1 for value in values):
        raise ValueError("its boxes are shares of the image, but its size is in pixels. Leave out width and height")
    boxes = []
    for key, (x, y, w, h) in given.items():
        if w < 0 or h < 0:
            if not of:
                raise ValueError(f"object {key} is {w:g} wide and {h:g} high; a size cannot be negative")
            # One such box should not cost a file of thousands of graphs.
            repaired("boxes have a negative size, and are read from their other corner", f"object {key}{of}")
        corners = [min(x, x + w) / width, min(y, y + h) / height, max(x, x + w) / width, max(y, y + h) / height]
        if min(corners) < 0 or max(corners) > 1.000001:
            repaired("boxes reach outside their image, and are clipped", f"object {key}{of}")
        boxes.append([min(max(value, 0), 1) for value in corners])
    return boxes


def _label(value: Any) -> str:
    if not as_text(value).strip():
        raise ValueError("a label is empty")
    check_limit(len(value), MAX_CHARACTERS, "characters in a label")
    return " ".join(value.split())
