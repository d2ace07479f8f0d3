"""Tables as people save them."""

import csv

import openpyxl
import pandas as pd
import pytest
from PIL import Image

import savqa
from savqa.data.datasets.sheets import SUFFIXES, read_sheet, text_of, write_sheet
from savqa.data.datasets.table import PhotoFolder, QuestionTable

ROWS = [["007", "a.jpg", "Which country, if any?", "NA"], ["8", "b.jpg", 'Is it "café"?', "None"]]
COLUMNS = ["id", "image", "question", "answer"]
CLEAN = 'id,image,question,answer\n007,a.jpg,"Which country, if any?",NA\n8,b.jpg,"Is it ""café""?",None\n'
SEMICOLONS = 'id;image;question;answer\r\n007;a.jpg;Which country, if any?;NA\r\n8;b.jpg;"Is it ""café""?";None'
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "marked": f"\ufeff{CLEAN}",
    "capitals": CLEAN.replace("id,image,question,answer", "ID, Image ,QUESTION,Answer"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "title": f"My image, question and answer list; 2024\n\n{SEMICOLONS}",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
}


def cells(sheet):
    frame = read_sheet(sheet)
    return list(frame.columns), frame.map(text_of).to_numpy().tolist()


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_csv_as_it_is_saved(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert cells(tmp_path / "t.csv") == (COLUMNS, ROWS)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_keeps_its_text(suffix, tmp_path):
    write_sheet(pd.DataFrame(ROWS, columns=COLUMNS), tmp_path / f"t{suffix}", suffix)
    assert cells(tmp_path / f"t{suffix}") == (COLUMNS, ROWS)


def test_a_workbook_with_a_title_numbers_and_another_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    for row in (["Survey"], [], ["Image", "Question", "Answer"], [7, "How many?", 2.0], [], ["b", "What?", None]):
        page.append(row)
    book.save(tmp_path / "t.xlsx")
    assert cells(tmp_path / "t.xlsx")[1] == [["7", "How many?", "2"], ["b", "What?", ""]]
    assert list(read_sheet(tmp_path / "t.xlsx").index) == [4, 6]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("t.csv", b"photo,question\na,b\n", "no column 'image'. Its columns are 'photo', 'question'"),
        ("t.csv", b"image,question\na.jpg,Red, or blue?\n", "row 2, has more cells"),
        ("t.csv", b'image,question\na.jpg,"Is it red?\nb.jpg,And this?\n', "stray quote"),
        ("t.csv", b"image,question,Image\na,b,c\n", "two columns 'image'"),
        ("t.csv", b"image,question\n", "no rows"),
        ("t.csv", b"", "no column"),
        ("t.xlsx", CLEAN.encode(), "damaged"),
        ("t.parquet", CLEAN.encode(), "damaged"),
        ("t.jsonl", b'{"image": "a", "question"', "damaged"),
        ("t.xls", b"", r"Save it as one of .*\.xlsx"),
    ],
)
def test_a_bad_table_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(savqa.InputError, match=message):
        read_sheet(tmp_path / name)


def test_no_cell_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=A1": ["=1+1", " @SUM(A1)", "-2+3", "-5", "bell\a"]})
    write_sheet(frame, tmp_path / "t.csv", ".csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=A1", "'=1+1", "' @SUM(A1)", "'-2+3", "-5", "bell\a"]
    write_sheet(frame, tmp_path / "t.xlsx", ".xlsx")
    found = [(cell.value, cell.data_type) for [cell] in openpyxl.load_workbook(tmp_path / "t.xlsx").active]
    assert found[:2] == [("=A1", "s"), ("=1+1", "s")] and {kind for _, kind in found} == {"s"}


def test_val_is_drawn_by_photo_whatever_it_is_called(tmp_path):
    for n in range(30):
        Image.new("RGB", (8, 8), (8 * (n // 2), 0, 0)).save(tmp_path / f"IMG_{n}.PNG")  # each twice
    rows = [(form.format(n), "What?", " Red. ") for form in ("IMG_{}", "img_{}.png") for n in range(30)]

    def splits(rows):
        table = QuestionTable.of(pd.DataFrame(rows, columns=COLUMNS[1:]), PhotoFolder(tmp_path, None))
        assert {(*q.answers,) for found in table.questions.values() for q in found} == {(("red", 1),)}
        return {name: {q.image for q in found} for name, found in table.questions.items()}

    found = splits(rows)
    assert found == splits(rows[::-1]) and len(found["train"]) + len(found["val"]) == 30 and len(found["val"]) == 6
    assert all((f"IMG_{n}.PNG" in found["val"]) == (f"IMG_{n + 1}.PNG" in found["val"]) for n in range(0, 30, 2))
    assert {name: len(images) for name, images in splits([rows[0], rows[2]]).items()} == {"train": 1, "val": 1}


def test_predictions_without_ids_are_matched_by_their_questions(tmp_path):
    rows = [["a", "=1+1", "2"], ["a", "Is it?", True], ["b", "Is it?", "no"], ["b", "Is it?", "no"]]
    table = pd.DataFrame(rows, columns=COLUMNS[1:])
    write_sheet(table, tmp_path / "asked.xlsx", ".xlsx")
    write_sheet(table.assign(prediction=["2", "yes", "no", "no"])[::-1], tmp_path / "sorted.csv", ".csv")
    assert savqa.score("table", tmp_path / "asked.xlsx", tmp_path / "sorted.csv")["accuracy"] == 100
    (tmp_path / "bare.csv").write_text("prediction\n2\nyes\nno\nno\n")
    with pytest.raises(savqa.InputError, match="Add the column id"):
        savqa.score("table", tmp_path / "asked.xlsx", tmp_path / "bare.csv")
