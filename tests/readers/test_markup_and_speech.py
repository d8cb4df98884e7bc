"""Tests that TEI, other XML and CHAT are read according to their specifications. The texts are our own."""

import json

import pytest

import nli_spark


def tei(body="<p>Hi</p>", header="", name="a"):
    return f'<TEI xml:id="{name}"><teiHeader>{header}</teiHeader><text><body>{body}</body></text></TEI>'


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>I <subst>\n <del>goed</del>\n <add>went</add>\n</subst> home.</p>", "I went home."),
        ('<p>I <subst hand="#teacher"><del>goed</del><add>went</add></subst> home.</p>', "I goed home."),
        ("<p>He go<subst>\n <del>ed</del>\n <add>es</add>\n</subst> <del>to </del>home.</p>", "He goes home."),
        ('<p>A beau\n  <lb break="no"/>tiful, sun-<lb break="no"/>\nny<lb/>day</p>', "A beautiful, sunny\nday"),
        ("<p>A <gap><desc>two words</desc></gap>dog<figure><figDesc>A drawing</figDesc></figure></p>", "A dog"),
        ("<ab>One</ab><list><item>two</item><item>three</item></list><u>four</u>", "One\ntwo\nthree\nfour"),
        ("<table><row><cell>a</cell><cell>b</cell></row></table><closer><signed>c</signed></closer>", "a\nb\nc"),
        ("<p><app><lem>mine</lem><rdg>theirs</rdg></app> <ruby><rb>木</rb><rt>き</rt></ruby></p>", "mine 木"),
    ],
)
def test_tei_gives_the_authors_final_text(folder, read, body, text):
    assert read(folder({"a.xml": tei(body)}))[0]["text"] == text


@pytest.mark.parametrize(
    "header",
    [
        '<langKnown tag="pt-BR" level="native">spoken at home</langKnown><langKnown tag="en" level="B1"/>',
        '<langKnown tag="pt">First language</langKnown><langKnown tag="en">Second language</langKnown>',
        '<langKnown level="L1">Portuguese</langKnown>',
    ],
)
def test_the_l1_is_read_from_a_tei_langknown_element(folder, read, header):
    assert read(folder({"a.xml": tei(header=header)}))[0]["l1"] == "Portuguese"


def test_texts_inherit_the_l1_but_not_the_author_of_a_tei_corpus_header(folder, read):
    corpus_header = '<teiHeader><author>The editor</author><langKnown tag="fi" level="L1"/></teiHeader>'
    second_text = tei(header='<langKnown tag="sv" level="L1"/>', name="b")
    assert read(folder({"a.xml": f"<teiCorpus>{corpus_header}{tei()}{second_text}</teiCorpus>"})) == [
        {"id": "a", "l1": "Finnish", "text": "Hi"},
        {"id": "b", "l1": "Swedish", "text": "Hi"},
    ]


def test_texts_inherit_the_metadata_of_enclosing_xml_elements(folder, read):
    xml = """<corpus><learner id="s1"><profile><L1>Fulfulde</L1></profile><essay id="a" task="t1">One.</essay>
    <essay id="b"><s>Two <c>better</c>and</s><s>three.</s></essay></learner>
    <learner id="s2"><profile><L1>Czech</L1></profile><essay id="c">Four\nfive.</essay></learner></corpus>"""
    assert read(folder({"a.xml": xml})) == [
        {"id": "a", "l1": "Fulani", "author": "s1", "prompt": "t1", "text": "One."},
        {"id": "b", "l1": "Fulani", "author": "s1", "text": "Two and three."},
        {"id": "c", "l1": "Czech", "author": "s2", "text": "Four\nfive."},
    ]


@pytest.mark.parametrize(
    ("turn", "text"),
    [
        ("I goed [: went] [* m] home . \x15100_900\x15", "I goed home."),
        ("<I want> [//] I need the [/] the (.) book (1.5) ?", "I want I need the the book?"),
        ("&-uh &+fr &=laughs xxx he 0is no:t here@n +...", "he not here."),
        ('+" (be)cause ice+cream in New_York , yes +/?', "because ice cream in New York, yes?"),
        ("+< ↫b-b↫but ↑so ⌈long⌉\n\ton two lines !", "but so long on two lines!"),
        ("xxx .", ""),
    ],
)
def test_chat_gives_the_words_as_they_were_spoken(folder, read, turn, text):
    transcript = f"@Begin\n@Participants:\tPAR Participant\n*PAR:\t{turn}\n@End\n"
    assert read(folder({"a.cha": transcript}))[0]["text"] == text


def test_each_learner_in_a_conversation_is_a_document(folder, read):
    transcript = """@Begin\n@Participants:\tAAA Ada Learner, BBB Learner, TEA Teacher\n@ID:\tfra|demo|AAA|||||Learner|||
@L1 of AAA:\tpol\n@L1 of BBB:\tnld\n*AAA:\toui .\n*TEA:\tbien .\n*BBB:\tnon .\n*AAA:\tsi .\n@End"""
    assert read(folder({"a.cha": transcript}), {"read.columns.author": "name"}) == [
        {"id": "a:1", "l1": "Polish", "author": "Ada", "l2": "fra", "text": "oui.\nsi."},
        {"id": "a:2", "l1": "Dutch", "text": "non."},
    ]


def test_the_arabic_learner_corpus_is_read_from_its_zip_archive(corpora, read):
    documents = read(corpora / "alc-v2-xml.zip", {"read.path_pattern": "{author}_{prompt}_*"})
    table = [json.loads(line) for line in (corpora / "tables" / "alc-l1.jsonl").read_text().splitlines()]
    labels = {row["l1"] for row in table}
    expected = sorted(({key: row[key] for key in documents[0]} for row in table), key=lambda row: row["id"])
    assert len(documents) == 1585
    assert [row for row in documents if row["l1"] in labels] == expected
    assert len(nli_spark.concordance(corpora / "alc-v2-xml.zip", "جدا").lines) > 700


def test_a_correction_is_dropped_however_its_closing_tag_is_spaced():
    texts = [f"<p>He <sic>go</sic> <corr>goes{closing} home.</p>" for closing in ("</corr>", "</corr >")]
    assert nli_spark.read_corpus(texts)["text"].tolist() == ["He go home."] * 2
