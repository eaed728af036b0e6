"""DANGEROUS_ATTACHMENT: a file that runs, mounts or asks for a password when it is opened.

Files are judged by name, first bytes and markup. Only zip archives are looked into, and this is no
virus scanner.
"""

import re
from collections.abc import Iterator

from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.featurize.documents.attachments import Attachment, extension
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.tables import word_lists

_LISTS = word_lists(__file__, "attachments.txt")
_PROGRAMS, _SCRIPTS, _MACROS = _LISTS["programs"], _LISTS["scripts"], _LISTS["macros"]
_IMAGES, _DOCUMENTS = _LISTS["disk images"], _LISTS["documents"]
# The name of a business paper and no more: "Invoice 12.js", but not "InvoiceManager.exe".
_PAPERWORK = lazy_pattern(
    r"(?:[\W\d_]*+(?:new|your|my|purchase|shipping|bank|signed|revised|overdue|proforma))*+"
    r"(?:[\W\d_]*+(?:invoice|inv(?!o)|order|po|rfq|quot(?:e|ation)|statement|receipt|remittance|payment"
    r"|advice|swift|copy|scan(?:ned)?|fax|doc(?:ument)?|contract|payslip|resume|cv|photo|img|details"
    r"|voicemail|rechnung|bestellung|factur[ae]|fattura|factuur|pedido|commande)s?)++[\W\d_]*+"
)
_HARMLESS_TYPES = ("image/", "message/")  # inline images and mail named after a site or address
# An archive of this many files, or with a web site's, is source code more often than a lure.
_PROJECT_FILES = 5
_IN_PROJECTS = _SCRIPTS | _MACROS | _LISTS["usual in projects"]
_MIN_PADDING = 5


def signs(sender: Sender) -> Iterator[Sign]:
    for file in sender.message.attachments:
        yield from _by_content(file, sender)
        kind = _by_name(file.name)
        if kind == "program" and extension(file.name) == "js":
            kind = "program" if _PAPERWORK.fullmatch(file.name[:-3]) else "JavaScript file"
        if kind and not (file.name.lower().endswith(".com") and "program" not in file.traits):
            if file.shown != file.name:
                yield "disguised file", f"{file.name} is shown as {file.shown}"
            elif not (kind == "disk image" and file.media_type.startswith(_HARMLESS_TYPES)):
                yield kind, f"{file.name}: {kind}"
        yield from _by_members(file)


def _by_members(file: Attachment) -> Iterator[Sign]:
    is_project = len(file.members) >= _PROJECT_FILES
    is_web_site = is_project or not _LISTS["of web sites"].isdisjoint(map(extension, file.members))
    for member in file.members:
        if kind := _by_name(member):
            ending, detail = extension(member), f"{member}, in {file.name}: {kind}"
            is_double = extension(member.rpartition(".")[0].rstrip(" ._")) in _DOCUMENTS
            if ending == "js" and is_web_site and not is_double:
                continue
            if is_project and not (kind == "disguised file" and is_double):
                is_usual = ending in _IN_PROJECTS or kind == "two extensions"
                kind = "script or macros" if is_usual else "program among many files"
            yield kind, detail


def _by_name(name: str) -> str | None:
    ending = extension(name)
    runs = ending in _PROGRAMS or ending in _SCRIPTS or ending in _IMAGES
    if runs or ending in _LISTS["pages"] or ending in _LISTS["closed archives"]:
        stem = name.rstrip(". ").rpartition(".")[0]
        bare = stem.rstrip(" ._\u00a0")
        if extension(bare) in _DOCUMENTS or len(stem) - len(bare) >= _MIN_PADDING:
            return "disguised file" if runs else "two extensions"
        if ending in _LISTS["decoys"] or (runs and re.split(r"[ _-]", bare)[-1].lower() == "pdf"):
            return "disguised file"
        is_module = ending == "js" and bare.isalpha() and bare.islower()  # such as order.js
        is_program = (ending in _PROGRAMS or ending in _IMAGES) and not is_module
        if is_program and _PAPERWORK.fullmatch(bare.rpartition("/")[2].lower()):
            return "disguised file"
    if ending in _PROGRAMS:
        return "program"
    if ending in _IMAGES:
        return "disk image"
    return "script or macros" if runs or ending in _MACROS else None


def _by_content(file: Attachment, sender: Sender) -> Iterator[Sign]:
    name, traits = file.name or "an attachment", file.traits
    is_drawing = extension(name) == "svg"
    if "password field" in traits and _by_name(name) == "two extensions":
        yield "disguised file", f"{name} poses as a document, and asks for a password"
    elif "password field" in traits:
        yield _login_form(file, sender), f"{name} is a page that asks for a password"
    elif "redirect" in traits or "smuggling" in traits or ("script" in traits and is_drawing):
        yield "page that redirects", f"{name} opens a site or runs a script"
    elif "script" in traits or "form" in traits:
        yield "script or macros", f"{name} is a page with a script or a form"
    if "program" in traits and extension(name) in _DOCUMENTS:
        yield "disguised file", f"{name} is a program, whatever its name says"
    if "encrypted" in traits:
        yield "encrypted archive", f"{name} is encrypted"


def _login_form(file: Attachment, sender: Sender) -> str:
    """Banks send a "secure message" as a page that opens at their own site or at their service."""
    targets = {registered_domain(link.host) for link in sender.links if link.source == file.name}
    if not (sender.passed and targets and targets <= {sender.domain, *_LISTS["secure mail"]}):
        return "login form"
    is_vouched = sender.is_known or sender.owner or sender.domain not in targets
    return "secure message" if is_vouched else "sender's own login form"
