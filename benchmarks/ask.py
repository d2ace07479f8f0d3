"""builtin:photos beside transformers' BLIP, as whole processes and with empty caches of photos. Run it idle.

python benchmarks/ask.py FILES    # a folder with GQA's test-dev questions and their photos
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import SAVQA, measure

from savqa.files import cache_folder

BLIP = [sys.executable, Path(__file__).with_name("blip.py"), "ask"]
SAMPLE = 40  # questions that BLIP is timed on. Each takes as long.

files = Path(sys.argv[1])
entries = list(json.loads((files / "testdev_balanced_questions.json").read_text()).values())
photo, questions = files / "images" / f"{entries[0]['imageId']}.jpg", [entry["question"] for entry in entries[:SAMPLE]]

with tempfile.TemporaryDirectory() as work:
    os.environ.setdefault("HF_HOME", str(cache_folder().with_name("huggingface")))
    os.environ["XDG_CACHE_HOME"] = work
    commands = {"savqa": [*SAVQA, "ask"], "BLIP": BLIP}
    rounds = [{name: measure([*x, photo, questions[0]]) for name, x in commands.items()} for _ in range(4)]
    print("The very first question:", rounds[0])
    cold = {name: statistics.median(found[name]["seconds"] for found in rounds[1:]) for name in commands}
    print("One question:", cold, rounds[-1])

    each = (measure([*BLIP, photo, *questions])["seconds"] - cold["BLIP"]) / (SAMPLE - 1)
    print(f"BLIP: {each:.2f} s a question, and so {cold['BLIP'] + each * (len(entries) - 1):.0f} s for test-dev")
    store, out = Path(work, "store"), Path(work, "answers.json")
    print("prepare:", measure([*SAVQA, "prepare", "gqa", files, "--out", store, "--splits", "testdev"]))
    print("predict:", measure([*SAVQA, "predict", "builtin:photos", store, "--split", "testdev", "--out", out]))

    import savqa

    asker, seconds = savqa.Asker(), []
    for shown, question in [(photo, question) for question in questions] + [
        (files / "images" / f"{image}.jpg", questions[0]) for image in sorted({x["imageId"] for x in entries})[:9]
    ]:
        start = time.perf_counter()
        asker(shown, question)
        seconds.append(time.perf_counter() - start)
    print(f"A further question: {statistics.median(seconds[1:SAMPLE]):.3f} s")
    print(f"A further photo: {statistics.median(seconds[SAMPLE:]):.2f} s")
