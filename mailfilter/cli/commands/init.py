"""Write a commented config file for a personal Maildir, an IMAP account or a Postfix site, and
print the steps that remain. It asks for what the flags leave open, and overwrites nothing."""

import argparse
import os
import sys
from pathlib import Path

from mailfilter.cli.output.init_texts import (
    SITE_CONFIG,
    SITE_STATE,
    Answers,
    config_text,
    next_steps,
)
from mailfilter.config.places import default_config_path
from mailfilter.config.providers import preset_for
from mailfilter.config.settings import parse_config
from mailfilter.errors import UsageError

KINDS = ("maildir", "imap", "postfix")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, metavar: str, about: str) -> None:
        parser.add_argument(flag, metavar=metavar, nargs="+", action="extend", help=about)

    parser.add_argument("kind", nargs="?", choices=KINDS, help="what to set up")
    parser.add_argument("--maildir", metavar="DIR", help="maildir: where (default: ~/Maildir)")
    parser.add_argument("--address", help="imap: the account's address")
    parser.add_argument("--host", help="imap: its server, unless a preset knows it")
    parser.add_argument("--client-id", metavar="ID", help="imap: log in by OAuth2, as this client")
    add_list("--domain", "DOMAIN", "your own mail domains; postfix needs one")
    add_list("--network", "NETWORK", "postfix: your own relays and office networks")
    parser.add_argument(
        "--resolver",
        metavar="ADDRESS",
        help='check SPF, DKIM and DMARC through this resolver: an IP address, or "system"',
    )
    parser.add_argument("--beside", action="store_true", help="run beside your present filter")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help=f"the file to write (default: the usual one; for postfix as root, {SITE_CONFIG})",
    )
    parser.add_argument("--state", metavar="DIR", help="where learned state is to live")


def run(arguments: argparse.Namespace) -> None:
    interview = _Interview(arguments)
    kind = interview.answer("kind", f"Set up which: {', '.join(KINDS)}?").lower()
    if kind not in KINDS:
        raise UsageError(f"choose one of {', '.join(KINDS)}")
    named = arguments.config or os.environ.get("MAILFILTER_CONFIG")
    usual = SITE_CONFIG if kind == "postfix" and os.geteuid() == 0 else default_config_path()
    path = Path(named or usual).expanduser().absolute()
    if os.path.lexists(path):
        raise UsageError(f"{path} exists; name another file with --config")
    state = arguments.state or (SITE_STATE if path == SITE_CONFIG else "")
    answers = interview.answers(kind, state and str(Path(state).expanduser().absolute()))
    content = config_text(answers).encode(errors="surrogateescape")
    parse_config(content, "the answers")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    print(f"Wrote {path}.\n\n{next_steps(answers, path)}")


class _Interview:
    """A script that names the kind is never asked anything."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._given = arguments
        self._may_ask = arguments.kind is None or sys.stdin.isatty()

    def answers(self, kind: str, state: str) -> Answers:
        maildir = address = host = client_id = networks = ""
        domains = " ".join(self._given.domain or ())
        if kind == "postfix":
            domains = self.answer("domain", "Your mail domains?")
            networks = self.answer("network", "Your own relays' public networks?", "")
        elif kind == "maildir":
            maildir = self.answer("maildir", "Where is the Maildir?", "~/Maildir")
            maildir = str(Path(maildir).expanduser().absolute())
        else:
            address = self.answer("address", "The account's address?")
            preset = None if self._given.host else preset_for(address)
            host = "" if preset else self.answer("host", "Its IMAP server?")
            if self._given.client_id or (preset and preset.login == "oauth2"):
                client_id = self.answer("client_id", "Your OAuth2 client ID (docs/imap.md)?")
        resolver, beside = self._given.resolver or "", bool(self._given.beside)
        if kind != "imap":  # there, the provider has made these checks
            question = 'A DNS resolver for SPF, DKIM and DMARC, such as 127.0.0.1 or "system"?'
            resolver = self.answer("resolver", question, "")
            beside = self.answer("beside", "Run beside another filter for now?", "no")[0] in "yY"
        lists = (text.replace(",", " ").split() for text in (domains, networks))
        return Answers(kind, state, maildir, address, host, client_id, resolver, beside, *lists)

    def answer(self, name: str, question: str, default: str | None = None) -> str:
        given = getattr(self._given, name)
        if given:
            return "yes" if given is True else " ".join(given) if isinstance(given, list) else given
        typed = ""
        if self._may_ask:
            hint = "" if default is None else f" [{default or 'none'}]"
            print(f"{question}{hint} ", end="", flush=True)
            typed = sys.stdin.readline().strip()
        if typed and typed.lower() != "none":
            return typed
        if default is None:
            needed = f"one of {', '.join(KINDS)}" if name == "kind" else f"--{name}"
            raise UsageError(f"give {needed.replace('_', '-')} (see `mailfilter init --help`)")
        return default
