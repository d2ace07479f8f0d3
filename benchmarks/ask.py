"""Seconds that a loaded run takes for the first question on a photo, and for a further one.

python benchmarks/ask.py RUN PHOTO...
"""

import sys
import time

import savqa

start = time.perf_counter()
asker = savqa.Asker(sys.argv[1])
print(f"load {time.perf_counter() - start:.1f}")
for photo in sys.argv[2:]:
    for question in ("What is in the picture?", "What color is the shirt to the left of the man?", "Is there a dog?"):
        start = time.perf_counter()
        asker(photo, question)
        print(f"{time.perf_counter() - start:.3f}", end=" ")
    print(photo)
