"""Tests of reading tables, JSON, Parquet and folders of text files."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from nli_spark.errors import InputError
from tests.helpers import HERE_AND_ON_EXECUTORS

EXPECTED = [
    {"id": "007", "l1": "no", "text": 'She said "hi"; then,\nleft the café.'},
    {"id": "010", "l1": "NA", "text": "=Plain"},
]
CSV = 'id,text,l1\n007,"She said ""hi""; then,\nleft the café.",no\n010,=Plain,NA\n'
NO_L1_MAPPING = {"l1.map": False}


def workbook(*sheets):
    book = Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"]:
            cell.number_format = "000"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


SHEET = [
    ["My essays"],
    [],
    ["ID", "Essay ", "Mother Tongue"],
    *([int(document["id"]), document["text"], document["l1"]] for document in EXPECTED),
]
FILE_VARIANTS = {
    "clean.csv": CSV,
    "bom-crlf.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": 'sep=;\nid;text;l1\n007;"She said ""hi""; then,\nleft the café.";no\n010;=Plain;NA\n',
    "tabs.tsv": 'id\ttext\tl1\n007\t"She said ""hi""; then,\nleft the café."\tno\n010\t=Plain\tNA',
    "titled.csv": "Essay,,\nCollected, in May\n\n" + CSV.replace("\n010", "\n,,\n\n010") + ",,\n",
    "headers.csv": CSV.replace("id,text,l1", " ID , Essay,Native_Language ").replace(",no", ", no "),
    "joined.csv": CSV.replace("\n010", "\nid,text,l1\n010"),
    "book.xlsx": workbook([["Notes"]], SHEET),
    "array.json": json.dumps(EXPECTED, indent=1),
    "wrapped.json": json.dumps({"name": "mine", "essays": EXPECTED}),
    "by-id.json": json.dumps(
        {document["id"]: {"text": document["text"], "l1": document["l1"]} for document in EXPECTED}
    ),
    "pandas.json": json.dumps({name: dict(enumerate(document[name] for document in EXPECTED)) for name in EXPECTED[0]}),
    "lines.json": "\n".join(map(json.dumps, EXPECTED)),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, EXPECTED)).replace('"l1"', '"L1"', 1),
    "old-mac.jsonl": "\r".join(map(json.dumps, EXPECTED)),
    "one-line.jsonl": "".join(map(json.dumps, EXPECTED)),
    "table.parquet": parquet(EXPECTED),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_common_variants_of_a_file_are_read_like_the_clean_file(folder, read, name):
    assert read(folder({name: FILE_VARIANTS[name]}) / name, NO_L1_MAPPING) == EXPECTED


@pytest.mark.parametrize("name", ["titled.csv", "book.xlsx", "array.json", "lines.jsonl", "table.parquet"])
@pytest.mark.spark
def test_the_executors_read_the_same_documents_as_the_driver(folder, read, name):
    assert read(folder({name: FILE_VARIANTS[name]}), NO_L1_MAPPING, on_executors=True) == EXPECTED


@pytest.mark.spark
def test_the_executors_read_whole_files_from_hadoop(mounted, read):
    (mounted / "whole [1]" / "de").mkdir(parents=True)
    (mounted / "whole [1]" / "de" / "a 1%.txt").write_text("Hello")
    assert read("viewfs://test/data/whole [1]", on_executors=True) == [
        {"id": "de/a 1%", "l1": "German", "text": "Hello"}
    ]


@pytest.mark.parametrize("on_executors", HERE_AND_ON_EXECUTORS)
def test_a_missing_id_is_generated_from_the_file_name_and_row_number(folder, read, on_executors):
    root = folder(
        {
            "a.csv": "Title\n\ntext,l1\none,x\n\ntwo,x\n",
            "b.jsonl": '\n{"text": "three"}\n\n{"text": "four"}',
            "._a.csv": "junk",
        }
    )
    text_by_id = {document["id"]: document["text"] for document in read(root, on_executors=on_executors)}
    assert text_by_id == {"a.csv:row-1": "one", "a.csv:row-2": "two", "b.jsonl:row-1": "three", "b.jsonl:row-2": "four"}


def test_columns_can_be_mapped_by_name_and_any_column_can_be_filtered_on(folder, read):
    root = folder({"a.csv": "id,Aufsatz,Sprache,Course No.\np1,one,x,A\np1,two,y,a\np2,three,y,B\n"})
    columns = {"text": "aufsatz", "l1": "Sprache", "author": "id"}
    assert read(root, {"read.columns": columns, "filter.where": {"course no": "A"}}) == [
        {"id": "row-1", "author": "p1", "l1": "x", "text": "one"},
        {"id": "row-2", "author": "p1", "l1": "y", "text": "two"},
    ]
    assert read.journal.dropped == {"--where course no": 1}


@pytest.mark.parametrize(("prefix", "split"), [("", {}), ("texts/", {}), ("train/", {"split": "train"})])
def test_folder_names_give_the_l1s_of_text_files(folder, read, prefix, split):
    files = {f"{prefix}German/1.txt": "\ufeffOne\r\n", f"{prefix}french/1.TXT": "Two", "README.txt": "Not an essay"}
    files |= {"test/German/2.txt": "Three"} if split else {}
    assert read(folder(files))[-2:] == [
        {"id": f"{prefix}German/1", "l1": "German", "text": "One"} | split,
        {"id": f"{prefix}french/1", "l1": "French", "text": "Two"} | split,
    ]


def test_a_metadata_table_describes_a_folder_of_texts(folder, read):
    table = "Document;Native Language;Topic\n01.txt;German;cars\n02;French;cats\n04.txt;French;cats\n"
    assert read(folder({"meta.csv": table, "texts/01.txt": "One", "texts/02.txt": "Two", "texts/03.txt": "Three"})) == [
        {"id": "texts/01", "l1": "German", "prompt": "cars", "text": "One"},
        {"id": "texts/02", "l1": "French", "prompt": "cats", "text": "Two"},
        {"id": "texts/03", "text": "Three"},
    ]
    assert "'04.txt'" in read.journal.warnings[0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "text\ncafé\n"), ("a.txt", "café"), ("a.jsonl", '{"text": "café"}')]
)
def test_another_encoding_is_never_guessed_and_can_be_named(folder, read, name, content, encoding):
    path = folder({name: content.encode(encoding)}) / name
    with pytest.raises(InputError, match=f"{name}: the text is not UTF-8.*--encoding"):
        read(path)
    assert read(path, {"read.encoding": encoding})[0]["text"] == "café"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "id,text,l1\n1,one, two,x\n"}, "line 2 has 4 cells, and the header has 3"),
        ({"a.csv": "id,text,l1\n1,one\ntwo,x\n"}, "line 2 has 2 cells"),
        ({"a.csv": 'id,text\n1,ok\n2,"never closed\n3,lost\n'}, "line 3 does not end.*read.quotes=false"),
        ({"a.csv": "id,text,l1,notes\n1,Well, yes,x,\n2,No,y,\n"}, "line 2 has 5 cells"),
        ({"a.tsv": 'l1\ttext\nx\t"Go\ny\tNo\nz\tStop"\n'}, "line 2 does not end.*read.quotes=false"),
        ({"M\udcfcller.txt": "Hi"}, "is not UTF-8. Rename"),
        ({"a.csv": "text,text\na,b\n"}, "could each be the text"),
        ({"a.csv": "text,mother tongue,first language\na,b,c\n"}, "--column l1=NAME"),
        ({"a.csv": "id,Aufsatz\n1,a\n"}, "only 'id', 'Aufsatz'.*--column text=NAME"),
        ({"a.csv": "id,text\n1,a\n1,b\n"}, "repeated.*--column author=NAME"),
        ({"a.jsonl": '{"text": "a"}\n{"text": "b",}\n'}, "line 2, column"),
        ({"a.json": '[{"text": "a", "text": "b"}]'}, "'text' twice"),
        ({"a.xlsx": workbook(SHEET, [["text"], ["One."]])}, "read.sheet"),
        ({"a.xlsx": b"not a workbook"}, "not a whole .xlsx"),
        ({"a.csv": CSV, "b.txt": "stray"}, "--format texts or --format table"),
        ({"a.docx": b"PK"}, "not a whole .docx"),
        ({"a.pdf": b"%PDF"}, "Found no corpus.*as .docx or .txt"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(folder, read, files, message):
    with pytest.raises(InputError, match=message):
        read(folder(files))


def test_quotation_marks_can_be_read_as_plain_text(folder, read):
    assert read(folder({"a.tsv": 'text\tl1\n"Hi" he said\tx\n'}), {"read.quotes": False})[0]["text"] == '"Hi" he said'


@pytest.mark.parametrize("on_executors", HERE_AND_ON_EXECUTORS)
def test_partition_folders_supply_their_columns(folder, read, on_executors):
    parts = {
        f"split={split}/year=2020/part-0.parquet": parquet([{"id": split, "text": "Hi"}])
        for split in ("Training", "test")
    }
    assert read(folder(parts), {"filter.where.year": "2020"}, on_executors) == [
        {"id": "Training", "split": "train", "text": "Hi"},
        {"id": "test", "split": "test", "text": "Hi"},
    ]


@pytest.mark.spark
def test_parquet_files_may_differ_in_their_columns_on_the_executors_too(folder, read):
    root = folder(
        {"a.parquet": parquet([{"id": 1, "essay": "One"}]), "b.parquet": parquet([{"id": "b", "text": "Two"}])}
    )
    assert read(root, on_executors=True) == [{"id": "1", "text": "One"}, {"id": "b", "text": "Two"}]


def test_two_candidate_file_name_columns_require_an_explicit_choice(folder, read):
    root = folder({"meta.csv": "No,Script,L1\n1,2,x\n2,1,y\n", "1.txt": "One", "2.txt": "Two"})
    with pytest.raises(InputError, match="'No', 'Script' could each name the files"):
        read(root)
    assert [(document["l1"], document["text"]) for document in read(root, {"read.columns.id": "script"})] == [
        ("y", "One"),
        ("x", "Two"),
    ]


def test_folder_names_give_the_l1_when_the_metadata_table_has_none(folder, read):
    root = folder(
        {
            "topics.csv": "file,topic\ndriving_license.txt,cars\n",
            "val/German/driving_license.txt": "One",
            "train/x/2.txt": "Two",
        }
    )
    assert read(root)[1] == {
        "id": "val/German/driving_license",
        "l1": "German",
        "split": "dev",
        "prompt": "cars",
        "text": "One",
    }


def test_an_index_beside_a_folder_named_original_is_not_mistaken_for_toefl11(folder, read):
    assert (
        read(folder({"index.csv": "filename,l1,gender\na.txt,German,female\n", "original/a.txt": "One"}))[0]["l1"]
        == "German"
    )


def test_a_single_json_record_is_not_mistaken_for_a_wrapper_object(folder, read):
    record = {"id": "a", "text": "Essay", "corrections": [{"text": "Fix"}]}
    assert read(folder({"a.jsonl": json.dumps(record)})) == [{"id": "a", "text": "Essay"}]
