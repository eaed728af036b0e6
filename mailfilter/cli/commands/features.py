"""Print the text, links and attachments of one message, its Spambase features and its stems."""

import argparse
import json

import msgspec

from mailfilter.cli.options import add_state_options, add_switch
from mailfilter.errors import one_line
from mailfilter.featurize import read_message
from mailfilter.featurize.spambase import FEATURE_NAMES, spambase_features
from mailfilter.featurize.words import stems, words
from mailfilter.mailboxes.paths import read_one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default: stdin")
    add_switch(parser, "--json", "one JSON object")
    add_state_options(parser)  # unused, but lets a script pass the same flags to every command


def run(arguments: argparse.Namespace) -> None:
    message = read_message(read_one(arguments.file))
    text = message.text
    spambase = dict(zip(FEATURE_NAMES, spambase_features(text).tolist(), strict=True))
    found = sorted(stems(words(text)))
    if arguments.json:
        links = [
            {"url": link.url, "host": link.host, "text": link.text, "kind": link.kind}
            | ({"source": link.source} if link.source else {})
            for link in message.links
        ]
        attachments = list(map(msgspec.structs.asdict, message.attachments))
        documents = list(map(msgspec.structs.asdict, message.documents))
        read = {"text": text, "links": links, "attachments": attachments, "documents": documents}
        print(json.dumps(read | {"spambase": spambase, "stems": found}))
        return
    lines = f"{message.subject}\n{message.own_text}".strip("\n").splitlines()
    for document in message.documents:
        lines += ["", f"In {document.name} ({document.note or document.format}):"]
        lines += [f"  {line}" for line in document.text.splitlines()]
    print(*(one_line(line, len(line)) for line in lines), sep="\n")
    if message.links:
        print("\nLinks:")
    for link in message.links:
        kind = f"{link.kind} in {link.source}" if link.source else link.kind
        print(" ", one_line(f"{kind} to {link.host or 'no host'}: {link.text or link.url}"))
    if message.attachments:
        print("\nAttachments:")
    for file in message.attachments:
        facts = ", ".join((file.media_type, *file.traits, *file.members))
        print(" ", one_line(f"{file.name} ({facts})"))
    print("\nSpambase features that are not 0:")
    for name, value in spambase.items():
        if value:
            print(f"  {name:<28}{value:>10.3f}")
    print("\nStems:", *found)
