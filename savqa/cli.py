"""The command line. Each command parses its arguments and calls one workflow."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import savqa
from savqa.errors import InputError
from savqa.presets import PRESETS
from savqa.results.scores import describe

app = typer.Typer(help=savqa.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Dataset = Annotated[str, Argument(help="gqa or vqa2")]
Store = Annotated[Path, Argument(help="A folder made by `prepare`.")]
Run = Annotated[Path, Argument(help="A folder made by `train`.")]
Preset = Annotated[str | None, Option(help=f"{', '.join(PRESETS)}. By default the first, or with --init the second.")]
Graphs = Annotated[str | None, Option(help="true or predicted. By default, what the run was trained on.")]
Workers = Annotated[int, Option(help="More than one works on Ray.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Address = Annotated[str | None, Option(help="A running Ray cluster to work on.")]
Choices = Annotated[Path | None, Option(help="GQA's choices file, for validity and plausibility.")]
Vectors = Annotated[Path | None, Option(help="A GloVe text file, in place of spaCy's vectors.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where the data, runs and report go.")] = Path("savqa-demo"),
    store: Annotated[Path | None, Option(help="Your own store, in place of made-up scenes.")] = None,
    preset: Annotated[str | None, Option(help="By default: demo, or with --store, paper-small.")] = None,
    workers: Annotated[int | None, Option(help="By default two, or one where two do not fit.")] = None,
    device: Device = "auto",
) -> None:
    """Execute every notebook and write one HTML report."""
    report = savqa.demo(out, store=store, preset=preset, workers=workers, device=device)
    print(f"Report:    {report}")
    print(
        f"MLflow UI: {shlex.join([str(Path(sys.executable).with_name('savqa')), 'ui', str(report.with_name('runs'))])}"
    )


@app.command()
def download(
    what: Annotated[str, Argument(help="gqa, vqa2, glove or models")],
    folder: Path,
    photos: Annotated[bool, Option("--photos", help="Also the photos, 20 GB or more.")] = False,
    features: Annotated[bool, Option("--features", help="Also GQA's object features.")] = False,
    mirror: Annotated[str | None, Option(help="The address of a folder that holds the same archives.")] = None,
) -> None:
    """Fetch and unpack official files. The same command resumes."""
    savqa.download(what, folder, photos=photos, features=features, mirror=mirror)


@app.command()
def prepare(
    dataset: Dataset,
    folder: Annotated[Path, Argument(help="The folder with the official files.")],
    out: Annotated[Path, Option(help="The store to make.")],
    splits: Annotated[str | None, Option(help="Such as train,val. By default, all that the folder holds.")] = None,
    max_images: Annotated[int | None, Option(help="Keep each split's first N images.")] = None,
    features: Annotated[list[Path] | None, Option(help="A feature file, or a folder of .npz files.")] = None,
    detector: Annotated[str | None, Option(help="owlvit, a folder that holds it, or none.")] = None,
    vectors: Vectors = None,
    workers: Workers = 1,
    address: Address = None,
    device: Device = "auto",
) -> None:
    """Turn official files into a store. Regions come from a feature file if there is one, else from the photos."""
    names = [name.strip() for name in splits.split(",")] if splits else None
    savqa.prepare(
        dataset,
        folder,
        out,
        splits=names,
        max_images=max_images,
        features=features or (),
        detector=detector,
        vectors=vectors,
        workers=workers,
        address=address,
        device=device,
    )


@app.command()
def train(
    store: Store,
    out: Annotated[Path, Option(help="The run to make or resume.")],
    preset: Preset = None,
    config: Annotated[Path | None, Option(help="A JSON file of changes to the preset.")] = None,
    changes: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as model.width=256.")] = None,
    graphs: Annotated[str | None, Option(help="true or predicted. By default, predicted if there are regions.")] = None,
    epochs: int | None = None,
    seed: int | None = None,
    init: Annotated[Path | None, Option(help="A finished run whose weights to start from.")] = None,
    generator: Annotated[Path | None, Option(help="A finished run whose generator labels this store.")] = None,
    workers: Workers = 1,
    address: Address = None,
    device: Device = "auto",
    track: Annotated[bool, Option(help="Mirror the run to MLflow.")] = True,
) -> None:
    """Train a model on a store, and score it."""
    for change in changes or ():
        if "=" not in change:
            raise InputError(f"--set takes KEY=VALUE, such as model.width=256, not {change!r}.")
    keys = dict(change.split("=", 1) for change in changes or ())
    savqa.train(
        store,
        out,
        preset=preset,
        config=config,
        set=keys,
        graphs=graphs,
        epochs=epochs,
        seed=seed,
        init=init,
        generator=generator,
        workers=workers,
        address=address,
        device=device,
        track=track,
    )


@app.command()
def predict(
    run: Run,
    store: Store,
    split: Annotated[str, Option(help="Such as testdev.")],
    out: Annotated[Path, Option(help="The JSON file to write.")],
    graphs: Graphs = None,
    device: Device = "auto",
) -> None:
    """Answer a split's questions, in the official submission format."""
    print(f"Wrote {len(savqa.predict(run, store, split, out, graphs=graphs, device=device)):,} answers to {out}.")


@app.command()
def evaluate(
    run: Run,
    store: Store,
    split: Annotated[str | None, Option(help="By default testdev where the graphs allow, else val.")] = None,
    choices: Choices = None,
    graphs: Graphs = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a run on a split."""
    _show(savqa.evaluate(run, store, split, choices=choices, graphs=graphs, device=device), as_json)


@app.command()
def score(
    dataset: Dataset,
    questions: Annotated[Path, Argument(help="GQA's questions, or VQA-v2's annotations.")],
    predictions: Path,
    choices: Choices = None,
    as_json: Json = False,
) -> None:
    """Score a predictions file as the official script does."""
    _show(savqa.score(dataset, questions, predictions, choices=choices), as_json)


@app.command()
def ask(
    run: Run,
    photo: Path,
    question: str,
    top: Annotated[int, Option(help="How many answers to give.")] = 5,
    figure: Annotated[Path | None, Option(help="A picture of the boxes, the graph and the attention.")] = None,
    detector: Annotated[str | None, Option(help="Where the run's detector is, if it has moved.")] = None,
    vectors: Vectors = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Answer a question about a photo."""
    found = savqa.ask(run, photo, question, top=top, figure=figure, detector=detector, vectors=vectors, device=device)
    rows = [{"answer": answer, "probability": probability} for answer, probability in found]
    print(json.dumps(rows, indent=1) if as_json else "\n".join(f"{p:6.1%}  {answer}" for answer, p in found))


@app.command()
def ui(runs: Annotated[Path, Argument(help="The folder that holds your runs.")], port: int = 5000) -> None:
    """Serve the MLflow UI for a folder of runs, on this machine only."""
    from savqa.tracking import ui_command

    command, environment = ui_command(runs, port)
    print(f"MLflow is starting at http://127.0.0.1:{port}", flush=True)
    os.execve(command[0], command, environment)


def _show(scores: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(scores, indent=1) if as_json else describe(scores))


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"savqa: {error}")
