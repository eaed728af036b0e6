"""The program that runs native decoders on strangers' files. `decoder` starts it.

Its standard input is a socket. A request is a line with a length and a format, then the file. Each
find is sent at once, so that a crash does not lose it, and ends in a NUL; an empty one is the last.
It imports nothing of mailfilter, and each library only when a file needs it: `filter` waits for it.
"""

import contextlib
import ctypes
import io
import re
import resource
import select
import signal
import sys
from collections.abc import Iterator
from typing import Any

MAX_CPU_SECONDS = 2.0  # for one file
MAX_MEMORY_BYTES = 768 << 20
MAX_PAGES, MAX_SEARCHED_PAGES = 20, 3  # for text and links; for QR codes
MAX_PIXELS = 50_000_000
MAX_CHARACTERS, MAX_LINKS, MAX_LINK_CHARACTERS = 20_000, 200, 4_000
MAX_PICTURES, MAX_MEMBER_BYTES = 10, 4 << 20  # in an Office file
_PAGE_SIDE, _PHOTO_SIDE = 1_500, 1_000  # pixels: a code 15 mm wide on A4 can still be read
_MIN_CODE_LINES = 200  # fewer draw no code
_BAND_ROWS = 30  # blank bands of a page are not searched
_PICTURES = ("PNG", "GIF", "BMP", "WEBP", "TIFF")

_TEXT_MEMBER = r"(word/(document|header|footer)|xl/(sharedS|worksheets/sh)|ppt/slides/|content)"
_BLOCK_END = r"</(?:\w:p|text:[ph]|si|c)>|<(?:\w:br|w:tab|text:s|text:tab|text:line-break)\b[^<>]*>"
_OFFICE_LINK = (
    r'<Relationship\b(?=[^<>]*/hyperlink")[^<>]*\bTarget="([^"]+)"'
    r'|<(?:text|draw):a\b[^<>]*xlink:href="([^"]+)"'
    r'|HYPERLINK[ (]+(?:"|&quot;)([^"<]+?)(?:"|&quot;)'
)
_HAS_TEXT = r"<(?:(?:\w+:)?t[ >]|text:)"  # a sheet of numbers has none, and is slow to strip
_NOT_SHOWN = r"<(w:instrText|w:delText|wp:\w+|f|v)\b[^<>]*>[^<]*"

Found = Iterator[tuple[str, str]]  # each is "text", "link", "code" or "note", and a value


def read_pdf(content: bytes) -> Found:
    import pypdfium2_raw as pdf  # PDFium's own interface; the helper classes double the import

    for target in re.findall(rb"/URI\s*+\((http[^()\\]++)\)", content):  # buttons, and broken files
        yield "link", target.decode(errors="replace")
    pdf.FPDF_InitLibrary()  # only the first call does anything
    if not (document := pdf.FPDF_LoadMemDocument(content, len(content), None)):
        is_locked = pdf.FPDF_GetLastError() in (pdf.FPDF_ERR_PASSWORD, pdf.FPDF_ERR_SECURITY)
        yield "note", "encrypted" if is_locked else "broken"
        return
    if (pages := pdf.FPDF_GetPageCount(document)) > MAX_PAGES:
        yield "note", f"only the first {MAX_PAGES} pages were read"
    for number in range(min(pages, MAX_PAGES)):
        if not (page := pdf.FPDF_LoadPage(document, number)):
            yield "note", "broken"
            continue
        letters, room = pdf.FPDFText_LoadPage(page), (ctypes.c_ushort * (2 * MAX_CHARACTERS))()
        length = pdf.FPDFText_GetText(letters, 0, MAX_CHARACTERS, room)
        pdf.FPDFText_ClosePage(letters)
        yield "text", (text := bytes(room)[: 2 * length].decode("utf-16-le", "replace")[:-1])
        position, link = ctypes.c_int(), pdf.FPDF_LINK()
        while pdf.FPDFLink_Enumerate(page, position, link):
            target = ctypes.create_string_buffer(1 << 16)
            pdf.FPDFAction_GetURIPath(document, pdf.FPDFLink_GetAction(link), target, len(target))
            yield "link", target.value.decode(errors="replace")
        if number < MAX_SEARCHED_PAGES:
            yield from _codes_on_page(pdf, page, is_drawn_in_letters="█" in text)
        pdf.FPDF_ClosePage(page)
    pdf.FPDF_CloseDocument(document)


def _codes_on_page(pdf: Any, page: Any, is_drawn_in_letters: bool) -> Found:
    """The page is drawn, since a code may be made of lines or of several pictures."""
    may_hold_one, lines = is_drawn_in_letters, 0
    for at in range(pdf.FPDFPage_CountObjects(page)):
        kind = pdf.FPDFPageObj_GetType(one := pdf.FPDFPage_GetObject(page, at))
        if kind == pdf.FPDF_PAGEOBJ_TEXT:
            pdf.FPDFPageObj_SetIsActive(one, is_drawn_in_letters)  # text is slow to search
        elif kind == pdf.FPDF_PAGEOBJ_PATH:
            lines += pdf.FPDFPath_CountSegments(one)
        else:
            may_hold_one = True
    if not may_hold_one and lines < _MIN_CODE_LINES:
        return
    sides = pdf.FPDF_GetPageWidthF(page), pdf.FPDF_GetPageHeightF(page)
    width, height = (max(1, int(side * _PAGE_SIDE / max(sides))) for side in sides)
    grey = bytearray(b"\xff") * (width * height)
    memory = (ctypes.c_ubyte * len(grey)).from_buffer(grey)
    bitmap = pdf.FPDFBitmap_CreateEx(width, height, pdf.FPDFBitmap_Gray, memory, width)
    pdf.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, pdf.FPDF_ANNOT)
    pdf.FPDFBitmap_Destroy(bitmap)
    blank = b"\xff" * (width * _BAND_ROWS)
    bands = [grey[at : at + len(blank)] for at in range(0, len(grey), len(blank))]
    inked = b"".join([blank, *[band for band in bands if band != blank], blank])
    yield from _codes(inked, width, len(inked) // width)


def read_picture(content: bytes) -> Found:
    from PIL import Image, JpegImagePlugin

    Image.MAX_IMAGE_PIXELS = None  # checked below
    file, is_jpeg = io.BytesIO(content), content.startswith(b"\xff\xd8")  # `open` loads more
    picture: Image.Image = (
        JpegImagePlugin.JpegImageFile(file) if is_jpeg else Image.open(file, formats=_PICTURES)
    )
    picture.draft("L", (_PHOTO_SIDE, _PHOTO_SIDE))  # a JPEG is decoded quicker at a smaller size
    if picture.width * picture.height > MAX_PIXELS:
        yield "note", "not read: too many pixels"
        return
    if picture.has_transparency_data:
        step = max(1, min(picture.size) // _PHOTO_SIDE)  # it is drawn, so has no noise to average
        size = picture.width // step, picture.height // step
        shown = picture.resize(size, Image.Resampling.NEAREST).convert("LA")
        picture = Image.new("L", shown.size, "white")
        picture.paste(shown, mask=shown)
    picture = picture.convert("L")
    picture = picture.reduce(max(1, min(picture.size) // _PHOTO_SIDE))
    if max(picture.size) < 100:  # a code needs more than one pixel for each dot
        picture = picture.resize((picture.width * 3, picture.height * 3), Image.Resampling.NEAREST)
    yield from _codes(picture.tobytes(), *picture.size)


def _codes(grey: bytes, width: int, height: int) -> Found:
    import zxingcpp

    pixels = memoryview(grey).cast("B", (height, width))
    formats = zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode)
    for code in zxingcpp.read_barcodes(pixels, formats, try_rotate=False):
        yield "code", code.text


def read_office(content: bytes) -> Found:
    """Office Open XML (ECMA-376) and OpenDocument: zips of XML and pictures."""
    import html
    import zipfile

    archive = zipfile.ZipFile(io.BytesIO(content))
    names = sorted(archive.namelist(), key=lambda name: (len(name), name))  # slide2 before slide10
    if not any(name.endswith(".xml") for name in names):
        raise ValueError("no document")
    for name in names:
        is_text = re.match(rf"{_TEXT_MEMBER}[^/]*\.xml\Z", name)
        if is_text or name.endswith(".rels"):
            markup = archive.open(name).read(MAX_MEMBER_BYTES).decode(errors="replace")
            for targets in re.findall(_OFFICE_LINK, markup):
                yield "link", html.unescape("".join(targets))
            if is_text and re.search(_HAS_TEXT, markup):
                markup = re.sub(_BLOCK_END, "\n", re.sub(_NOT_SHOWN, "", markup))
                yield "text", html.unescape(re.sub(r"<[^<>]*>?", "", markup))
    pictures = [name for name in names if re.search(r"(media|Pictures)/.", name)]
    for name in pictures[:MAX_PICTURES]:
        with contextlib.suppress(OSError, SyntaxError):  # a drawing or a film
            yield from read_picture(archive.open(name).read(MAX_MEMBER_BYTES))


def read_old_office(content: bytes) -> Found:
    """.doc, .xls, .ppt and .msg keep text as it is, in one or two bytes a letter."""
    if "EncryptedPackage".encode("utf-16-le") in content:  # a newer file, under a password
        yield "note", "encrypted"
        return
    content = content[:MAX_MEMBER_BYTES]
    wide = re.findall(rb"(?:[ -~\xa0-\xff]\0|[\0-\x7f][\x01\x04]){12,}", content)
    runs = [run.decode("utf-16-le") for run in wide]
    runs += [run.decode("latin-1") for run in re.findall(rb"[ -~\xc0-\xfe]{12,}", content)]
    for run in runs:
        if link := re.search(r'(?:^|HYPERLINK +")(https?://[^\s"]+)', run):
            yield "link", link[1]
        elif len(re.findall(r"\b[^\W\d_]{2,} ", run)) > 2 and "<" not in run:  # prose, not a name
            yield "text", run


def read_rtf(content: bytes) -> Found:
    from striprtf.striprtf import rtf_to_text

    markup = content[:MAX_MEMBER_BYTES].decode("latin-1")
    yield from (("link", "".join(targets)) for targets in re.findall(_OFFICE_LINK, markup))
    yield "text", rtf_to_text(markup, errors="replace")  # type: ignore[no-untyped-call]


_READERS = {
    "pdf": read_pdf,
    "picture": read_picture,
    "office": read_office,
    "old office": read_old_office,
    "rtf": read_rtf,
}


def read(kind: str, content: bytes) -> Found:
    try:
        yield from _READERS[kind](content)
    except ImportError as error:
        yield "note", f"not read: {error}"
    except MemoryError:
        yield "note", "not read: it needs too much memory"
    except Exception:  # each library has its own
        yield "note", "broken"


def within_limits(found: Found) -> Found:
    room, seen = {"text": MAX_CHARACTERS, "link": MAX_LINKS, "code": MAX_LINKS, "note": 1}, set()
    for what, value in found:
        if what == "text":
            lines = (" ".join(line.split()) for line in value.splitlines())
            value = "\n".join(filter(None, lines))
        value = value.replace("\0", "")[: room[what] if what == "text" else MAX_LINK_CHARACTERS]
        if value and room[what] and (what, value) not in seen:
            seen.add((what, value))
            room[what] -= len(value) if what == "text" else 1
            yield what, value


def serve(idle_seconds: int) -> None:
    limits = {resource.RLIMIT_AS: MAX_MEMORY_BYTES, resource.RLIMIT_CORE: 0}
    for limit, most in (limits | {resource.RLIMIT_FSIZE: 0, resource.RLIMIT_NPROC: 0}).items():
        with contextlib.suppress(ValueError, OSError):  # it is lower already
            resource.setrlimit(limit, (most, most))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # a server's workers block some
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as answers:
        while select.select([requests], [], [], idle_seconds)[0] and (line := requests.readline()):
            length, kind = line.decode().strip().split(" ", 1)
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # its signal ends the process
            for what, value in within_limits(read(kind, requests.read(int(length)))):
                answers.write(f"{what} {value}\0".encode(errors="replace"))
                answers.flush()
            answers.write(b"\0")
            answers.flush()


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    serve(int(sys.argv[1]))
