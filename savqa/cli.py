"""The command line. Each command parses its arguments and calls one workflow."""

import errno
import gc
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import savqa
from savqa.exceptions import FOR_THE_USER, InputError, Stopped, counted
from savqa.presets import PRESETS
from savqa.reports.scores import describe

app = typer.Typer(help=savqa.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Dataset = Annotated[str, Argument(help="gqa, vqa2 or table")]
Store = Annotated[Path, Argument(help="A folder made by `prepare`.")]
Run = Annotated[Path, Argument(help="A folder made by `train`, or builtin:photos or builtin:graphs.")]
Preset = Annotated[str | None, Option(help=f"{', '.join(PRESETS)}. With --init, finetune by default.")]
Graphs = Annotated[str | None, Option(help="true or predicted. By default, what the run was trained on.")]
Workers = Annotated[int, Option(help="More than one works on Ray.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Address = Annotated[str | None, Option(help="A running Ray cluster to work on.")]
Choices = Annotated[Path | None, Option(help="GQA's choices file, for validity and plausibility.")]
Vectors = Annotated[Path | None, Option(help="A GloVe text file, in place of spaCy's vectors.")]
ConfigFile = Annotated[Path | None, Option(help="A JSON file of changes to the preset.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as model.width=256.")]
NewGraphs = Annotated[str | None, Option(help="true or predicted. By default, predicted if there are regions.")]
Moved = Annotated[str | None, Option(help="Where the run's detector is, if it has moved.")]
Init = Annotated[Path | None, Option(help="A finished run whose weights to start from.")]
Generator = Annotated[Path | None, Option(help="A finished run whose generator labels this store.")]
Photos = Annotated[Path | None, Option(help="The folder of a table's photos. By default, the table's own.")]
GraphFile = Annotated[Path | None, Option(help="A JSON file of a table's scene graphs.")]
Split = Annotated[str | None, Option(help="By default testdev where the graphs allow, else val.")]
Track = Annotated[bool, Option(help="Mirror the work to MLflow.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where the data, runs and report go.")] = Path("savqa-demo"),
    store: Annotated[Path | None, Option(help="Your own store, in place of toy scenes.")] = None,
    preset: Annotated[str | None, Option(help="By default: demo, or with --store, paper-quick.")] = None,
    workers: Annotated[int | None, Option(help="By default two, or one where two do not fit.")] = None,
    device: Device = "auto",
) -> None:
    """Execute the notebooks that tell the two papers, and write one HTML report."""
    _point_to(savqa.demo(out, store=store, preset=preset, workers=workers, device=device))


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
    folder: Annotated[Path, Argument(metavar="FOLDER|TABLE", help="The official files' folder, or the table.")],
    out: Annotated[Path, Option(help="The store to make.")],
    photos: Photos = None,
    graphs: GraphFile = None,
    splits: Annotated[str | None, Option(help="Such as train,val. By default, all that the folder holds.")] = None,
    max_images: Annotated[int | None, Option(help="Keep each split's first N images.")] = None,
    features: Annotated[list[Path] | None, Option(help="A feature file, or a folder of .npz files.")] = None,
    detector: Annotated[str | None, Option(help="owlvit, a folder that holds it, or none.")] = None,
    vectors: Vectors = None,
    workers: Workers = 1,
    address: Address = None,
    device: Device = "auto",
) -> None:
    """Turn questions into a store. Regions come from a feature file if there is one, else from the photos."""
    savqa.prepare(
        **dict[str, Any](locals(), splits=splits and [x.strip() for x in splits.split(",")], features=features or ())
    )


@app.command()
def train(
    store: Store,
    out: Annotated[Path, Option(help="The run to make or resume.")],
    preset: Preset = None,
    config: ConfigFile = None,
    set: Changes = None,
    graphs: NewGraphs = None,
    epochs: int | None = None,
    seed: int | None = None,
    seeds: Annotated[int | None, Option(help="Train so many runs, in OUT-seed0 and so on.")] = None,
    init: Init = None,
    generator: Generator = None,
    workers: Workers = 1,
    address: Address = None,
    device: Device = "auto",
    track: Track = True,
) -> None:
    """Train a model on a store, and score it."""
    trained = savqa.train(**dict[str, Any](locals(), set=_keys(set)))
    if seeds and trained[0].scores:
        print(savqa.compare(trained))


@app.command()
def tune(
    store: Store,
    out: Annotated[Path, Option(help="The search to make or resume.")],
    trials: int = 16,
    space: Annotated[Path | None, Option(help="A JSON file of values or ranges for config keys.")] = None,
    target: Annotated[str, Option(help="model or sns: whose held-out accuracy counts.")] = "model",
    preset: Annotated[str | None, Option(help="As for `train`. With --target sns, paper-small by default.")] = None,
    config: ConfigFile = None,
    set: Changes = None,
    graphs: NewGraphs = None,
    epochs: int | None = None,
    seed: int | None = None,
    init: Init = None,
    generator: Generator = None,
    workers: Annotated[int, Option(help="For each trial. As many trials run at once as fit.")] = 1,
    address: Address = None,
    device: Device = "auto",
    track: Track = True,
) -> None:
    """Search config keys with Ray Tune, on held-out training images."""
    search = savqa.tune(**dict[str, Any](locals(), set=_keys(set)))
    command = ["savqa", "train", store, "--config", search.path / "best.json", "--out", f"{search.path}-best"]
    command += [word for option, run in search.manifest.get("lenders", {}).items() for word in (f"--{option}", run)]
    print(f"Train the best with: {shlex.join(map(str, command))}")


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="Runs, or files of predictions. The first is the one to beat.")],
    out: Annotated[Path | None, Option(help="A .csv, .md or .tex file for the accuracies.")] = None,
    store: Annotated[Path | None, Option(help="A store to score them all on.")] = None,
    split: Split = None,
    device: Device = "auto",
    figure: Annotated[Path | None, Option(help="A picture of their curves.")] = None,
) -> None:
    """Show runs side by side, and test whether they differ."""
    print(savqa.compare(**locals()), *[f"Wrote {out}."] if out else [], sep="\n\n")


@app.command()
def reproduce(
    store: Store,
    out: Annotated[Path, Option(help="Where the runs and the report go.")],
    size: Annotated[str, Option(help="tiny, quick, small or full.")] = "small",
    seeds: Annotated[int | None, Option(help="For the headline rows. By default 3, or 1 at the size tiny.")] = None,
    only: Annotated[list[str] | None, Option(help="A table, experiment or notebook, such as table2.")] = None,
    workers: Annotated[
        int | None, Option(help="Experiments at a time. By default one a GPU, or else one a core.")
    ] = None,
    address: Address = None,
    device: Device = "auto",
) -> None:
    """Train both papers' experiments, execute every notebook, and write one HTML report."""
    _point_to(savqa.reproduce(**dict[str, Any](locals(), only=only or ())))


@app.command()
def predict(
    run: Run,
    store: Store,
    out: Annotated[Path, Option(help="A .json submission, or a .csv, .xlsx or .parquet table.")],
    split: Split = None,
    graphs: Graphs = None,
    device: Device = "auto",
) -> None:
    """Answer a split's questions."""
    answers = savqa.predict(run, store, split, out, graphs=graphs, device=device)
    print(f"Wrote {counted(len(answers), 'answer')} to {out}.")


@app.command()
def evaluate(
    run: Run,
    store: Store,
    split: Split = None,
    choices: Choices = None,
    noise: Annotated[str | None, Option(help="image, question or both.")] = None,
    graphs: Graphs = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a run on a split."""
    _show(savqa.evaluate(run, store, split, choices=choices, noise=noise, graphs=graphs, device=device), as_json)


@app.command()
def errors(
    run: Run,
    store: Store,
    out: Annotated[Path, Option(help="The HTML file to write.")],
    split: Split = None,
    graphs: Graphs = None,
    device: Device = "auto",
) -> None:
    """Write a page of a run's errors, with their images."""
    print(f"Wrote {savqa.errors(**locals())}.")


@app.command()
def answer(
    table: Annotated[Path, Argument(help="CSV, TSV, JSON Lines, Parquet or xlsx, with columns image and question.")],
    out: Annotated[Path, Option(help="The table to write, in any of those formats.")],
    photos: Photos = None,
    graphs: GraphFile = None,
    run: Annotated[Path | None, Option(help="By default, the built-in run that fits.")] = None,
    detector: Moved = None,
    vectors: Vectors = None,
    device: Device = "auto",
) -> None:
    """Answer each row of a table. The same command resumes."""
    print(f"Wrote {counted(len(savqa.answer(**locals())), 'row')} to {out}.")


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
    arguments: Annotated[
        list[str],
        Argument(
            metavar="[RUN] PHOTO|GRAPH.json QUESTION", help="Without RUN, the built-in run that fits the file answers."
        ),
    ],
    top: Annotated[int, Option(help="How many answers to give.")] = 5,
    figure: Annotated[Path | None, Option(help="A picture of the boxes, the graph and the attention.")] = None,
    detector: Moved = None,
    vectors: Vectors = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Answer a question about a photo or a scene graph."""
    if len(arguments) not in (2, 3):
        raise InputError(
            'ask takes a photo and a question in quotes, as in: savqa ask photo.jpg "What is on the table?"'
        )
    gc.disable()  # One question leaves no garbage, and looking for some among the libraries takes over a second.
    found = savqa.ask(*arguments, top=top, figure=figure, detector=detector, vectors=vectors, device=device)
    streams = {name: dict(own) for name, own in found.streams.items()}
    rows = [{"answer": answer, "probability": p, "notes": found.notes, "streams": streams} for answer, p in found]
    lines = [*(f"{p:6.1%}  {answer}" for answer, p in found), *(f"Note: {note}" for note in found.notes)]
    print(json.dumps(rows, indent=1) if as_json else "\n".join(lines))


@app.command()
def graph(
    photos: list[Path],
    run: Annotated[Path, Option(help="The run whose detector and generator to use.")] = Path("builtin:photos"),
    out: Annotated[Path | None, Option(help="The JSON file to write, in place of printing it.")] = None,
    figure: Annotated[Path | None, Option(help="A picture of the boxes and the graph.")] = None,
    detector: Moved = None,
    vectors: Vectors = None,
    device: Device = "auto",
) -> None:
    """Make photos' scene graphs, in GQA's layout and with confidences."""
    graphs = savqa.graph(**locals())
    print(f"Wrote {out}." if out else json.dumps(graphs, indent=1))


@app.command()
def ui(runs: Annotated[Path, Argument(help="The folder that holds your runs.")], port: int = 5000) -> None:
    """Serve the MLflow UI for a folder of runs, on this machine only."""
    from savqa.training.mirror import ui_command

    command, environment, address = ui_command(runs, port)
    print(f"MLflow is starting at {address}", flush=True)
    os.execve(command[0], command, environment)


def _keys(changes: list[str] | None) -> dict[str, str]:
    for change in changes or ():
        if "=" not in change:
            raise InputError(f"--set takes KEY=VALUE, such as model.width=256, not {change!r}.")
    return dict(change.split("=", 1) for change in changes or ())


def _point_to(report: Path) -> None:
    ui = [Path(sys.executable).with_name("savqa"), "ui", report.with_name("runs")]
    print(f"Report:    {report}\nMLflow UI: {shlex.join(map(str, ui))}")


def _show(scores: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(scores, indent=1) if as_json else describe(scores))


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (*FOR_THE_USER, Stopped) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(f"savqa: {error}. Make room, and the same command goes on from what is saved.")
        sys.exit(f"savqa: {error}")
