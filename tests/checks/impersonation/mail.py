"""Builds invented mail for an invented site, as its own server would pass it on."""

import io
import zipfile
from email.message import EmailMessage
from email.policy import default

from mailfilter.checks.combinations import SUPPORTS
from mailfilter.checks.points import SIGNS
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.envelope import NO_ENVELOPE

SITE = """
[site]
domains = ["fernhillceramics.example"]
brands = { "Moorland Bank" = ["moorlandbank.example"], PayPal = ["paypal-offers.example"] }

[site.protected_names]
"Miriam Okafor" = ["miriam@fernhillceramics.example", "m.okafor.home@gmail.com"]
"José Álvarez" = ["jose@fernhillceramics.example"]
Payroll = ["payroll@fernhillceramics.example"]
"""
NAMES = {name for name in SIGNS if "FAIL" not in name} | {row.name for row in SUPPORTS}
TRUST = '[senders]\ntrusted_servers = ["mx.fernhillceramics.example"]\n'
BULK = {"List-Unsubscribe": "<https://click.mailwheel.example/u/1>"}
LIST = {
    "List-Id": "<kilns.lists.potters.example>",
    "To": "kilns@lists.potters.example",
    "Return-Path": "<kilns-bounces@lists.potters.example>",
}
_RESULTS = {
    "pass": "dkim=pass header.d={0}; dmarc=pass header.from={0}",
    "fail": "dkim=none; dmarc=fail (p=none) header.from={0}",
    "none": "spf=none smtp.mailfrom={0}; dkim=none; dmarc=none header.from={0}",
    "temperror": "dmarc=temperror header.from={0}",
}


def mail(sender, text="Here are the notes.", *, auth="pass", ip="203.0.113.9", **parts):
    """`parts` are `links` as (text, address), `files` as (name, content), and `fields`."""
    message = EmailMessage()
    if links := parts.get("links"):
        anchors = "".join(f'<p><a href="{url}">{shown}</a></p>' for shown, url in links)
        message.set_content(f"<html><body><p>{text}</p>{anchors}</body></html>", subtype="html")
    else:
        message.set_content(text)
    for name, content in parts.get("files", ()):
        message.add_attachment(content, "application", "octet-stream", filename=name)
    domain = sender.rpartition("@")[2].rstrip(">")
    results = auth and f"mx.fernhillceramics.example; {_RESULTS[auth].format(domain)}"
    fields = {
        "Authentication-Results": results,
        "Received": ip and f"from out.example ([{ip}]) by mx.fernhillceramics.example with ESMTP",
        "From": sender,
        "To": "office@fernhillceramics.example",
        "Subject": "Notes from Tuesday",
        "Date": "Tue, 03 Mar 2026 10:00:00 +0000",
        "Message-ID": "<20260303100000.4471@out.example>",
    } | parts.get("fields", {})
    header = "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
    return header.encode() + message.as_bytes(policy=default)


def zipped(*names, content=b"placeholder"):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


def engine_for(folder, settings=SITE + TRUST):
    (folder / "config.toml").write_text(settings)
    return Engine(load_config(folder / "config.toml", state=folder / "state"))


def signs_in(engine, raw, envelope=NO_ENVELOPE):
    """The points of each finding of impersonation, and of their combinations."""
    findings = engine.assess(raw, envelope).findings
    return {finding.name: finding.points for finding in findings if finding.name in NAMES}
