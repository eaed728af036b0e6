"""Reads letters that only look like others as the plain ones.

Mathematical, full-width, circled and small capital letters always become plain. A letter of another
script does so only in a word that mixes scripts, so Russian and Greek stay as they are. Nothing
here raises.
"""

import functools
import re
import unicodedata

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import unusual_characters

# Each Latin letter, and those of Cyrillic, Greek, Armenian, Coptic, Cherokee and Lisu that pass
# for it. The Cyrillic one that is most like it comes first.
_LOOK_ALIKES = (
    "AАΑᎪꓮⲀ BВΒᏴꓐⲂ CСϹᏟꓚⲤ DᎠꓓ EЕΕᎬꓰ FϜꓝ GԌᏀꓖ HНΗҺᎻꓧⲎ IІΙӀꓲⲒ JЈͿᎫꓙ KКΚᏦꓗⲔ LᏞԼꓡ MМΜϺᎷꓟⲘ "
    "NΝꓠⲚ OОΟՕꓳⲞ PРΡᏢꓑⲢ QԚ RᎡᏒꓣ SЅՏᏚꓢ TТΤᎢꓔⲦ UՍꓴ VѴᏙꓦ WԜᎳꓪ XХΧꓫⲬ YУҮΥᎩꓬⲨ ZΖᏃꓜ "
    "aаα bвЬβ cсϲⲥ dԁ eеєҽε gց hһнհ iіι jјϳ kкκ lӏ mм nпηո oоοσօⲟ pрρⲣ qԛզ rг sѕ tтτ "
    "uиυս vѵν wԝѡшωա xхχ yуүγ ëё ïїϊ óό íί áά"
)
_TO_LATIN = {ord(other): group[0] for group in _LOOK_ALIKES.split() for other in group[1:]}
_TO_CYRILLIC = {ord(g[0]): g[1] for g in _LOOK_ALIKES.split() if "\u0400" <= g[1] <= "\u045f"}
_TO_GREEK = str.maketrans("ABEHIKMNOPTXYZaikopuvx", "ΑΒΕΗΙΚΜΝΟΡΤΧΥΖαικορυνχ")

_LATIN = "a-zA-Z\xc0-\xd6\xd8-\xf6\xf8-\u024f"
_OTHER = (
    "\u0370-\u0373\u0376-\u037d\u037f\u0386\u0388-\u0556\u0561-\u0587"
    "\u13a0-\u13f5\u2c80-\u2ce4\ua4d0-\ua4f7"
)
_STYLED = (
    "\u0251\u0261\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u0332-\u0338\u1d00-\u1d22"
    "\u02b0\u02b2\u02b3\u02b7\u02b8\u02e1-\u02e3\u1d2c-\u1d5b\u1d9c\u1da0\u1dbb\u2071\u207f"
    "\u2102\u210a-\u2112\u2115\u2119-\u211d\u2124\u2128\u212c-\u2134\u2145-\u2149\u2160-\u217f"
    "\u249c-\u24e9\ua730\ua731\ua7af\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a"
    "\U0001d400-\U0001d7ff\U0001f110-\U0001f129\U0001f130-\U0001f149\U0001f150-\U0001f169"
    "\U0001f170-\U0001f189"
)
_NAMED_LETTER = lazy_pattern(
    r"LATIN (SMALL |CAPITAL )?LETTER (?:SMALL CAPITAL |SCRIPT )?([A-Z])(?:LPHA)?$"
)
_SCIENTIFIC = lazy_pattern("[A-Z]{1,4}[α-ω]|[α-ω][A-Z]{1,4}")  # TNFα, NF-κB
_MAX_WORD = 40
_ANY_UNUSUAL = lazy_pattern(f"[{_STYLED}{_OTHER}]")
_STYLED_LETTER = lazy_pattern(f"[{_STYLED}]")
_LATIN_LETTER, _OTHER_LETTER = lazy_pattern(f"[{_LATIN}]"), lazy_pattern(f"[{_OTHER}]")
_SEAM = lazy_pattern(f"[{_LATIN}][{_OTHER}]|[{_OTHER}][{_LATIN}]")
_WORD = lazy_pattern(f"[{_LATIN}{_OTHER}]++")


def plain_letters(text: str, budget: Budget | None = None) -> tuple[str, list[str]]:
    """The text in plain letters, and the words that mixed scripts, as they were written."""
    if text.isascii():
        return text, []
    if not (letters := "".join(set(_ANY_UNUSUAL.findall(unusual_characters(text))))):
        return text, []
    if styled := _STYLED_LETTER.findall(letters):
        unstyled = {ord(letter): _unstyled(letter) for letter in styled}
        text, letters = text.translate(unstyled), letters.translate(unstyled)
    mixed: list[str] = []
    if not _OTHER_LETTER.search(letters) or not _SEAM.search(text):
        return text, mixed
    budget = budget or Budget()
    if not budget.spend(len(text) // 2, "look-alike letters"):
        return text, mixed
    is_latin = len(_LATIN_LETTER.findall(text)) >= len(_OTHER_LETTER.findall(text))

    def replace(found: re.Match[str]) -> str:
        word = found[0]
        if word.isascii() or len(word) > _MAX_WORD or not _SEAM.search(word):
            return word
        if not budget.spend(8, "look-alike letters"):
            return word
        plain = _in_one_script(word, is_latin)
        if plain != word:
            mixed.append(word)
        return plain

    return _WORD.sub(replace, text), mixed


def latin_form(text: str) -> str:
    """With every letter that passes for a Latin one replaced, even in real Russian or Greek."""
    if text.isascii():
        return text
    return _STYLED_LETTER.sub(lambda found: _unstyled(found[0]), text).translate(_TO_LATIN)


def _in_one_script(word: str, is_latin: bool) -> str:
    """The word itself if no script has all of its letters, as with "μm"."""
    if not is_latin and word[:3].isascii() and len(_SEAM.findall(word)) == 1:
        return word  # a foreign name with an ending, as in "iPhoneом"
    if _SCIENTIFIC.fullmatch(word):
        return word
    latin = word.translate(_TO_LATIN)
    is_greek = any("\u0370" <= letter <= "\u03ff" for letter in word)
    other = word.translate(_TO_GREEK if is_greek else _TO_CYRILLIC)
    forms = [] if _OTHER_LETTER.search(latin) else [latin]
    is_mostly_latin = 2 * len(_LATIN_LETTER.findall(word)) >= len(word)
    if not (_LATIN_LETTER.search(other) or (is_latin and is_mostly_latin)):
        forms.insert(len(forms) if is_latin else 0, other)
    return forms[0] if forms else word


@functools.cache  # there are some 1,400
def _unstyled(letter: str) -> str:
    if unicodedata.combining(letter):  # a line under or through the letter before
        return ""
    if (plain := unicodedata.normalize("NFKC", letter).strip("()")) != letter:
        return plain
    named = _NAMED_LETTER.search(unicodedata.name(letter, ""))
    if not named:
        return letter
    return named[2] if named[1] == "CAPITAL " else named[2].lower()
