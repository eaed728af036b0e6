"""Builds real PDFs, pictures with QR codes and Office files."""

import base64
import io
import random
import zipfile
import zlib
from xml.sax.saxutils import escape, quoteattr

import zxingcpp
from PIL import Image

from tests.featurize.building import multipart, part

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def attached(name, content, kind="application/octet-stream", disposition="attachment"):
    content = content.encode() if isinstance(content, str) else content
    more = f'Content-Disposition: {disposition}; filename="{name}"\n'
    return part(base64.encodebytes(content), kind, "base64", more)


def carrying(*files, text="See attached."):
    return b"From: ada@example.com\nSubject: Papers\n" + multipart(part(text), *files)


def code(payload, scale=4):
    barcode = zxingcpp.create_barcode(payload, zxingcpp.BarcodeFormat.QRCode)
    drawn = memoryview(zxingcpp.write_barcode_to_image(barcode, scale=scale))
    return Image.frombytes("L", drawn.shape[::-1], bytes(drawn))


def saved(picture, form="PNG", **options):
    picture.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def qr(payload):
    return saved(code(payload))


def photo(size=(4000, 3000)):
    """Blotches with grain, which compress about as a photograph does."""
    noise = random.Random(0).randbytes
    blotches = Image.frombytes("RGB", (40, 30), noise(3600)).resize(size, Image.Resampling.BICUBIC)
    return Image.blend(blotches, Image.frombytes("RGB", size, noise(3 * size[0] * size[1])), 0.1)


def stream(content, more=""):
    packed = zlib.compress(content)
    head = f"<</Length {len(packed)}/Filter/FlateDecode{more}>>"
    return head.encode() + b"stream\n" + packed + b"\nendstream"


def pdf(text="", link="", qr="", *, as_lines=False, pages=1, drawing=b"", trailer=""):
    """Every page is the same. The code is 2.5 cm wide, and is a picture unless `as_lines`."""
    lines, letters = text.splitlines(), sorted(set(text) - {"\n"})
    is_ascii = text.isascii()
    slots = {one: ord(one) if is_ascii else at for at, one in enumerate(letters, 33)}
    shown = "".join(f"<{bytes(map(slots.get, line)).hex()}>'" for line in lines)
    drawing += f" BT /F 9 Tf 12 TL 40 800 Td {shown} ET ".encode()
    meanings = "".join(f"<{at:02x}><{one.encode('utf-16-be').hex()}>" for one, at in slots.items())
    dots = code(qr or "-", scale=1)
    side = dots.width
    if qr and as_lines:
        dark = [at for at, dot in enumerate(dots.tobytes()) if not dot]
        boxes = "".join(f"{at % side} {side - at // side} 1 1 re " for at in dark)
        drawing += f"{80 / side:.3f} 0 0 {80 / side:.3f} 400 80 cm {boxes}f".encode()
    elif qr:
        drawing += b"80 0 0 80 400 80 cm /Q Do"
    action = f"/A<</S/URI/URI<{link.encode().hex()}>>>"
    annotations = f"/Annots[<</Subtype/Link/Rect[40 700 300 800]{action}>>]" if link else ""
    page = (
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 3 0 R"
        f"/Resources<</Font<</F 4 0 R>>/XObject<</Q 6 0 R>>>>{annotations}>>"
    )
    kids = "".join(f"{7 + number} 0 R " for number in range(pages))
    widths = "" if is_ascii else f"/FirstChar 0/LastChar 255/Widths[{'500 ' * 256}]"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {pages}>>".encode(),
        stream(drawing),
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 5 0 R{widths}>>".encode(),
        stream(f"begincmap {len(slots)} beginbfchar {meanings} endbfchar endcmap".encode()),
        stream(
            dots.tobytes(),
            f"/Subtype/Image/Width {side}/Height {side}/ColorSpace/DeviceGray/BitsPerComponent 8",
        ),
        *[page.encode()] * pages,
    ]
    file, table = b"%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    end = f"trailer<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(file)}\n%%EOF"
    return file + (table + end).encode()


def locked_pdf():
    keys = f"/O<{'11' * 32}>/U<{'22' * 32}>"
    return pdf("Payslip", trailer=f"/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4{keys}>>")


def endless_pdf(text="", link=""):
    """Takes minutes to draw, and is a few kilobytes."""
    return pdf(text, link, drawing=b"0 0 m 595 842 l 0 842 l 595 0 l f " * 100_000)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def relationships(link):
    one = f'<Relationship Id="r1" Target={quoteattr(link)} Type="{_RELATIONSHIPS}/hyperlink"/>'
    return f"<Relationships>{one if link else ''}</Relationships>"


def docx(text="", link="", qr=""):
    """Each line is split into two runs in the middle, as Word does after an edit."""
    paragraphs = "".join(
        f"<w:p><w:r><w:t>{escape(line[:3])}</w:t></w:r><w:r><w:t>{escape(line[3:])}</w:t></w:r></w:p>"
        for line in text.splitlines()
    )
    members = {
        "[Content_Types].xml": "<Types/>",
        "word/document.xml": f"<w:document><w:body>{paragraphs}</w:body></w:document>",
        "word/_rels/document.xml.rels": relationships(link),
    }
    return zipped(members | ({"word/media/image1.png": saved(code(qr))} if qr else {}))
