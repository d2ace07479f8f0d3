"""What a data set is. GQA, VQA-v2 and a user's own are subclasses of this one class."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from savqa.data.checks import repaired
from savqa.data.datasets import entries
from savqa.data.datasets.graphs import scene_graph
from savqa.data.scene import SceneGraph
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.metrics import Question, Sheet

RESERVED = ("regions", "stages")  # A split is a folder of the store, beside these.


class Dataset:
    """A subclass gives `question_files` and `read_questions`. All the rest has a default."""

    name = "default"  # A subclass that sets none has its class's.
    folders: Sequence[str] = (".",)  # where its files may lie, inside its folder
    server_wants: tuple[str, int] | None = None  # the split that its test server takes, and how many questions
    same_ids = False  # whether its scorer refuses a prediction for an unknown question

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def question_files(self, folder: Path) -> Mapping[str, PathLike | Sequence[PathLike]]:
        """The splits that a folder holds, each with its file or files."""
        raise InputError(f"{self.name} needs a method question_files(self, folder). See docs/data-sets.md.")

    def read_questions(self, path: Path) -> Iterable[Question]:
        """The questions of one file, the same at each call."""
        raise InputError(f"{self.name} needs a method read_questions(self, path). See docs/data-sets.md.")

    def graph_files(self, folder: Path, split: str) -> Sequence[Path]:
        return self.find(folder, f"{split}_sceneGraphs.json")

    def read_graphs(self, path: Path) -> Iterable[tuple[str, Mapping[str, Any]]]:
        """Image ids, each with its graph in GQA's layout."""
        return entries.read_entries(path, "image", (*entries.IMAGE_ID, "id"), lambda _, entry: entry)

    def photos(self, folder: Path) -> Mapping[str, PathLike]:
        """Each image id's photo. With none given, they are looked for in the folder by their ids."""
        return {}

    def figures(self, questions: Sequence[Question], predictions: Mapping[str, str]) -> Mapping[str, float]:
        """Figures of its own over the scored questions, which are reported beside the accuracy."""
        return {}

    def submission(self, predictions: Mapping[str, str]) -> Any:
        """What `predict` writes as JSON."""
        return [{"questionId": key, "prediction": prediction} for key, prediction in predictions.items()]

    def read_predictions(self, path: Path) -> Mapping[str, str]:
        """Answers by question id."""
        found, is_table = dict[str, str](), path.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx")
        read = (
            _predictions_in(path)
            if is_table
            else entries.read_entries(path, "question", entries.QUESTION_ID, _prediction)
        )
        for key, answer in read:
            if found.setdefault(key, answer) != answer:
                raise InputError(f"{path} has two different predictions for question {key}. Keep one.")
        return found

    # What savqa calls.

    def state(self) -> Any:
        """Whatever decides its questions and is in none of its files."""
        return None

    def require(self, duty: str) -> "Dataset":
        """Refuses now, if the "score" or the "submission format" would be refused after the work."""
        return self

    def splits(self, folder: Path, wanted: Sequence[str] | None) -> dict[str, list[Path]]:
        """The question files of the wanted splits, or of all that the folder holds."""
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        held, splits = self.question_files(folder), dict[str, list[Path]]()
        for name in dict.fromkeys(wanted or held):
            if not re.fullmatch(r"\w[\w-]*", name) or name.lower() in RESERVED:
                raise InputError(
                    f"A split cannot be called {name!r}. Use letters, digits, _ and -, and not {' or '.join(RESERVED)}."
                )
            split, files = (name, held[name]) if name in held else self.on_request(folder, name)
            if not files:
                raise InputError(
                    f"{folder} has no split {name!r}; it has {', '.join(held) or 'none'}. Add its file, as named in "
                    "docs/data-sets.md, or leave it out of --splits."
                )
            if split.lower() in map(str.lower, splits):
                raise InputError(f"{name} is another form of the split {split}. Give --splits one of them.")
            splits[split] = [folder / path for path in ([files] if isinstance(files, str | os.PathLike) else files)]
        if not splits:
            raise InputError(
                f"{folder} has no question file of {self.name}. docs/data-sets.md has their names, and "
                "`savqa download` fetches the official ones."
            )
        return splits

    def on_request(self, folder: Path, name: str) -> tuple[str, list[Path]]:
        """The split and the files that a name in --splits means, where `question_files` does not list it."""
        return name, self.find(folder, f"{name}_questions.json") or self.find(folder, f"{name}.json")

    def find(self, folder: Path, name: str) -> list[Path]:
        """The file of that name, or its shards, in the first of `folders` that has it."""
        return next(filter(None, (entries.shards(folder / inner / name) for inner in self.folders)), [])

    def graphs(self, folder: Path, split: str, vocabulary: Vocabulary) -> Iterator[tuple[str, SceneGraph]]:
        """A split's annotated graphs, by the image ids that its questions have."""
        images = set[str]()
        for path in self.graph_files(folder, split):
            for image, entry in self.read_graphs(path):
                try:
                    graph = scene_graph(entry, vocabulary, image := entries.as_id(image))
                except entries.BAD_ENTRY as error:
                    raise entries.bad_entry(f"{path}, image {image}", error) from None
                entries.once_each(path, "image", images, image)
                yield image, graph

    def scores(
        self, questions: Sequence[Question], predictions: Mapping[str, str], choices: PathLike | None = None
    ) -> dict[str, Any]:
        """The accuracy and its margin, by each kind of question that is marked, and `figures`."""
        if choices is not None:
            raise InputError(f"{self.name} has no choices file. Leave --choices out.")
        sheet = Sheet(questions, predictions)
        return sheet.report(
            self.counted_figures(sheet), {f"by_{f}": sheet.by(f) for f in ("answer_type", "question_type")}
        )

    def counted_figures(self, sheet: Sheet) -> dict[str, tuple[float | None, int]]:
        figures = self.figures(sheet.scored, sheet.predictions)
        if "accuracy" in figures:
            raise InputError(
                f"Give {self.name}'s figure another name than accuracy, which the answers' credits decide."
            )
        return {name: (float(value), len(sheet.scored)) for name, value in figures.items()}


def _predictions_in(table: Path) -> Iterator[tuple[str, str]]:
    from savqa.data.datasets.sheets import read_sheet, row_ids, text_of

    frame = read_sheet(table, ["prediction"]).map(text_of)
    if "id" not in frame and not {"image", "question"} <= {*frame}:
        raise InputError(
            f"{table} does not say what each prediction answers. Add the column id, or image and question."
        )
    return zip(row_ids(frame.to_dict("records")), frame["prediction"], strict=True)


def _prediction(key: str, entry: Any) -> str:
    if isinstance(entry, dict):
        # Beside a prediction, `answer` is the true one and `text` the question.
        names = [name for name in ("prediction", "pred_ans") if name in entry][:1] or [
            name for name in entry if name in ("answer", "text", "response", "output") or name.startswith("pred")
        ]
        if len(names) > 1:
            raise ValueError(f"either {names[0]!r} or {names[1]!r} could be the prediction. Call it 'prediction'")
        if names == ["answer"] and "imageId" in entry:
            raise ValueError("it is one of GQA's questions, with its true answer, and has no 'prediction'")
        entry = entries.field(entry, names or ["prediction"])
    if not (prediction := entries.as_answer(entry)).strip():
        repaired("predictions are blank, and count as wrong", key)
    return prediction
