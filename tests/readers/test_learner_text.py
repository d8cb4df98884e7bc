"""Only the learner's own words are read as the text, and they stay whole. The texts are our own."""

import io

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

import nli_spark
from nli_spark.readers.cleaning import clean_text
from nli_spark.settings.study import FileOptions


def cleaned(text, **options):
    return clean_text(text, FileOptions(**options))[0]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("If cost<benefit and time>money, go.<br>Or stay.", "If cost<benefit and time>money, go.\nOr stay."),
        ("<p>When x<y we stop. It is the end.</p>", "When x<y we stop. It is the end."),
        ("One.<br>So a<b and the rest stays", "One.\nSo a<b and the rest stays"),
        ("I <3 it, as 2 < 3 > 1.<br/>Yes", "I <3 it, as 2 < 3 > 1.\nYes"),
        ("<p>Two <!-- not closed</p><p>Three</p>", "Two <!-- not closed\nThree"),
        ("<title>My <b>town</b></title><p>It is small.</p>", "My town\nIt is small."),
        ("<title>My town<p>It is small.</p>", "My town\nIt is small."),
        ("<!DOCTYPE html><p class=MsoNormal>It<o:p></o:p> <![if !vml]>is<![endif]><!-- a <b> --></p>", "It is"),
        ("<table border><td><font face=Times New Roman>Text</font></td></table>", "Text"),
        ("<td nowrap>Tom &amp; <a href='a>b' download>I</a></td>", "Tom & I"),
        ("<script>if (a<b) { c = '<p>' }</script><p>Text</p>", "Text"),
    ],
)
def test_only_a_well_formed_tag_is_markup(markup, expected):
    assert cleaned(markup) == expected


@pytest.mark.parametrize(
    "markup",
    [
        "<p>She <s>go</s>goes home now.</p>",
        "<p>She<strike> is go </strike>goes home now.</p>",
        "<p>She<s> go</s>goes home now<s> too</s>.</p>",
        "<style>.a .b, p.a del {text-decoration:line-through}</style>"
        "<p class=a>She <i class=b>go</i>goes home now.</p>",
        '<p>She <a href="#h.4d34og8">goes home</a> now.</p>',
        "She goes[a] home now.\n[a] Which tense?",
        "<p>She <del>go</del>goes home now.</p>",
        "<p>She <del>goes</del><ins>went</ins> home now.</p>",
        "<p>She <span style='text-decoration: line-through'><span>go</span></span>goes home now.</p>",
        '<style>.c1{top:0}.c2{text-decoration:line-through}</style><p>She <i class="c1 c2">go</i>goes home now.</p>',
        "<p><s>She goes</s><s>home now.</s></p>",
        '<p class=MsoToc1>Einleitung 1</p><p><a href="#h.4d34og8">Ende</a></p><p>She goes home now.</p>',
        '<p>She goes<a href="#cmnt1">[a]</a> home now.</p><div><p><a id="cmnt1">[a]</a>Good.</p><p>Go on.</p></div>',
        "She goes[a][b] home now.[c]\n[a]Which tense?\nLook it up.\n[b]Done.\n[c]Nice",
    ],
)
def test_struck_words_contents_and_comments_are_left_out(markup):
    assert cleaned(markup) == "She goes home now."


BODY = "Cities grow quickly, and so do their rents."


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("References\nRossi, A. (2001). La città che cresce. Roma: Esempio.", ""),
        ("5. WORKS CITED:\n\nMeier, Udo. Die Stadt und ihre\n  Mieten. Bonn, 1999.\nhttps://example.org/a", ""),
        ("\fReferences\n[1] E. Ruiz, La ciudad y sus\nbarrios, 2010.\nTask 2\nI agree.", "\n\nTask 2\nI agree."),
        ("Bibliografía\nRuiz, E. (2010). La ciudad.\nAppendix A\nMy questions.", "\n\nAppendix A\nMy questions."),
    ],
)
def test_a_reference_list_is_left_out_unless_markup_is_kept(ending, kept):
    assert cleaned(f"{BODY}\n\n{ending}") == BODY + kept
    assert cleaned(f"{BODY}\n\n{ending}", markup="keep") == f"{BODY}\n\n{ending}"


@pytest.mark.parametrize(
    "ending",
    [
        "Literature\nAs early as 1990 some writers saw that rents would rise, but nobody in the town listened to them.",
        "Literature\nAdam Mickiewicz wrote Pan Tadeusz in 1834.\nFood\nWe eat Pierogi.",
        "Sources\nHowever, Smith (1990) argues that rents fall.",
        "References\nMr John Smith, my manager from 2019 to 2021.\nYours, Ana",
        "References\nI can send them when you ask.",
        "Of these I prefer [a] by far.\n[a] a flat\n[b] a house",
        "I came by car -\nand left by train.",
        "Es hat Vor-\nund Nachteile.",
    ],
)
def test_prose_that_only_resembles_those_is_kept(ending):
    assert cleaned(f"{BODY}\n{ending}") == f"{BODY}\n{ending}"


@pytest.mark.parametrize(
    ("wrapped", "expected"),
    [
        ("Our neigh-\nbours com-\nplain.", "Our neighbours complain."),
        ("Die Men- \n\n\fschen wa\u2010\nren mü-\nde.", "Die Menschen waren müde."),
        ("A well-\nknown e-\nmail to my mother-in-\nlaw.", "A well-known e-mail to my mother-in-law."),
        ("The govern-\n\n3\n\n\fment has twenty-\nfive.", "The government has twenty-five."),
        ("A part-time job is a part-\ntime job.", "A part-time job is a part-time job."),
    ],
)
def test_a_word_that_is_hyphenated_at_a_line_end_is_joined(wrapped, expected):
    assert cleaned(wrapped) == expected
    assert cleaned(wrapped, word_breaks=False) == wrapped


def word_file(*paragraphs, styles=""):
    document = docx.Document()
    for paragraph in paragraphs:
        document.element.body.insert(-1, parse_xml(f"<w:p {nsdecls('w')}>{paragraph}</w:p>"))
    document.styles.element.extend(parse_xml(f"<w:styles {nsdecls('w')}>{styles}</w:styles>"))
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field_start(instruction):
    return f"{mark('begin')}<w:r><w:instrText>{instruction}</w:instrText></w:r>{mark('separate')}"


def mark(kind):
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


STYLES = (
    '<w:style w:type="character" w:styleId="Out"><w:rPr><w:dstrike/></w:rPr></w:style>'
    '<w:style w:type="paragraph" w:styleId="Inhalt"><w:name w:val="TOC Heading"/></w:style>'
)


@pytest.mark.parametrize(
    ("paragraphs", "left_out"),
    [
        ([run("She ") + run("go", "<w:strike/>") + run("goes.", '<w:strike w:val="0"/>')], "struck-through words"),
        ([run("She") + run(" is go ", '<w:rStyle w:val="Out"/>') + run("goes.")], "struck-through words"),
        (
            [
                '<w:pPr><w:pStyle w:val="Inhalt"/></w:pPr>' + run("Inhalt"),
                field_start(' TOC \\o "1-3" ') + run("Start") + field_start("PAGEREF a") + run("1") + mark("end"),
                run("Ende 2") + mark("end") + run("She ") + field_start("REF b") + run("goes.") + mark("end"),
            ],
            "a generated table of contents",
        ),
        ([f'<w:fldSimple w:instr="TOC">{run("Indice 1")}</w:fldSimple>', run("She goes.")], "a generated table"),
    ],
)
def test_word_leaves_out_struck_runs_and_a_table_of_contents(folder, read, paragraphs, left_out):
    (document,) = read(folder({"a.docx": word_file(*paragraphs, styles=STYLES)}))
    assert document["text"] == "She goes."
    assert any(left_out in note for note in read.journal.notes)


def test_one_note_counts_everything_that_was_left_out(folder, read):
    struck = "<p>She <s>go</s>goes home.</p>"
    read(folder({"a.html": struck, "b.html": struck, "c.txt": f"{BODY}\nReferences\nRossi, A. (2001). Roma."}))
    (note,) = (note for note in read.journal.notes if note.startswith("Left out"))
    assert "struck-through words in 2 texts ('a' and 1 more); a reference list in 1 text ('c')" in note


@pytest.mark.parametrize(
    "turns",
    [
        ["[- spa] cómo se dice ?", "I like playa@s the beach ."],
        ["[- eng] I like <la playa@s:spa> [@s] the@s:eng beach ."],
        ["I ⌈2like⌉2 ⌊3 the ⌋3 [>1] bueno@s:spa$adj beach ."],
    ],
)
def test_chat_leaves_out_other_languages_and_overlap_numbers(folder, read, turns):
    lines = ["@Begin", "@Languages:\teng, spa", "@Participants:\tSTU Student", *(f"*STU:\t{turn}" for turn in turns)]
    (document,) = read(folder({"a.cha": "\n".join(lines)}))
    assert document["text"] == "I like the beach."


def test_chat_keeps_the_marked_utterances_if_the_main_language_is_the_l1(folder, read):
    lines = ["@Begin", "@Languages:\tspa, eng", "@L1 of PAR:\tspa", "*PAR:\tno sé .", "*PAR:\t[- eng] I like it ."]
    assert read(folder({"a.cha": "\n".join(lines)}))[0]["text"] == "I like it."


def tei(header, body):
    return f"<TEI><teiHeader>{header}</teiHeader><text><body>{body}</body></text></TEI>"


HANDS = (
    '<handNote xml:id="a">The student\'s corrections, in pencil</handNote><handNote xml:id="b" scribeRef="#p"/>'
    '<person xml:id="p" role="teacher"><langKnown level="L1" tag="en"/></person>'
)
SPEAKERS = '<person xml:id="x" role="learner"><langKnown level="L1" tag="pl"/></person><person xml:id="y"/>'


@pytest.mark.parametrize(
    ("header", "body"),
    [
        (HANDS, '<p>I <add hand="#a">am</add> <add hand="#b">really</add> <del hand="#b">agree</del>.</p>'),
        (
            HANDS,
            '<p>I am <handShift new="#b"/>Wrong!</p><p>See me.</p><handShift new="#a"/>agree.',
        ),
        (HANDS, '<p>I <hi hand="#b">am</hi> agree.</p><p hand="#b">Good.</p>'),
        ('<handNote xml:id="a">Black ink, corrected by a teacher</handNote>', '<p hand="#a">I am agree.</p>'),
        ('<handNote xml:id="a">The student\'s teacher</handNote>', '<p>I am agree.</p><p hand="#a">No.</p>'),
        (SPEAKERS, '<u who="#y">And you?</u><u who="#x">I am agree.</u>'),
        ("", '<u who="#interviewer">And you?</u><u who="#s1">I am agree.</u>'),
        ("", "<p>I <choice><unclear>am</unclear><unclear>an</unclear></choice> agree.</p>"),
        ("", "<p>I am <choice><corr>agreed</corr><seg>agree</seg><seg>argue</seg></choice>.</p>"),
    ],
)
def test_tei_keeps_only_the_learners_hand_voice_and_first_reading(folder, read, header, body):
    (document,) = read(folder({"a.xml": tei(header, body)}))
    assert document["text"].split() == ["I", "am", "agree."]
    assert document.get("l1") == ("Polish" if header == SPEAKERS else None)


def test_a_tei_dialogue_with_no_roles_needs_the_learners_id(folder, read):
    corpus = folder({"a.xml": tei("", '<u who="#s1">Hello.</u><u who="#s2">Good day.</u>')})
    with pytest.raises(nli_spark.InputError, match=r"read\.speakers"):
        read(corpus)
    assert read(corpus, {"read.speakers": "s2"})[0]["text"] == "Good day."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talks.csv", 'text\n"Yes\nNo\nOK\nMhm\nLeft\nRight\nYes"\n'),
        ("a.txt", "yes\nno\nokay\nmhm\nleft\nright\nyes"),
        ("a.txt", "yes .\nI see .\n" * 6),
    ],
)
def test_a_transcript_of_short_turns_gets_no_warning(folder, read, name, content):
    read(folder({name: content}))
    assert read.journal.warnings == []
