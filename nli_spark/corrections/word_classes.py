"""The closed word classes of a few languages. They need no tagger, so an error's type is the same on every machine."""

from collections.abc import Mapping
from functools import cache

from nli_spark.text.words import words

# A word of two classes is listed under its commoner one.
_LISTS = {
    "English": {
        "determiner": "a an the this these those my your his her its our their some any no each every either neither "
        "another much many several such",
        "preposition": "of in to for with on at by from about into over after under between through during without "
        "before among against around behind since until towards within across near above below along onto upon",
        "pronoun": "i you he she it we they me him us them myself yourself himself herself itself ourselves themselves "
        "who whom whose which what something anything nothing everything someone anyone everyone somebody nobody",
        "conjunction": "and or but because if that although though while whereas unless whether nor than as when",
        "auxiliary": "be am is are was were been being have has had do does did will would can could shall should may "
        "might must don't doesn't didn't can't won't wouldn't couldn't isn't wasn't",
    },
    "Spanish": {
        "determiner": "el la los las un una unos unas este esta estos estas ese esa esos esas aquel aquella mi mis tu "
        "tus su sus nuestro nuestra nuestros nuestras cada algún alguna algunos algunas ningún ninguna",
        "preposition": "a al de del en con por para sin sobre entre hasta desde hacia durante contra según tras ante",
        "pronoun": "yo tú él ella nosotros nosotras vosotros ellos ellas usted ustedes me te se nos os le les lo mí ti "
        "esto eso quien quienes cual cuales algo nada alguien nadie",
        "conjunction": "y e o u pero sino que porque si aunque ni cuando mientras como pues",
        "auxiliary": "ser soy eres es somos son era eran éramos fue fueron fui sido sea sería estar estoy estás está "
        "estamos están estaba estaban estuvo estuve haber he has ha hemos han hay había habían hubo",
    },
    "German": {
        "determiner": "der die das den dem des ein eine einen einem einer eines kein keine keinen keinem keiner mein "
        "meine meinen meinem meiner dein deine deinen deinem deiner seine seinen seinem seiner ihre ihren ihrem ihrer "
        "unser unsere unseren dieser diese dieses diesen diesem jeder jede jedes jeden",
        "preposition": "in im ins an am auf aus bei beim mit nach von vom zu zum zur für durch gegen ohne um über "
        "unter vor hinter neben zwischen seit bis wegen",
        "pronoun": "ich du er sie es wir ihr mich dich sich uns euch mir dir ihm ihn ihnen man etwas nichts wer was",
        "conjunction": "und oder aber sondern denn dass weil wenn ob obwohl als damit",
        "auxiliary": "sein bin bist ist sind seid war waren haben habe hast hat habt hatte werden werde wirst wird "
        "wurde würde kann kannst können muss musst müssen soll sollen will willst wollen möchte",
    },
    "Italian": {
        "determiner": "il lo la i gli le un uno una questo questa questi queste quel quella mio mia miei mie tuo tua "
        "suo sua nostro nostra vostro vostra ogni qualche",
        "preposition": "di a da in con su per tra fra del della dei delle dello degli al alla ai alle dal dalla nel "
        "nella nei nelle sul sulla senza",
        "pronoun": "io tu lui lei noi voi loro mi ti si ci vi ne me te li chi cui qualcosa niente",
        "conjunction": "e ed o ma che perché se quando mentre però come",
        "auxiliary": "essere sono sei è siamo siete era erano stato stata sarà avere ho hai ha abbiamo avete hanno",
    },
    "French": {
        "determiner": "le la les un une des ce cet cette ces mon ma mes ton ta tes son sa ses notre nos votre vos leur "
        "leurs chaque",
        "preposition": "à au aux de du en dans sur sous avec sans pour par chez vers entre pendant depuis contre",
        "pronoun": "je tu il elle on nous vous ils elles me te se moi toi lui eux y qui dont cela ça rien",
        "conjunction": "et ou mais que car si quand parce comme donc ni",
        "auxiliary": "être suis es est sommes êtes sont était étaient été sera avoir ai as a avons avez ont avait",
    },
}
_LEAST_SHARE = 0.15


def word_classes_for(text: str) -> Mapping[str, str]:
    """By word, in the language whose lists hold most of the text's. It is empty for any other language."""
    its_words = words(text)
    known = {language: sum(word in _classes(language) for word in its_words) for language in _LISTS}
    language = max(known, key=known.__getitem__)
    return _classes(language) if known[language] > _LEAST_SHARE * len(its_words) else {}


@cache
def _classes(language: str) -> dict[str, str]:
    return {word: name for name, listed in _LISTS[language].items() for word in listed.split()}
