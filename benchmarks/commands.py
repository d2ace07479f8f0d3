"""Seconds of every command, and of its Python call once its imports are done. Prints a line for each.

    python benchmarks/commands.py FILES WORK [COMMAND]...

FILES is in GQA's layout, with graphs for train and val. Models are `tiny` and train for one epoch on true graphs, so as
to time all around the model; speed.py times the models, and ask.py `ask`. A command needs what those before it made.
"""

import csv
import json
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from measuring import SAVQA

CALL = """
import json, sys, time, savqa
function, (arguments, options) = getattr(savqa, sys.argv[1]), json.loads(sys.argv[2])
start = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""
files, work, *only = Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]
(work / "mirror").mkdir(parents=True, exist_ok=True)
server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=work / "mirror"))
threading.Thread(target=server.serve_forever, daemon=True).start()
for archive, pattern in (("questions1.2", "*_questions.json"), ("sceneGraphs", "*Graphs.json"), ("eval", "*.txt")):
    with ZipFile(work / "mirror" / f"{archive}.zip", "w") as packed:
        for path in files.glob(pattern):
            packed.write(path, path.name)
table, graphs = work / "questions.csv", files / "val_sceneGraphs.json"
with table.open("w", newline="") as file:
    asked = json.loads((files / "val_balanced_questions.json").read_text()).values()
    rows = ([q["imageId"], q["question"], q["answer"]] for q in asked)
    csv.writer(file).writerows([["image", "question", "answer"], *rows])


def commands(folder: Path) -> dict[str, tuple[list[Any], dict[str, Any]]]:
    store, run, answers = folder / "store", folder / "runs" / "run", folder / "answers.json"
    tiny = {"preset": "tiny", "graphs": "true", "epochs": 1}
    return {
        "download": (["gqa", folder / "fetched"], {"mirror": f"http://127.0.0.1:{server.server_port}"}),
        "prepare": (["gqa", files], {"out": store}),
        "train": ([store], {"out": run, **tiny}),
        "predict": ([run, store], {"split": "val", "out": answers}),
        "evaluate": ([run, store], {}),
        "score": (["gqa", files / "val_balanced_questions.json", answers], {}),
        "compare": ([run], {}),
        "errors": ([run, store], {"out": folder / "errors.html"}),
        "answer": ([table], {"graphs": graphs, "out": folder / "answers.csv"}),
        "prepare table": (["table", table], {"graphs": graphs, "out": folder / "table"}),
        "tune": ([store], {"out": folder / "runs" / "search", "trials": 2, **tiny}),
        "reproduce": ([store], {"out": folder / "tables", "size": "tiny", "only": "exp14"}),
    }


def output(*command: Any) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


for label, (arguments, options) in commands(work / "shell").items():
    if label in only or not only:
        name, start = label.split()[0], time.perf_counter()
        output(*SAVQA, name, *arguments, *(f"--{key}={value}" for key, value in options.items()))
        shell, call = time.perf_counter() - start, json.dumps(commands(work / "python")[label], default=str)
        print(f"{label:<14}{shell:>8.1f}{float(output(sys.executable, '-c', CALL, name, call)):>8.1f}", flush=True)
