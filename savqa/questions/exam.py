"""The made-up test set: questions like GQA's about val's true graphs, the same for every run on a store."""

from collections.abc import Iterator
from pathlib import Path

from savqa.data.stage import stage
from savqa.data.store import Parse, Split, Store, write_questions
from savqa.data.table import write_records
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError
from savqa.metrics import Question
from savqa.questions.knowledge import from_taxonomy
from savqa.questions.maker import QuestionMaker

MADE_UP = "made-up"
QUESTIONS, MOST_AN_IMAGE = 12_000, 60


def open_split(store: Store, name: str) -> Split:
    """One of the store's splits. The made-up one is added when it is first asked for."""
    if is_made_up(store, name):
        if "val" not in store.splits or not store.split("val").graphs:
            raise InputError(f"The {MADE_UP} split is asked of val's scene graphs, and {store.path} has none.")
        store.add_split(stage(store, "exam", None, lambda folder: _write(store, folder / MADE_UP)) / MADE_UP)
    return store.split(name)


def is_made_up(store: Store, name: str) -> bool:
    return name == MADE_UP and name not in store.splits


def _write(store: Store, folder: Path) -> None:
    if not (made := list(_questions(store))):
        raise InputError(f"The scene graphs of val in {store.path} have nothing to make up a question about.")
    vocabulary, graphs = Vocabulary(), store.split("val").graphs
    vocabulary.update(store.lexicon.index)
    write_questions(folder, [question for question, _ in made], [parse for _, parse in made], vocabulary)
    write_records(folder / "graphs", ((image, graphs[image]) for image in dict.fromkeys(q.image for q, _ in made)))


def _questions(store: Store) -> Iterator[tuple[Question, Parse]]:
    graphs, words = store.split("val").graphs, store.lexicon.index
    images = sorted(graphs)[:QUESTIONS]
    maker = QuestionMaker.like_gqa(from_taxonomy([graphs[image] for image in images], store.lexicon))
    for image in images:
        for n, made in enumerate(maker(graphs[image], min(round(QUESTIONS / len(images)), MOST_AN_IMAGE))):
            sentence, answers = made.sentence, [(made.answer, 1.0)]
            if all(word in words for word in (*sentence.tokens, made.answer)):
                question = Question(f"{image}-{n}", image, made.text, answers, structural=made.structural)
                yield question, (sentence.tokens, sentence.heads)
