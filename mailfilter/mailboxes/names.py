"""What a mail folder or a Gmail label is for, going by its name.

names.txt lists the names. Any other has no role, and the caller decides what that means.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

# "discarded" is Trash. "aside" is Drafts and the other folders whose mail has no known label.
# "rescued" holds wanted mail, even below Junk.
Role = Literal["inbox", "spam", "sent", "discarded", "aside", "rescued"]
Kind = Literal["ham", "spam", "sent", "ignored", "doubtful"]

_PATTERNS: dict[Role, str] = {
    "spam": r"(junk|spam)([ _-]?(e-?mail|mail|verdacht))?",
    "rescued": r"((learn|train)[ _-]?)?ham|(imap_\$?)?(not?|non|kein)[ _-]?(junk|spam)"
    r"|false[ _-]?positives?",  # a Takeout has labels such as IMAP_$NotJunk
}
# People collect spam under names of their own. A wrong guess here only costs some wanted mail.
_DOUBTFUL = re.compile(
    r"spam|спам|junk|phish|malware|quarant|black.?(hole|list)|betrug|迷惑|垃圾"
    r"|(?<![a-z])(scam|fraud|virus|infected|blocked|suspicious|unwanted|verdächtig|arnaque"
    r"|hameçon|indésirable|estafa|truff[ae]|oplichting|sent(?![a-z]))"
)
# As in "Sent 2024", "Trash (old)" and "sent-mail-jan-2024".
_PERIOD = re.compile(
    r"\d+|(?<![a-z])(old|archived?|backup|q(?=\d)|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may"
    r"|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_IMAP_ESCAPE = re.compile(r"&([A-Za-z0-9+,]+)-")  # modified UTF-7, RFC 3501 5.1.3


def folded(name: str) -> str:
    """The same for every way to write one name: macOS decomposes accents, and IMAP escapes them."""
    text = _IMAP_ESCAPE.sub(
        lambda found: f"+{found[1].replace(',', '/')}-".encode().decode("utf-7", "replace"), name
    )
    # Turkish İ folds to an i and a dot.
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("i̇", "i").split())


@functools.lru_cache(maxsize=1024)
def role_of(name: str) -> Role | None:
    """`name` is one level of a folder's path, as text or in IMAP's modified UTF-7."""
    name = folded(name)
    matching = (role for role, pattern in _PATTERNS.items() if re.fullmatch(pattern, name))
    return _roles().get(name) or next(matching, None)


def kind_of_folder(names: Iterable[str]) -> Kind:
    """`names` are the levels of its path. A folder holds what its parents do."""
    roles = set(map(_role_or_doubt, names))
    if roles & {"discarded", "aside"} or roles >= {"sent", "spam"}:
        return "ignored"
    if "sent" in roles:
        return "sent"
    if "rescued" in roles:
        return "ham"
    return "spam" if "spam" in roles else "doubtful" if "doubtful" in roles else "ham"


def _role_or_doubt(name: str) -> Role | Literal["doubtful"] | None:
    if role := role_of(name):
        return role
    undated = role_of(_PERIOD.sub("", folded(name)).strip(" _-.()[]"))
    is_account = "@" in name or name.count(".") > 1  # a level above the folders, on disk
    # Last year's spam folder may as well hold the false positives that someone collected.
    if undated == "spam" or (not (undated or is_account) and _DOUBTFUL.search(folded(name))):
        return "doubtful"
    return undated


@functools.cache
def _roles() -> dict[str, Role]:
    text = Path(__file__).with_suffix(".txt").read_text("utf-8")
    lists = re.findall(r"^\[(\w+)\]$([^\[]+)", text, re.MULTILINE)
    return {folded(name): role for role, names in lists for name in names.split(",")}
