"""Finding a data set by its name, and again from what a store recorded of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.gqa import GQA
from savqa.data.datasets.table import QuestionTable
from savqa.data.datasets.vqa2 import VQA2
from savqa.exceptions import InputError
from savqa.files import PathLike, digest
from savqa.metrics import Question
from savqa.source import own_code

DATASETS: dict[str, Dataset] = {dataset.name: dataset for dataset in (GQA(), VQA2(), QuestionTable())}
KNOWN = {Dataset.name: Dataset()} | DATASETS
DUTIES = {"score": ("scores", "figures"), "submission format": ("submission",)}  # with the methods that decide each


def find_dataset(dataset: str | Dataset) -> Dataset:
    if isinstance(dataset, Dataset):
        return dataset
    if dataset not in DATASETS:
        raise InputError(
            f"There is no data set {dataset!r}. Give {', '.join(DATASETS)}, or an instance of a savqa.Dataset."
        )
    return DATASETS[dataset]


def record(dataset: Dataset) -> dict[str, Any]:
    """For a store's manifest: the name. Of a user's own, also a hash of it, and whose score and format it keeps."""
    if type(dataset) in map(type, DATASETS.values()):
        return {"dataset": dataset.name}

    def kept(methods: Sequence[str]) -> str | None:
        mine = [getattr(getattr(dataset, method), "__func__", None) for method in methods]
        return next((name for name, other in KNOWN.items() if mine == [getattr(type(other), m) for m in methods]), None)

    version = digest([own_code(type(dataset)), repr(vars(dataset))])
    return {"dataset": dataset.name, "own_dataset": {duty: kept(DUTIES[duty]) for duty in DUTIES} | {"hash": version}}


def recall(store: PathLike, manifest: Mapping[str, Any], given: str | Dataset | None) -> Dataset:
    """The data set of a store. `given` is the user's own, handed over again."""
    if given is None:
        return Absent(store, manifest) if "own_dataset" in manifest else find_dataset(manifest["dataset"])
    if (dataset := find_dataset(given)).name != manifest["dataset"]:
        raise InputError(f"{store} was prepared from the data set {manifest['dataset']}, not {dataset.name}.")
    return dataset


class Absent(Dataset):
    """Stands for a user's data set whose class is not at hand. It does only what that one left to savqa."""

    def __init__(self, store: PathLike, manifest: Mapping[str, Any]) -> None:
        self.store, self.name, self.keeps = store, manifest["dataset"], manifest["own_dataset"]

    def require(self, duty: str) -> Dataset:
        if self.keeps.get(duty) not in KNOWN:
            raise InputError(
                f"{self.store} is of the data set {self.name}, which has a {duty} of its own. In Python, give it "
                f"again: savqa.Store({str(self.store)!r}, dataset=...)."
            )
        return KNOWN[self.keeps[duty]]

    def scores(
        self, questions: Sequence[Question], predictions: Mapping[str, str], choices: PathLike | None = None
    ) -> dict[str, Any]:
        return self.require("score").scores(questions, predictions, choices)

    def submission(self, predictions: Mapping[str, str]) -> Any:
        return self.require("submission format").submission(predictions)
