"""Workbooks with formulas and several sheets, and tables that describe students. The texts are our own."""

import io
import zipfile

import openpyxl
import pytest

import nli_spark


def workbook(sheets, hidden_rows=(), replacements=()):
    """Return a workbook's bytes. `replacements` edit its XML, to store what only a spreadsheet program would."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for number in hidden_rows:
            sheet.row_dimensions[number].hidden = True
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited := io.BytesIO(), "w") as target:
        for name in source.namelist():
            content = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            for old, new in replacements:
                content = content.replace(old, new)
            target.writestr(name, content)
    return edited.getvalue()


def test_a_formula_with_an_empty_result_is_an_empty_cell(folder, read):
    rows = [["text", "l1"], ["One.", "Thai"], ["=C3", "=D3"]]
    as_strings = [('r="A3"', 'r="A3" t="str"'), ('r="B3"', 'r="B3" t="str"')]
    assert read(folder({"a.xlsx": workbook({"A": rows}, replacements=as_strings)})) == [
        {"id": "row-1", "l1": "Thai", "text": "One."}
    ]


@pytest.mark.parametrize(
    ("header", "cell", "stored", "cause"),
    [
        ("author", '=LEFT(A2, FIND(" of mine", A2))', "", "'author' of row 2 is a formula with no stored result"),
        ("learner_code", "=A2", "0", "'learner_code' of row 2 is a formula with no stored result"),
        ("l1", "#REF!", "", "'l1' of row 2 holds #REF!"),
    ],
)
def test_a_formula_without_a_result_is_refused_in_a_column_that_is_used(folder, read, header, cell, stored, cause):
    def corpus(name):
        sheets = {"A": [["text", name], ["One.", cell]]}
        return folder({"a.xlsx": workbook(sheets, replacements=[("<v></v>", f"<v>{stored}</v>")])})

    with pytest.raises(nli_spark.InputError, match=cause):
        read(corpus(header))
    assert read(corpus("remark")) == [{"id": "row-1", "text": "One."}]


def test_an_essay_that_became_an_error_is_refused_in_csv_too(folder, read):
    with pytest.raises(nli_spark.InputError, match="'text' of row 3 holds #NAME"):
        read(folder({"a.csv": "text,l1\nOne.,Thai\n#NAME?,Thai\n"}))


@pytest.mark.parametrize(
    ("names", "settings", "field", "values"),
    [
        (["Thai", "ITA"], {}, "l1", ["Thai", "Italian"]),
        (["Thai", "ITA"], {"read.sheet": "ITA"}, "l1", ["Italian"]),
        (["Train", "Test"], {}, "split", ["train", "test"]),
        (["Mar", "May"], {}, "l1", [None, None]),
        (["Sheet1", "Sheet2"], {}, "l1", [None, None]),
        (["Monday", "Friday"], {"read.columns.prompt": "sheet"}, "prompt", ["Monday", "Friday"]),
    ],
)
def test_sheets_with_the_same_columns_are_one_table(folder, read, names, settings, field, values):
    sheets = {
        "About": [["Essays of two classes"]],
        names[0]: [["id", "text"], ["a", "One."]],
        names[1]: [["A title"], ["Text", "ID"], ["Two.", "b"]],
    }
    documents = read(folder({"a.xlsx": workbook(sheets)}), settings)
    assert [document.get(field) for document in documents] == values
    assert [document["id"] + document["text"] for document in documents] == ["aOne.", "bTwo."][-len(values) :]


def test_sheets_of_texts_with_different_columns_are_refused(folder, read):
    sheets = {"A": [["text", "l1"], ["One.", "Thai"]], "B": [["text", "mark"], ["Two.", 3]]}
    with pytest.raises(nli_spark.InputError, match="under different columns"):
        read(folder({"a.xlsx": workbook(sheets)}))


def test_a_row_of_totals_or_of_dashes_is_no_document(folder, read):
    table = "id,mark,text\n,-,\na,3,Total\nb,4,\nTotal,7,\n"
    assert [document["id"] for document in read(folder({"a.csv": table}))] == ["a", "b"]


def test_hidden_rows_are_read_and_counted_in_a_note(folder, read):
    rows = [["id", "text"], ["a", "One."], ["b", "Two."], ["c", "Three."]]
    assert len(read(folder({"a.xlsx": workbook({"A": rows}, hidden_rows=[3, 4])}))) == 3
    assert any("2 texts ('b' and 1 more) from rows that are hidden" in note for note in read.journal.notes)


@pytest.mark.parametrize(
    ("names", "column", "students", "pattern"),
    [
        (["s1_week1", "s1_week2", "s2_week1"], "student", ["S1", "S2"], None),
        (["071/first", "071/second", "072/first"], "id", ["71", "72"], None),
        (["Ann Lee - cats", "ann_lee dogs", "Bo van Dam - cats"], "name", ["Ann Lee", "Bo van Dam"], None),
        (["lee_71_901_a", "lee_LATE_71_902_b", "dam_72_903_a"], "Canvas number", ["71", "72"], None),
        (["s1", "s1 (2)", "s2"], "code", ["s1", "s2"], None),
        (["1_1", "1_2", "11_1"], "student", ["1", "11"], "{student}_*"),
        (["1_1_a", "1_1_b", "11_x"], "student", ["1", "11"], None),
        (["2_1", "1_1", "1_2"], "student_id", ["1", "2"], "*_{student_id}"),
    ],
)
def test_a_class_list_describes_essays_that_are_named_or_filed_by_student(
    folder, read, names, column, students, pattern
):
    files = {f"{name}.txt": f"Essay {number}." for number, name in enumerate(names)}
    files["class.csv"] = f"{column},l1\n{students[0]},Thai\n{students[1]},Czech\nabsent,Greek\n"
    documents = read(folder(files), {"read.path_pattern": pattern} if pattern else {})
    assert sorted((document["text"], document["l1"], document["author"]) for document in documents) == [
        ("Essay 0.", "Thai", students[0]),
        ("Essay 1.", "Thai", students[0]),
        ("Essay 2.", "Czech", students[1]),
    ]
    assert read.journal.warnings == []


def test_a_class_list_that_fits_the_names_in_two_ways_is_refused(folder, read):
    files = dict.fromkeys(["1_1.txt", "1_2.txt", "2_1.txt", "2_2.txt"], "An essay.")
    with pytest.raises(nli_spark.InputError, match="in several ways"):
        read(folder(files | {"class.csv": "student,l1\n1,Thai\n2,Czech\n"}))


@pytest.mark.parametrize("table", ["No,Name,L1\n1,Ann Lee,Thai\n2,Bo Dam,Czech\n", "band,meaning\n2,good\n1,poor\n"])
def test_row_numbers_and_unrelated_tables_are_not_matched_to_numbers_in_file_names(folder, read, table):
    with pytest.raises(nli_spark.InputError, match="names none of them"):
        read(folder({"lee_draft_1.txt": "One.", "dam_draft_1.txt": "Two.", "table.csv": table}))


def test_a_student_who_is_not_listed_does_not_get_the_row_of_a_namesake(folder, read):
    files = {f"{name} essay.txt": name for name in ("Ann Lee", "Ann Rossi", "Bo Dam")}
    documents = read(folder(files | {"class.csv": "First name,Surname,L1\nAnn,Lee,Thai\nBo,Dam,Czech\n"}))
    assert [document.get("l1") for document in documents] == ["Thai", None, "Czech"]


def test_a_class_list_may_have_a_sheet_for_each_l1(folder, read):
    sheets = {"Thai": [["student"], ["s1"]], "Czech": [["student"], ["s2"]]}
    documents = read(folder({"s1_a.txt": "One.", "s2_a.txt": "Two.", "class.xlsx": workbook(sheets)}))
    assert [document["l1"] for document in documents] == ["Thai", "Czech"]


@pytest.mark.parametrize(
    ("names", "table"),
    [
        (["009", "100"], "id,l1\n9,Thai\n100,Czech\n"),
        (["1", "2"], "id,l1\n001,Thai\n002,Czech\n"),
        (["01", "02"], "id,l1\n1.0,Thai\n2.0,Czech\n"),
        (["01", "02"], "id,score,l1\n1,2,Thai\n2,1,Czech\n"),
        (["01", "02"], "rank,file,l1\n2,01.txt,Thai\n1,02.txt,Czech\n"),
    ],
)
def test_file_names_match_ids_that_lost_or_gained_zeros(folder, read, names, table):
    documents = read(folder({f"{names[0]}.txt": "One.", f"{names[1]}.txt": "Two.", "table.csv": table}))
    assert {document["text"]: document["l1"] for document in documents} == {"One.": "Thai", "Two.": "Czech"}
