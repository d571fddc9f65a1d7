"""Real words that differ by one mark or letter, and ways to spell each that leave it the same word."""

import unicodedata

from hypothesis import strategies as st

# None is a part of another.
WORDS = {
    "latin": ["côte", "coté", "côté", "cote", "schön", "schon", "Maße", "Masse", "mã", "má", "fin"],
    "cyrillic": ["мой", "мои", "всё", "все", "дом", "дым"],
    "arabic": ["كتاب", "كاتب", "أمل", "عمل", "سأل", "سال"],
    "indic": ["काम", "कम", "दिन", "दान", "दीन", "কাল", "কল", "பல்", "பால்"],
    "thai": ["ข้าว", "ขาว", "ข่าว", "ป่า", "ป้า", "น้ำ"],
    "cjk": ["山水", "出水", "かき", "かぎ", "パン", "バン", "한국", "항국"],
}


def _widths():
    """From a character to its full-width or half-width form, or an Arabic letter's shaped one."""
    forms = map(chr, [*range(0xFF21, 0xFF5B), *range(0xFF66, 0xFFA0), *range(0xFE80, 0xFEF5)])
    return {ord(unicodedata.normalize("NFKC", form)): form for form in forms}


def _with_optional_mark(word):
    mark = {"ARABIC": "\u064e", "CYRILLIC": "\u0301"}.get(unicodedata.name(word[1]).split()[0], "\u00ad")
    return word[:2] + mark + word[2:] if word[2:] else word


def spellings(word):
    apart = unicodedata.normalize("NFD", word)
    forms = [word, apart, word.title(), apart.translate(_widths()), word.replace("fi", "ﬁ"), _with_optional_mark(word)]
    return st.sampled_from(forms)
