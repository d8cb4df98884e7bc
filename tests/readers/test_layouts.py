"""Tests that each corpus layout gives the same three essays on both runners. The texts are our own."""

import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from openpyxl import Workbook

from nli_spark.errors import InputError

ESSAYS = [
    ("German", 'We "must" the early train take, always.'),
    ("German", "He has a café in the old town."),
    ("Polish", "In winter is very cold in my city."),
]
ROWS = [{"l1": l1, "text": text} for l1, text in ESSAYS]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def table(row, header="", quote='""'):
    rows = (row.format(n=number, l1=l1, text=text.replace('"', quote)) for number, (l1, text) in enumerate(ESSAYS, 1))
    return header + "\n".join(rows) + "\n"


def files(name, content="{text}", make=str):
    numbered = enumerate(ESSAYS, 1)
    return {name.format(n=n, l1=l1): make(content.format(n=n, l1=l1, text=text)) for n, (l1, text) in numbered}


def written_bytes(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(contents):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in contents.items():
                archive.writestr(name, data)

    return written_bytes(write)


def zipped_on_a_mac(contents):
    """Return a zip archive whose file names are UTF-8 but are not flagged as such, as macOS writes them."""
    data = bytearray(zipped(contents))
    for header, flags in ((rb"PK\x03\x04", 7), (rb"PK\x01\x02", 9)):
        for match in re.finditer(header, bytes(data)):
            data[match.start() + flags] &= ~8
    return bytes(data)


def as_strict_ooxml(package):
    with zipfile.ZipFile(io.BytesIO(package)) as archive:
        transitional_namespace = (
            rb"http://schemas.openxmlformats.org/(spreadsheetml|wordprocessingml|officeDocument)/2006/"
        )
        return zipped(
            {
                name: re.sub(transitional_namespace, rb"http://purl.oclc.org/ooxml/\1/", archive.read(name))
                for name in archive.namelist()
            }
        )


def docx_with_hidden_content(text):
    document, (first, _, rest) = Document(), text.partition(" ")
    document.styles.add_style("Unseen", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Also unseen", WD_STYLE_TYPE.CHARACTER).base_style = document.styles["Unseen"]
    paragraph = document.add_paragraph()
    ruby = f"<w:rt><w:r><w:t>reading</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>{first}</w:t></w:r></w:rubyBase>"
    field = "<w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent><w:r><w:t>Hier klicken</w:t></w:r></w:sdtContent>"
    paragraph._p.append(parse_xml(f"<w:r {nsdecls('w')}><w:ruby>{ruby}</w:ruby></w:r>"))
    paragraph._p.append(parse_xml(f"<w:sdt {nsdecls('w')}>{field}</w:sdt>"))
    kind = '<w:sdtPr><w:docPartObj><w:docPartGallery w:val="Table of Contents"/></w:docPartObj></w:sdtPr>'
    contents = "<w:sdtContent><w:p><w:r><w:t>Inhalt</w:t></w:r></w:p></w:sdtContent>"
    paragraph._p.addprevious(parse_xml(f"<w:sdt {nsdecls('w')}>{kind}{contents}</w:sdt>"))
    paragraph.add_run(" a hint").font.hidden = True
    paragraph.add_run(" another", "Also unseen")
    paragraph.add_run(f" {rest}", "Unseen").font.hidden = False
    return written_bytes(document.save)


def docx_with_body(body):
    document = Document()
    document.element.body[:0] = parse_xml(f"<w:body {nsdecls('w')}>{body}</w:body>")
    return written_bytes(document.save)


def tarred(contents, kind=tarfile.REGTYPE, mode="w:gz"):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode=mode) as archive:
            for name, text in contents.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.type = len(text.encode()), kind
                archive.addfile(entry, io.BytesIO(text.encode()))

    return written_bytes(write)


TAR = tarred(files("{l1}/{n}.txt"), mode="w")
LAST_HEADER = TAR.index(b"Polish/")


def docx_with_tracked_changes(text):
    """Return a Word document in which tracked changes replace the last word of the text."""
    document, (start, _, last) = Document(), text.rpartition(" ")
    paragraph = document.add_paragraph(f"{start} ")
    for change, kind, words in (("w:del", "w:delText", last), ("w:ins", "w:t", "better")):
        element, run, inner = map(OxmlElement, (change, "w:r", kind))
        inner.text = words
        run.append(inner)
        element.append(run)
        paragraph._p.append(element)
    return written_bytes(document.save)


def workbook_with_merged_labels():
    book = Workbook()
    for row in [["Essay", "Mother tongue"], *([text, l1] for l1, text in ESSAYS)]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    return written_bytes(book.save)


def hugging_face_dataset(write):
    features = {"info": {"features": {"label": {"names": ["Polish", "German"], "_type": "ClassLabel"}}}}
    rows = pa.table(
        {"text": [text for _, text in ESSAYS], "label": [1, 1, 0]}, metadata={"huggingface": json.dumps(features)}
    )
    return written_bytes(lambda buffer: write(rows, buffer))


def write_arrow_stream(rows, buffer):
    with pa.ipc.new_stream(buffer, rows.schema) as writer:
        writer.write_table(rows)


def treebank(comments):
    def sentences(number, l1, text):
        for part, words in enumerate([text.split()[:3], text.split()[3:]], start=1):
            tokens = "".join(f"{place}\t{word}\t_\tX\t_\t_\t_\t_\t_\t_\n" for place, word in enumerate(words, start=1))
            yield comments(part).format(n=number, part=part, l1=l1) + tokens

    return "\n".join(sentence for number, essay in enumerate(ESSAYS) for sentence in sentences(number, *essay))


TEI = """<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><title>About {l1}</title>
<note type="mother-tongue">{l1}</note></teiHeader><text><body>
<p><choice><sic>{text}</sic><corr>Better.</corr></choice><note>Good</note></p></body></text></TEI>"""
CUSTOM_XML = """<doc ID="e{n}"><header><learner><id>s</id><mothertongue>{l1}</mothertongue></learner></header>
<text><title>About {l1}</title><text_body>{text}</text_body></text></doc>"""
CHAT = """@UTF8\n@Begin\n@Participants:\tINV Investigator, L{n} Kim Student\n@L1 of L{n}:\t{l1}
*INV:\tgo on .\n*L{n}:\t&-um {text} [+ note]\n%mor:\tn|one\n\tn|two\n@End"""
LAYOUTS = {
    "bzip2 lines": {"part-0.jsonl.bz2": bz2.compress(JSON_LINES)},
    "xz beside its contents": {"a.jsonl.xz": lzma.compress(JSON_LINES), "a.jsonl": JSON_LINES},
    "zstd": {"a.jsonl.zst": pa.compress(JSON_LINES, "zstd", asbytes=True)},
    "gzipped texts": files("{l1}/{n}.txt.gz", make=lambda text: gzip.compress(text.encode())),
    "a Mac's zip": {"a.zip": zipped(files("corpus/{l1}/{n}.txt") | {"__MACOSX/corpus/._1.txt": "junk"})},
    "a zip for each L1": {
        f"{l1}.zip": zipped({name: text for name, text in files("{l1}{n}.txt").items() if l1 in name})
        for l1 in ("German", "Polish")
    },
    "a tarball with an index": {
        "a.tar.gz": tarred(files("./t/{n}.txt") | {"index.csv": table("{n}.txt,{l1}", "file,l1\n")})
    },
    "a tarball in zstd": {"a.tar.zst": pa.compress(TAR, "zstd", asbytes=True)},
    "names with accents, and their index": {
        "a.zip": zipped_on_a_mac(files("re\u0301daction{n}.txt") | {"i.csv": table("rédaction{n},{l1}", "file,l1\n")})
    },
    "two tables about the texts": files("t/e{n}.txt")
    | {"learners.csv": table("e{n},{l1},1", "file,l1,year\n"), "marks.csv": table("e{n}.txt,{n},1", "id,mark,year\n")},
    "labels in a text file": files("e{n}.txt") | {"labels.txt": table("e{n}\t{l1}", "file\tl1\n")},
    "hidden text, ruby and an unfilled field": files("{l1}/{n}.docx", make=docx_with_hidden_content),
    "a Strict document": files("{l1}/{n}.docx", make=lambda text: as_strict_ooxml(docx_with_tracked_changes(text))),
    "a Strict workbook": {"a.xlsx": as_strict_ooxml(workbook_with_merged_labels())},
    "XML of its own design": files("all/{n}.xml", CUSTOM_XML, lambda text: text.encode("utf-16")),
    "XML in Shift JIS": files(
        "{n}.xml",
        "<?xml version='1.0' encoding='Shift_JIS'?><!-- 作文 -->" + CUSTOM_XML,
        lambda text: text.encode("sjis", "xmlcharrefreplace"),
    ),
    "XML with attributes": {
        "a.xml": "<all>" + table('<essay id="{n}" l1="{l1}"><p>{text}</p></essay>', quote='"') + "</all>"
    },
    "XML with named fields": files(
        "{n}.xml", '<row><field name="L1">{l1}</field><field name="Essay">{text}</field></row>'
    ),
    "CHAT": files("{n}.cha", CHAT),
    "CHAT as .txt": files("{n}.txt", CHAT),
    "lists of tokens": {"a.json": json.dumps([{"l1": l1, "text": text.split()} for l1, text in ESSAYS])},
    "lists of sentences of tokens": {
        "a.parquet": written_bytes(
            lambda file: pq.write_table(
                pa.Table.from_pylist([{"l1": l1, "text": [text.split()]} for l1, text in ESSAYS]), file
            )
        )
    },
    "tracked changes": files("{l1}/{n}.docx", make=docx_with_tracked_changes),
    "numbered files": files("{l1}/essay.00{n}"),
    "L1 below a year": files("202{n}/{l1}/a.txt"),
    "L1 at a name's end": files("s{n}-{l1}.txt"),
    "column=value": files("native language={l1}/{n}.txt"),
    "front matter": files("batch/{n}.txt", "---\nNative language: {l1}\nAge: 20\n---\n{text}"),
    "header elements": files("{n}.txt", "<l1>{l1}</l1>\n<age>20</age>\n{text}"),
    "corrections in tags": files("{l1}/{n}.txt", "<NS type='R'><i>{text}</i><c>Better.</c></NS>"),
    "a page": files("{l1}/{n}.html", "<html><head><title>{l1}</title></head><body><p>{text}&nbsp;</p></body></html>"),
    "a TEI corpus": {"a.xml": "<teiCorpus>" + "".join(files("{n}", TEI).values()) + "</teiCorpus>"},
    "M2 as .txt": files("{l1}/{n}.txt", "S {text}\nA 0 1|||R:OTHER|||Better|||REQUIRED|||-NONE-|||0\n"),
    "R's spaces": {"a.csv": table('"r{n}" "{l1}" "{text}"', '"l1" "text"\n', '\\"')},
    "R's empty last column": {"a.tsv": table('"{n}"\t"{l1}"\t"{text}"\t""', '"l1"\t"text"\t"notes"\n')},
    "rows that end in a tab": {"a.tsv": table('{n}\t{l1}\t"{text}"\t', "id\tl1\ttext\n")},
    "Excel's text under a title": {"a.txt": table('"{text}"\t{l1}', "Spring term\n\nEssay\tFirst language\n")},
    "Spark's quotes": {"part-0.csv": table('{l1};"{text}"', "l1;text\n", '\\"')},
    "older Qualtrics": {
        "a.csv": table('x,R{n},{l1},"{text}"', "EndDate,ResponseId,L1,Essay\nEnd Date,Response ID,Language?,Write\n")
    },
    "Excel's text": {"a.txt": table('"{text}"\t{l1}', "Essay\tFirst language\n")},
    "fastText": {"a.train": table("__label__{l1} {text}", quote='"')},
    "merged cells": {"a.xlsx": workbook_with_merged_labels()},
    "pandas' split": {"a.json": json.dumps({"columns": ["l1", "text"], "data": ESSAYS})},
    "doccano": {"a.jsonl": "\n".join(json.dumps({"text": text, "meta": {}, "labels": [l1]}) for l1, text in ESSAYS)},
    "a struct": {
        "a.parquet": written_bytes(
            lambda file: pq.write_table(pa.Table.from_pylist([{"data": row} for row in ROWS]), file)
        )
    },
    "class numbers": {"data/train-00000-of-00001.parquet": hugging_face_dataset(pq.write_table)},
    "a saved data set": {
        "data-0.arrow": hugging_face_dataset(write_arrow_stream),
        "state.json": "{}",
        "dataset_info.json": "{}",
    },
    "a document's id on each sentence": {"a.conllu": treebank(lambda _: "# doc_id = d{n}\n# meta::L1 = {l1}\n")},
    "sentence ids": {"a.conllu": treebank(lambda _: "# sent_id = essay_{n}_s{part}\n# L1: {l1}\n")},
    "newdoc alone": {"b/a.conllu": treebank(lambda part: "# newdoc\n# mother_tongue = {l1}\n" * (part == 1))},
}


def essays_in(documents):
    return sorted((document.get("l1"), " ".join(document["text"].split())) for document in documents)


@pytest.mark.scenario
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_essays_and_l1s(folder, read, layout):
    assert essays_in(read(folder(LAYOUTS[layout]))) == sorted(ESSAYS)


@pytest.mark.spark
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_executors_read_every_layout_as_the_driver_does(folder, read, layout):
    root = folder(LAYOUTS[layout])
    assert read(root, on_executors=True) == read(root)


@pytest.mark.spark
def test_an_archive_is_read_at_a_hadoop_uri(mounted, read):
    (mounted / "essays.zip").write_bytes(zipped(files("{l1}/{n}.txt")))
    assert essays_in(read("viewfs://test/data/essays.zip", on_executors=True)) == sorted(ESSAYS)


NESTED = [{"body": {"raw": text}, "notes": [{"choices": [l1]}]} for l1, text in ESSAYS]


@pytest.mark.parametrize(
    ("contents", "message", "remedy"),
    [
        (
            {"a.csv": table('{l1},essay,"{text}"')},
            "no header row.*--column text=2",
            {"read.columns": {"text": "3", "l1": "1"}},
        ),
        (
            files("e{n}.txt") | {"i.csv": table("e{n}.txt,{l1}")},
            "no header row.*--column l1=2",
            {"read.columns.l1": "2"},
        ),
        (
            {"a.json": json.dumps(NESTED)},
            "--column text=body.raw",
            {"read.columns": {"text": "body.raw", "l1": "notes.0.choices"}},
        ),
        (
            files("e{n}.txt") | {"key.txt": table("e{n}.txt\t{l1}")},
            "no header row.*--column l1=2",
            {"read.columns.l1": "2"},
        ),
        (files("{l1}/{n}.essay"), "cannot be told from the suffix.*--format texts", {"read.format": "texts"}),
        ({"a.dat": table('{l1},"{text}"', "l1,text\n")}, "--format table", {"read.format": "table"}),
        (
            files("{n}.xml", "<a><l1>{l1}</l1><aufsatz>{text}</aufsatz></a>"),
            "only 'l1', 'aufsatz'.*--column text=",
            {"read.columns.text": "aufsatz"},
        ),
        (
            files("{n}.cha", CHAT.replace("Investigator", "Friend").replace("Student", "Friend")),
            "CHAT.*read.speakers",
            {"read.speakers": "L1,L2,L3"},
        ),
        ({"a.jsonl.gz": gzip.compress(JSON_LINES)}, "limits.unpacked_mb", {"limits.unpacked_mb": 1}),
    ],
)
def test_the_remedy_in_an_error_message_makes_the_corpus_readable(folder, read, contents, message, remedy):
    with pytest.raises(InputError, match=message):
        read(folder(contents), {"limits.unpacked_mb": 1e-5})
    assert essays_in(read(folder(contents), remedy)) == sorted(ESSAYS)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.zip": zipped({"a.txt": " " * 2**21})}, "more than the limit of 1 MB"),
        ({"a.tgz": tarred({"a.txt": " " * 2**21})}, "more than the limit of 1 MB"),
        ({"a.zip": zipped({"x/../../a.txt": "Hi"})}, "points outside"),
        ({"a.tgz": tarred({"/a.txt": "Hi"})}, "points outside"),
        ({"a.tgz": tarred({"a.txt": ""}, tarfile.SYMTYPE)}, "is a link"),
        ({"a.tar": TAR[:LAST_HEADER]}, "cut short"),
        ({"a.tar": TAR[: LAST_HEADER + 100]}, "cut short"),
        ({"a.tar": TAR.replace(b"Polish/", b"Pxlish/")}, "damaged"),
        ({"a.tgz": gzip.compress(TAR + TAR)}, "several archives joined"),
        ({"a.docx": docx_with_body("<w:altChunk/>")}, "embedded file.*save it again"),
        ({"a.parquet.gzip": hugging_face_dataset(pq.write_table)}, "suffix .parquet"),
        ({"a.zip": zipped({"a.txt": "Hi"})[:-9]}, "cannot be unpacked"),
        ({"a.jsonl.gz": gzip.compress(JSON_LINES)[:-20]}, "cannot be unpacked"),
        ({"t/metadata/v1.metadata.json": "{}", "t/data/a.jsonl": JSON_LINES}, "Iceberg"),
        ({"a.jsonl": JSON_LINES, "b.csv": "essay_id,sent_no,text\n1,1,We must.\n"}, "table of sentences beside"),
        ({"a.jsonl": JSON_LINES, "writers.csv": "id,l1\n1,German\n"}, "join them into one row for each essay"),
        ({"a.xml": "<essays><essay>Hi</essay></essays>", "b.xml": "<essays/>"}, "b.xml: there is no column 'text'"),
        ({"a.xml": "<?xml version='1.0' encoding='klingon'?><essay/>"}, "declares the encoding 'klingon'"),
        ({"a.dta": b"<stata_dta>"}, "Stata.*Export it as CSV"),
        ({"essays": b"SQLite format 3\0\xff"}, "SQLite.*Export it as CSV"),
        ({"a.vrt": "<text>\nHi\tUH\n</text>"}, "a token on each line.*CoNLL-U"),
        ({"a.txt": r"{\rtf1\ansi Hi.\par}"}, "a.txt: this is RTF.*as .docx"),
        ({"a.csv": workbook_with_merged_labels()}, "an Office file.*suffix"),
        ({"a.json": json.dumps([{"text": [["Hi", "UH"], ["you", "PRP"]]}])}, "pairs. Join"),
        (
            files("e{n}.txt") | {"a.csv": table("e{n},{l1}", "id,l1\n"), "b.csv": table("e{n},Thai", "id,L1\n")},
            "b.csv: its column 'L1' has 'Thai', but the row for 'e1.txt' in 'a.csv' has 'German'",
        ),
        ({"a.conllu": "# newdoc\n" + treebank(lambda _: "# l1 = {l1}\n")}, "L1s German and Polish"),
    ],
)
def test_an_unreadable_corpus_is_refused_with_the_cause_and_nothing_is_written(folder, read, contents, message):
    root = folder(contents)
    with pytest.raises(InputError, match=message):
        read(root, {"limits.unpacked_mb": 1})
    assert {path for path in root.parent.rglob("*") if path.is_file()} == {root / name for name in contents}


def test_a_text_box_is_separated_from_the_paragraph_around_it(folder, read):
    box = "<w:pict><w:txbxContent><w:p><w:r><w:t>boxed</w:t></w:r></w:p></w:txbxContent></w:pict>"
    document = docx_with_body(f"<w:p><w:r><w:t>Before</w:t>{box}<w:t>after</w:t></w:r></w:p>")
    assert read(folder({"a.docx": document}))[0]["text"] == "Before\nboxed\nafter"


@pytest.mark.parametrize(
    "text", ["Subject: my room\nDear Sir,", "Student: I think that it is so\nWhy?", "I <name> am 2 < 3"]
)
def test_text_that_only_resembles_a_header_or_markup_is_kept(folder, read, text):
    assert read(folder({"a.txt": text}))[0]["text"] == text
