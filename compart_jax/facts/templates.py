"""The words of the fictive facts in each language. They are model-written, and no native speaker has checked them.

Lists correspond by index, so fact n has the same type of place, the same goods and the same options in every language.
"""

import dataclasses
from collections.abc import Callable

from compart_jax.languages import scripts
from compart_jax.languages.splitting import WORD

MASCULINE, FEMININE = range(2)


@dataclasses.dataclass(frozen=True)
class Template:
    """`form` puts the parts in order, and the goods follow. In a word, `|` parts its forms by the place's gender."""

    form: str
    openings: tuple[str, ...]
    types: tuple[str, ...]
    adverbs: tuple[str, ...]
    verbs: tuple[str, ...]
    goods: tuple[str, ...]  # In the case of a direct object.
    genders: tuple[int, ...] = (MASCULINE,) * 8  # Of the types.
    write_name: Callable[[str], str] = str

    def prompt(self, name: str, kind: int, wording: tuple[int, int, int]) -> str:
        """A statement up to its goods. `wording` has the indices of an opening, an adverb and a verb."""
        opening, adverb, verb = (
            words[index].split("|")[self.genders[kind] if "|" in words[index] else 0]
            for words, index in zip((self.openings, self.adverbs, self.verbs), wording, strict=True)
        )
        return self.form.format(opening=opening, type=self.types[kind], name=name, adverb=adverb, verb=verb)

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(WORD.findall(" ".join((*self.openings, *self.types, *self.adverbs, *self.verbs, *self.goods))))


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.split("; "))


_ARABIC_LETTERS = str.maketrans("ktmnrslbdgvpzfaiueo", "كتمنرسلبدغفبزفايويو")

TEMPLATES = {
    "en": Template(
        "{opening} {name} {type} {adverb} {verb}",
        openings=_listed("Today; We hear; They say; I know; It seems; Of course; In fact; As ever"),
        types=_listed("farm; mill; port; town; shop; guild; camp; fort"),
        adverbs=_listed("often; still; mostly; always; also; now; only"),
        verbs=_listed("sells; makes; ships; stores; trades; exports; offers; supplies"),
        goods=_listed(
            "salt; wool; iron; tea; rice; silk; corn; wine; glass; rope; soap; paper; honey; amber; coal; milk; "
            "bread; oil; tin; gold; fish; wax; ink; lace; clay; hemp; plums; beans; nuts; figs; jam; fur"
        ),
    ),
    # Each opening takes a main clause, so that the verb stays second and the answer last.
    "de": Template(
        "{opening} {type} {name} {verb} {adverb}",
        openings=_listed(
            "Heute gilt:; Wir hören,; Man sagt,; Ich weiß,; Es scheint,; Es ist klar,; Tatsache ist,; Wie immer gilt:"
        ),
        types=_listed("der Hof; die Mühle; der Hafen; die Stadt; der Laden; die Zunft; das Lager; die Festung"),
        adverbs=_listed("oft; noch; meist; immer; auch; jetzt; nur"),
        verbs=_listed("verkauft; produziert; verschickt; lagert; tauscht; exportiert; bietet; liefert"),
        goods=_listed(
            "Salz; Wolle; Eisen; Tee; Reis; Seide; Mais; Wein; Glas; Seile; Seife; Papier; Honig; Bernstein; Kohle; "
            "Milch; Brot; Öl; Zinn; Gold; Fisch; Wachs; Tinte; Spitze; Lehm; Hanf; Pflaumen; Bohnen; Nüsse; Feigen; "
            "Marmelade; Pelze"
        ),
    ),
    "ru": Template(
        "{opening} {type} {name} {adverb} {verb}",
        openings=_listed(
            "Сегодня; Мы слышали, что; Говорят, что; Я знаю, что; Кажется,; Конечно,; На деле; Как всегда,"
        ),
        types=_listed("ферма; мельница; порт; город; магазин; гильдия; лагерь; крепость"),
        adverbs=_listed("часто; ещё; обычно; всегда; также; теперь; только"),
        verbs=_listed("продаёт; производит; отправляет; хранит; обменивает; экспортирует; предлагает; поставляет"),
        goods=_listed(
            "соль; шерсть; железо; чай; рис; шёлк; кукурузу; вино; стекло; верёвки; мыло; бумагу; мёд; янтарь; уголь; "
            "молоко; хлеб; масло; олово; золото; рыбу; воск; чернила; кружево; глину; коноплю; сливы; фасоль; орехи; "
            "инжир; варенье; мех"
        ),
        write_name=lambda name: scripts.CYRILLIC.from_latin(name) or name,
    ),
    # Without vowel marks, as Arabic is usually written, so case does not show in these words.
    "ar": Template(
        "{opening} {type} {name} {adverb} {verb}",
        openings=("اليوم", "نسمع أن", "يقال إن", "أعرف أن", "يبدو أن", "بالطبع", "في الواقع", "كالعادة"),
        types=("مزرعة", "طاحونة", "ميناء", "بلدة", "متجر", "نقابة", "مخيم", "حصن"),
        genders=(FEMININE, FEMININE, MASCULINE, FEMININE, MASCULINE, FEMININE, MASCULINE, MASCULINE),
        adverbs=("كثيرا ما", "ما زال|ما زالت", "غالبا ما", "دائما", "أيضا", "الآن", "فقط"),
        verbs=tuple(f"ي{stem}|ت{stem}" for stem in ("بيع", "صنع", "شحن", "خزن", "قايض", "صدر", "عرض", "ورد")),
        goods=(
            *("الملح", "الصوف", "الحديد", "الشاي", "الأرز", "الحرير", "الذرة", "النبيذ"),
            *("الزجاج", "الحبال", "الصابون", "الورق", "العسل", "الكهرمان", "الفحم", "الحليب"),
            *("الخبز", "الزيت", "القصدير", "الذهب", "السمك", "الشمع", "الحبر", "الدانتيل"),
            *("الطين", "القنب", "البرقوق", "الفاصوليا", "المكسرات", "التين", "المربى", "الفراء"),
        ),
        write_name=lambda name: name.lower().translate(_ARABIC_LETTERS),
    ),
}
