"""List, release or delete held mail, and send each user a digest with a link to their own page."""

import argparse
import datetime
import json
import sys

from mailfilter.cli.options import add_state_options, add_switch, add_user_option, config_from
from mailfilter.errors import TryAgainError, describe, one_line, plural, warn
from mailfilter.quarantine.digest import send_digests
from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import Quarantine, open_quarantine
from mailfilter.state.folder import owner_of
from mailfilter.verdict import rounded_down

_ACTIONS = {
    "list": "print the held mail, newest first",
    "show": "print one message whole",
    "release": "deliver a message, and learn it as wanted",
    "delete": "remove a message for good",
    "digest": "tell each user about their newly held and junked mail",
    "link": "print a new link to a user's page",
    "revoke": "end a user's links, or without --user everyone's",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", dest="action", metavar="ACTION", required=True)
    for name, about in _ACTIONS.items():
        subparser = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name in ("show", "release", "delete"):
            subparser.add_argument("id", metavar="ID", help="as `list` prints it")
        elif name == "list":
            subparser.add_argument("--text", default="", help="words of a subject or an address")
            add_switch(subparser, "--json", "one object a message")
        add_user_option(subparser, required=name == "link")
        add_state_options(subparser)


def run(arguments: argparse.Namespace) -> None:
    config = config_from(arguments)
    owner = owner_of(arguments.user, config.aliases) if arguments.user else None
    with open_quarantine(config, owner) as quarantine:
        # Run without the site's config, it would go by the default `days`.
        while config.quarantine.relay and quarantine.expire():
            pass
        match arguments.action:
            case "list":
                _list(quarantine, arguments)
            case "show":
                _show(quarantine.content(quarantine.copies(arguments.id)[0]))
            case "release":
                to = ", ".join(release(quarantine, arguments.id))
                print(f"Released to {to}." if to else "It has been released already.")
            case "delete":
                quarantine.delete(arguments.id)
                print("Deleted.")
            case "digest":
                _digest(quarantine)
            case "link":
                print(quarantine.new_link(owner or ""))
            case "revoke":
                print(f"Revoked {plural(quarantine.revoke_links(), 'link')}.")


def _list(quarantine: Quarantine, arguments: argparse.Namespace) -> None:
    before = ""
    while page := quarantine.search(arguments.text, before, 500):
        for copies in page:
            held, recipients = copies[0], [copy.recipient for copy in copies]
            moment = datetime.datetime.fromtimestamp(held.time).astimezone()
            sender, before = held.sender or held.mail_from, held.id
            if arguments.json:
                fields = {"id": held.id, "time": moment.isoformat(timespec="seconds")}
                about = {"from": sender, "recipients": recipients, "subject": held.subject}
                print(json.dumps({**fields, **about, "score": held.score}))
            else:
                print(f"{held.id}  {moment:%Y-%m-%d %H:%M}  score {rounded_down(held.score)}")
                print(f"    {sender} to {', '.join(recipients)}\n    {held.subject}")


def _show(content: bytes) -> None:
    if sys.stdout.isatty():  # a sender's escape codes must not steer the terminal
        lines = content.decode(errors="replace").expandtabs().split("\r\n")
        content = "\n".join(one_line(line, len(line)) for line in lines).encode()
    sys.stdout.buffer.write(content)


def _digest(quarantine: Quarantine) -> None:
    if not quarantine.config.web.url:
        warn("the links lead to `web.listen`; set `web.url` to an address that users can reach")
    results = list(send_digests(quarantine))
    failures = [describe(result) for result in results if isinstance(result, Exception)]
    print(f"Sent {plural(len(results) - len(failures), 'digest')}.")
    if failures:
        raise TryAgainError("; ".join(failures))
