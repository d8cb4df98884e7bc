"""Tests of the readers for well-known corpora. The fixtures imitate each corpus's layout; their texts are our own."""

import json

import pytest

import nli_spark
from nli_spark.errors import InputError


@pytest.fixture(params=["driver", pytest.param("executors", marks=pytest.mark.spark)])
def read_on_each_runner(request, read):
    return lambda path, settings=None: read(path, settings, request.param == "executors")


TOEFL11_FILES = {
    "data/text/index.csv": "Filename,Prompt,Language,Score Level\r\n007.txt,P1,DEU,high\r\n"
    "12.txt,P2,ZHO,low\r\n9.txt,P2,ZHO,low\r\n",
    "data/text/index-training.csv": "007.txt,P1,DEU,high\n",
    "data/text/index-test.csv": "12.txt,P2\n",
    "data/text/responses/original/007.txt": "Trains aren't late.",
    "data/text/responses/original/12.txt": "Tea is warm.",
    "data/text/responses/tokenized/007.txt": "Trains are n't late .",
    "data/text/responses/tokenized/12.txt": "Tea is warm .",
    "docs/README.txt": "About the corpus",
}


def test_toefl11_takes_its_split_from_one_index_and_its_labels_from_another(folder, read, read_on_each_runner):
    assert read_on_each_runner(folder(TOEFL11_FILES)) == [
        {
            "id": "007",
            "author": "007",
            "l1": "German",
            "prompt": "P1",
            "level": "high",
            "split": "train",
            "text": "Trains aren't late.",
        },
        {
            "id": "12",
            "author": "12",
            "l1": "Chinese",
            "prompt": "P2",
            "level": "low",
            "split": "test",
            "text": "Tea is warm.",
        },
    ]
    assert "1 text with no file: '9'" in read.journal.warnings[0]


def test_toefl11s_tokenized_texts_can_be_chosen(folder, read):
    assert read(folder(TOEFL11_FILES), {"read.toefl11_texts": "tokenized"})[1]["text"] == "Tea is warm ."


def test_the_2013_shared_task_is_read_despite_its_short_rows_and_different_l1_codes(folder, read):
    files = {
        "NLI_2013_Training_Data/index-training.csv": "1.txt,P3,GER,medium\n",
        "NLI_2013_Training_Data/tokenized/1.txt": "One .",
        "NLI_2013_Development_Data/index-dev.csv": "2.txt,FRE\n",
        "NLI_2013_Development_Data/tokenized/2.txt": "Two .",
        "NLI_2013_Test_Data/index-test.csv": "3.txt,P1,high\n",
        "NLI_2013_Test_Data/tokenized/3.txt": "Three .",
    }
    summaries = [(document.get("l1"), document["split"], document["text"]) for document in read(folder(files))]
    assert summaries == [("German", "train", "One ."), ("French", "dev", "Two ."), (None, "test", "Three .")]


def test_the_2017_shared_task_keeps_leading_zeros_and_uses_the_essay_prompt(folder, read):
    files = {
        "data/labels/dev/labels.dev.csv": "test_taker_id,speech_prompt,essay_prompt,L1\n00042,P8,P2,CHI\n",
        "data/essays/dev/original/00042.txt": "Written.",
        "data/speech_transcriptions/dev/original/00042.txt": "um spoken",
    }
    assert read(folder(files)) == [
        {"id": "00042", "author": "00042", "l1": "Chinese", "prompt": "P2", "split": "dev", "text": "Written."}
    ]


ICLE_FILES = {
    "SWUL1001.txt": "\ufeff<ICLE-SW-LND-0001.1>\r\nSnow<R ref>falls <*quote> and 2 < 3.",
    "XYAB1002.txt": "<ICLE-XY-ABC-0002.1>\nRain falls.",
}


def test_icle_markup_is_removed_and_its_l1_codes_are_mapped(folder, read, read_on_each_runner):
    summaries = [
        (document["id"], document["l1"], document["text"].split())
        for document in read_on_each_runner(folder(ICLE_FILES))
    ]
    assert summaries == [
        ("SWUL1001", "Swedish", ["Snow", "falls", "and", "2", "<", "3."]),
        ("XYAB1002", "XY", ["Rain", "falls."]),
    ]
    assert any("'XY'" in note for note in read.journal.notes)


@pytest.mark.parametrize("header", ["File name,Native language,Title", "file;llanguage;title"])
def test_the_icle_metadata_table_overrides_the_header_tag(folder, read, header):
    separator = "," if "," in header else ";"
    table = f"{header}\n" + separator.join(["SWUL1001", "Finnish", "Weather"])
    first, second = read(folder(ICLE_FILES | {"metadata.csv": table}))
    assert first["l1"] == "Finnish"
    assert first["prompt"] == "Weather"
    assert second["l1"] == "XY"


def test_icnale_reads_each_essay_once(folder, read):
    files = {
        "WE_0_Unclassified_Unmerged/WE_CHN_PTJ0_001_B1_1.txt": "\ufeffJobs help.",
        "WE_0_Unclassified_Unmerged/WE_CHN_SMK0_001_B1_1.txt": "\ufeffSmoke harms.",
        "WE_0_Unclassified_Unmerged/WE_SIN_SMK0_001_B2_0.txt": "\ufeffBan it.",
        "WE_1_Classified_Unmerged/CHN/WE_CHN_PTJ0_001_B1_1.txt": "\ufeffJobs help.",
        "A_Classified_Tagged/WE_CHN_PTJ0_001_B1_1.txt": "Jobs_NNS help_VBP",
        "WE_2_Merged/WE_CHN_PTJ0_B1_1.txt": "Jobs help. And all the others.",
    }
    assert [
        (document["l1"], document["author"], document["prompt"], document["level"], document["text"])
        for document in read(folder(files))
    ] == [
        ("Chinese", "CHN_001", "PTJ", "B1_1", "Jobs help."),
        ("Chinese", "CHN_001", "SMK", "B1_1", "Smoke harms."),
        ("Singapore", "SIN_001", "SMK", "B2_0", "Ban it."),
    ]


FCE_SCRIPT = """<?xml version="1.0" encoding="UTF-8"?>
<learner><head sortkey="TR1*0100"><candidate><personnel><language>Catalan</language></personnel></candidate><text>
<answer1><question_number>1</question_number><exam_score>3.2</exam_score><coded_answer>
<p>I <NS type="TV"><i>goed</i><c>went</c></NS> to <NS type="MD"><c>the </c></NS>sea &amp; <NS type="X">swam</NS>.</p>
<p><NS type="W"><i>Very <NS type="S"><i>nise</i><c>nice</c></NS> was</i><c>It was <NS><i>so</i></NS></c></NS>!</p>
</coded_answer></answer1></text></head></learner>"""


def test_fce_xml_gives_what_the_learner_wrote(folder, read_on_each_runner):
    files = {"dataset/0100_2000_6/doc1.xml": FCE_SCRIPT, "outliers/doc9.xml": FCE_SCRIPT.replace("TR1", "TR9")}
    files["prompts/0100_2000_6.xml"] = "<xml><exam><q>Write home.</q></exam></xml>"
    assert read_on_each_runner(folder(files)) == [
        {
            "id": "TR1*0100-1",
            "author": "TR1*0100",
            "l1": "Catalan",
            "prompt": "0100_2000_6/1",
            "text": "I goed to sea & swam.\nVery nise was!",
        }
    ]


def test_fce_json_is_recognised_by_its_fields_and_its_id_is_the_author(folder, read):
    answer = {"id": "TR1", "l1": "ca", "script-s": "30", "edits": [[0, [[0, 1, "We"]]]]}
    lines = "\n".join(json.dumps(answer | {"q": q, "text": f"Answer {q}"}) for q in "14")
    assert read(folder({"renamed.dev.json": lines})) == [
        {"id": f"TR1-{number}", "author": "TR1", "l1": "Catalan", "prompt": q, "split": "dev", "text": f"Answer {q}"}
        for number, q in enumerate("14", start=1)
    ]


def test_fce_does_not_mention_the_folders_that_it_skips(folder, read):
    read(folder({"dataset/0100_2000_6/a.xml": FCE_SCRIPT, "outliers/b.xml": FCE_SCRIPT, "prompts/c.xml": "<xml/>"}))
    assert not any("Did not read" in line for line in read.journal.lines())


@pytest.mark.parametrize("change", [lambda text: f"Hi. {text}", lambda text: text.replace("\n\n", "\n")])
def test_fce_json_whose_text_was_edited_is_refused_where_its_edits_are_needed(folder, change):
    text = "Dear Sir,\n\nthere peoples likes their informations very much today."
    edits = [
        [text.index(word), text.index(word) + len(word), word[:-1], "R"] for word in text.split() if word[-1] == "s"
    ]

    def corpus(text):
        return folder({"a.json": json.dumps({"id": "TR1", "script-s": "30", "text": text, "edits": [[0, edits]]})})

    assert len(nli_spark.concordance(corpus(text), "*", stream="edit").to_frame()) == 3
    with pytest.raises(nli_spark.InputError, match="If the text was changed"):
        nli_spark.concordance(corpus(change(text)), "*", stream="edit")
    assert nli_spark.read_corpus(corpus(change(text)))["text"].tolist() == [change(text)]


def test_pelic_takes_the_text_and_not_its_annotation(folder, read):
    table = (
        "answer_id,anon_id,L1,gender,level_id,question_id,version,text,tokens,tok_lem_POS\n"
        "1,ab1,Arabic,Male,4,5,1,\"Hi,\nyou\",['Hi'],\"[('Hi', 'UH')]\"\n2,ab1,Arabic,Male,4,5,2,Hello,[],[]\n"
    )
    root = folder({"PELIC_compiled.csv": table, "corpus_files/answer.csv": "answer_id,text\n1,again\n"})
    assert read(root, {"filter.where.version": "1"}) == [
        {"id": "1", "author": "ab1", "l1": "Arabic", "prompt": "5", "level": "4", "text": "Hi,\nyou"}
    ]


def test_a_git_lfs_pointer_is_refused_with_the_remedy(folder, read):
    with pytest.raises(InputError, match="git lfs pull"):
        read(folder({"PELIC_compiled.csv": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"}))


@pytest.mark.parametrize(
    ("mother_tongue", "label"), [("Polish", {"l1": "Polish"}), ("not reported", {}), ("Other", {})]
)
def test_the_merlin_header_is_removed_from_the_text_and_read_as_metadata(folder, read, mother_tongue, label):
    text = (
        f"METADATA\r\n\r\nAuthor ID: 0042\r\nTest language: German\r\nTask : a letter - ID: 7\r\n"
        f"Mother tongue: {mother_tongue}\r\n"
        "Overall CEFR rating: B1\r\n\r\n----------------\r\n\r\nLearner text: \r\n\r\nBetreff: Hallo\r\n"
    )
    assert read(folder({"german/0042.txt": text})) == [
        {
            "id": "0042",
            "author": "0042",
            "prompt": "a letter - ID: 7",
            "level": "B1",
            "l2": "German",
            "text": "Betreff: Hallo",
        }
        | label
    ]


def test_the_real_merlin_corpus_is_read_as_distributed(corpora, read):
    documents = read(corpora / "merlin")
    assert read.corpus.catalog.counts("l2") == {"Czech": 441, "German": 1033, "Italian": 813}
    assert not any("Mother tongue" in document["text"] or "Learner text" in document["text"] for document in documents)


def test_the_real_cows_l2h_corpus_needs_only_column_options(corpora, read):
    documents = read(
        corpora / "cowsl2h" / "csv", {"read.columns": {"text": "essay", "l1": "l1 language", "author": "id"}}
    )
    assert len({document["id"] for document in documents}) == 5382
    assert all(cell in " ".join(read.journal.notes) for cell in ["'3 (162)'", "'English,Other (159)'"])
