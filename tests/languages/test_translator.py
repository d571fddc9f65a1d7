import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compart_jax.errors import UserError
from compart_jax.languages import dictionaries, generated, scripts
from compart_jax.languages.splitting import WORD, count_words
from compart_jax.languages.translator import Translator

# Few letters, so that translations, transliterations, suffixes and escapes keep running into each other.
ALPHABETS = {"arabic": "بتَ", "cyrillic": "бтшШщыё", "latin": "btß"}
LATIN = "btash1\u02bc"


@pytest.mark.parametrize("script", ALPHABETS)
@settings(max_examples=150)
@given(data=st.data())
def test_any_text_comes_back(script, data):
    native, latin = st.text(ALPHABETS[script], min_size=1, max_size=3), st.text(LATIN, min_size=1, max_size=3)
    dictionary = data.draw(st.dictionaries(native, latin, min_size=1))
    texts = st.lists(native | latin | st.text(max_size=3) | st.sampled_from(" \n_."), max_size=20).map("".join)
    fraction = st.sampled_from((0.0, 0.5, 1.0))
    counts = count_words(data.draw(st.lists(texts, max_size=3)))
    translator = Translator(dictionary, counts, data.draw(fraction), data.draw(fraction))
    text = " ".join([*dictionary, *dictionary.values(), *counts, data.draw(texts)])
    assert translator.restore(translator.translate(text)) == text


def test_the_frequent_word_gets_the_translation_and_the_rest_get_suffixes():
    dictionary = {"дом": "house", "изба": "house", "хата": "house"}
    translator = Translator(dictionary, {"хата": 9, "дом": 5, "Дом": 3, "изба": 2, "щука": 5, "Linux": 1})
    assert translator.translate("хата, дом, изба: Дом щука Linux 7") == "house, house1, house2: House shhuka Linux 7"
    assert translator.coverage == pytest.approx(19 / 25)


def test_arabic_is_looked_up_without_its_marks_and_else_transliterated():
    translator = Translator({"الطّرد": "Expulsion"}, {"الطرد": 2})
    assert translator.translate("الطرد كتاب") == "expulsion ktAb"


def test_every_letter_has_a_code_that_reads_back():
    for script, letters in ((scripts.ARABIC, map(chr, range(0x641, 0x653))), (scripts.CYRILLIC, "ЁёЩщЪъЫыЬьЭэЇї")):
        word = "".join(letters)
        assert script.to_latin(word).isascii() and script.from_latin(script.to_latin(word)) == word


@pytest.mark.parametrize("quality", [0.0, 0.5, 1.0])
def test_quality_is_the_share_of_right_entries(quality):
    dictionary = {f"w{index}": f"t{index}" for index in range(1000)}
    translated = Translator(dictionary, {}, quality).translate(" ".join(dictionary)).split()
    assert sorted(translated) == sorted(dictionary.values())
    right = sum(found == wanted for found, wanted in zip(translated, dictionary.values(), strict=True))
    assert right == pytest.approx(1000 * quality, abs=50 * (quality == 0.5))


def test_without_coverage_it_only_transliterates():
    assert Translator({"дом": "house"}, {"дом": 1}, coverage=0).translate("дом") == "dom"


def test_the_generated_language_has_its_own_words_and_order():
    text = "one two three four five, six 7 Name."
    language = generated.GeneratedLanguage(count_words([text.removesuffix(" Name.")]))
    rendered = language.render(text)
    assert set(WORD.findall(rendered)) & set(WORD.findall(text)) == {"7", "Name"}
    assert Translator(language.dictionary, {}).translate(rendered) == "one four three two five, six 7 Name."


@pytest.mark.parametrize(
    "content",
    [
        b"Haus house\nHaus home\nEis ice cream\n",
        "Haus\thouse\r\n\r\nEis\tice cream\r\nim Haus\tindoors".encode("utf-16"),
        '\ufeffMy words;\nHaus;house\n"Eis";"ice cream"\n'.encode(),
        gzip.compress(b"# made by hand\nHaus, big house\nHaus, house\nEis, ice cream\n"),
    ],
    ids=["spaces", "tabs in UTF-16", "a title and quotes", "gzip"],
)
def test_two_columns_as_people_save_them(content, tmp_path):
    (tmp_path / "de-en.txt").write_bytes(content)
    assert dictionaries.read(tmp_path / "de-en.txt") == {"Haus": "house", "Eis": "icecream"}


@pytest.mark.parametrize("name", ["words.index", "words.dict.dz"])
def test_dictd(name, tmp_path):
    entries = ["Haus /haus/ <n>\n [arch.] big house <n>, house\n  Note: a place\n see: {Hof}\n", "gehen\n1. to walk\n"]
    (tmp_path / "words.dict.dz").write_bytes(gzip.compress("".join(entries).encode()))
    assert [len(entry) for entry in entries] == [64 + 10, 17]
    (tmp_path / "words.index").write_text("00databaseinfo\tA\tB\nhaus\tA\tBK\ngehen\tBK\tR\n")
    assert dictionaries.read(tmp_path / name) == {"Haus": "house", "gehen": "walk"}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a b\nc d\nlonely\n", "line 3"), (b"", "no entry"), (b"a b\nB\xe4r bear\n", "line 2.*UTF-8"), (None, "no file")],
)
def test_a_bad_dictionary_is_refused(content, message, tmp_path):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        dictionaries.read(tmp_path / "words.txt")
