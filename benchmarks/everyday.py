"""Everyday questions about two small graphs, through `ask`. It prints those that a run gets wrong.

    python benchmarks/everyday.py RUN...

The graphs, questions and answers are model-written. They guided work on the question maker, so they are a check and
no held-out test.
"""

import re
import sys

import savqa

ROOM = [
    ("dog", "black", 20, 250, 140, 120),
    ("dog", "brown", 180, 260, 130, 110),
    ("cat", "white", 420, 280, 70, 60),
    ("table", "wood", 470, 200, 160, 200),
]
OF_THE_ROOM = """
    Is there no cat? = no | Does it look like there is a table anywhere? = yes | Are all the dogs black? = no
    How many dogs are there? = 2 | Which animal is closest to the table? = cat | What color is the elephant? = none
    Is there no elephant? = yes | How many animals are there? = 3 | How many horses are there? = 0
    Is there neither a cow nor a horse? = yes | Is there neither a cow nor a cat? = no
    Are there more dogs than cats? = yes | Are there fewer dogs than tables? = no
    Are there more cats than dogs? = no | Are any of the dogs brown? = yes | Is any dog white? = no
    Are both dogs brown? = no | Is the cat the only animal? = no | What is the largest object? = table
    Which animal is the smallest? = cat | Could you please tell me whether there's a dog? = yes | any cats? = yes
    How mny dogs are ther? = 2 | Is thre a tabel? = yes | Is there a dog that is not black? = yes
    Is there a dog but no cat? = no | Is there a dog and no bird? = yes | Are there exactly two dogs? = yes
    Are there three dogs? = no | Is there any furniture? = yes | Is there a vehicle? = no
    What is the table made of? = wood | Is the cat not black? = yes | Are there as many cats as tables? = yes
    What color is the dog on the left? = black | How many black dogs are there? = 1 | Are all the animals dogs? = no
    Is it true that there are no dogs? = no"""
STREET = [
    ("man", "tall standing", 50, 50, 120, 380),
    ("woman", "sitting", 300, 150, 130, 260),
    ("shirt", "blue", 60, 120, 100, 120),
    ("hair", "long blond", 320, 150, 80, 90),
    ("bench", "green wood", 260, 280, 300, 150),
    ("umbrella", "red open", 280, 60, 200, 100),
    ("car", "silver parked", 520, 180, 110, 70),
    ("car", "red", 420, 190, 90, 60),
    ("bus", "yellow large", 170, 100, 150, 120),
    ("apple", "red", 500, 270, 20, 20),
    ("apple", "green", 525, 270, 20, 20),
    ("apple", "red", 475, 270, 20, 20),
    ("sky", "cloudy", 0, 0, 640, 90),
]
EDGES = [(0, "wearing", 2), (0, "looking at", 1), (1, "sitting on", 4), (1, "holding", 5), (3, "of", 1)]
EDGES += [(9, "on", 4), (10, "on", 4), (11, "on", 4)]
OF_THE_STREET = """
    How long is the hair? = long | What is the woman doing? = sitting | Where is the woman? = bench
    Where are the apples? = bench | How many apples are there? = 3 | How many red apples are on the bench? = 2
    How many vehicles can you see? = 3 | How many people are there? = 2 | Are all the apples red? = no
    Are all the apples on the bench? = yes | Are there more apples than cars? = yes
    Are there more buses than cars? = no | Is the man not wearing a shirt? = no | Is the man wearing a hat? = no
    Is the woman not holding an umbrella? = no | Who is holding the umbrella? = woman
    Which vehicle is the largest? = bus | What fruit is there? = apple | What's the weather like? = cloudy
    Is there a car that isn't red? = yes | Is there a bus which is not yellow? = no
    Is the umbrella neither blue nor green? = yes | Is there no truck and no bicycle? = yes
    Is there no truck or no car? = yes | umbrella color? = red | I was wondering what the man is wearing. = shirt
    Would you mind telling me how many cars there are? = 2 | Is the bus the only yellow thing? = yes
    Which vehicle is nearest to the man? = bus | Isn't there a bench? = yes
    Is the man taller than the woman? = yes | What colour is the man's shirt? = blue | Is nobody sitting? = no
    Do the cars have the same color? = no | Are there at least two cars? = yes | Is there only one bus? = yes
    Is there more than one bus? = no"""


def graph(things, edges=()):
    objects = {
        str(n): {"name": name, "attributes": attributes.split(), "relations": [], **dict(zip("xywh", box, strict=True))}
        for n, (name, attributes, *box) in enumerate(things)
    }
    for subject, name, target in edges:
        objects[str(subject)]["relations"].append({"name": name, "object": str(target)})
    return {"width": 640, "height": 480, "objects": objects}


CASES = [
    (scene, *line.strip().split(" = "))
    for scene, lines in ((graph(ROOM), OF_THE_ROOM), (graph(STREET, EDGES), OF_THE_STREET))
    for line in re.split(r"[|\n]", lines.strip())
]
for run in sys.argv[1:]:
    asker = savqa.Asker(run)
    given = [(question, *asker(scene, question)[0], answer) for scene, question, answer in CASES]
    wrong = [f"  {question} {ours} {p:.2f}, not {answer}" for question, ours, p, answer in given if ours != answer]
    print(f"{run}: {len(CASES) - len(wrong)} of {len(CASES)}", *wrong, sep="\n")
