import re

from savqa.data.made_up.questions import QuestionMaker
from savqa.data.scene import SceneGraph

WORDS = ["cup", "table", "dog", "red", "wood", "on", "blue"]
SCENE = SceneGraph.annotated(WORDS, [[0, 0, 1, 1]] * 4, [0, 1, 2, 2], [(0, 3), (1, 4), (2, 3), (3, 6)], [(0, 5, 1)])


def test_questions_are_true_of_their_graph():
    made = QuestionMaker(["cup", "apple", "bus"], {"color": ["red", "blue"], "material": ["wood", "metal"]})(SCENE, 999)
    answers = {q.text: q.answer for q in made}
    assert answers["What is on the table?"] == "cup"
    assert answers["What is the blue object?"] == "dog"
    assert (answers["Is the cup red?"], answers["Is the table metal?"], answers["Is there a dog?"]) == (
        "yes",
        "no",
        "yes",
    )
    for q in made:
        if q.text.startswith("Is there"):
            assert q.answer == ("yes" if re.search("cup|table|dog", q.text) else "no")
    # Two dogs, and two red things: neither can be asked about.
    assert not [text for text in answers if "the dog" in text or "the red object" in text]
    assert {q.structural for q in made} == {"query", "verify", "choose", "logical"}


def test_an_empty_graph_has_no_questions():
    assert QuestionMaker(["cup", "bus"])(SceneGraph.annotated([]), 5) == []
