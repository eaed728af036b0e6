"""Write a commented config file for a personal Maildir, an IMAP account or a Postfix site, and
print the steps that remain. It asks for what the flags leave open, and overwrites nothing."""

import argparse
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import jinja2

from mailfilter.cli.options import add_switch, add_value
from mailfilter.config.providers import preset_for
from mailfilter.config.servers import MilterSettings
from mailfilter.config.settings import default_config_path, parse_config
from mailfilter.errors import UsageError

KINDS = ("maildir", "imap", "postfix")
SITE_CONFIG, SITE_STATE = Path("/etc/mailfilter/config.toml"), "/var/lib/mailfilter"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=KINDS, help="what to set up")
    add_value(parser, "--maildir DIR", "maildir: where (default: ~/Maildir)")
    add_value(parser, "--address ADDRESS", "imap: the account's address")
    add_value(parser, "--host HOST", "imap: its server, unless a preset knows it")
    add_value(parser, "--client-id ID", "imap: log in by OAuth2, as this client")
    add_value(parser, "--domain DOMAIN...", "your own mail domains; postfix needs one")
    add_value(parser, "--network NETWORK...", "postfix: your own relays and office networks")
    about = 'check SPF, DKIM and DMARC through this resolver: an IP address, or "system"'
    add_value(parser, "--resolver ADDRESS", about)
    add_switch(parser, "--beside", "run beside your present filter")
    about = f"the file to write (default: the usual one; for postfix as root, {SITE_CONFIG})"
    add_value(parser, "--config FILE", about)
    add_value(parser, "--state DIR", "where learned state is to live")


def run(given: argparse.Namespace) -> None:
    # A script that names the kind is never asked anything.
    given.may_ask = given.kind is None or sys.stdin.isatty()
    given.kind = (given.kind or _ask(given, "", f"Set up which: {', '.join(KINDS)}?")).lower()
    if given.kind not in KINDS:
        raise UsageError(f"choose one of {', '.join(KINDS)}")
    usual = SITE_CONFIG if given.kind == "postfix" and os.geteuid() == 0 else default_config_path()
    path = _absolute(given.config or os.environ.get("MAILFILTER_CONFIG") or usual)
    if os.path.lexists(path):
        raise UsageError(f"{path} exists; name another file with --config")
    _fill_in(given)
    values = vars(given) | {
        "path": path,
        "is_default": path == default_config_path(),
        "state": str(_absolute(given.state)) if given.state else path == SITE_CONFIG and SITE_STATE,
        "domains": " ".join(given.domain).replace(",", " ").split(),
        "networks": " ".join(given.network).replace(",", " ").split(),
        "password_file": default_config_path().with_name("imap-password"),
        "milter": MilterSettings().listen,
        # procmail has a short PATH, and works in another folder.
        "program": _absolute(shutil.which("mailfilter") or sys.argv[0]),
        "uid": os.getuid(),
    }
    content = _render("config.toml", values).encode(errors="surrogateescape")
    parse_config(content, "the answers")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    print(_render("steps.txt", values), end="")


def _fill_in(given: argparse.Namespace) -> None:
    """Asks for what this kind of set-up needs, and the flags leave open."""
    if given.kind == "imap":
        given.address = given.address or _ask(given, "--address", "The account's address?")
        given.preset = None if given.host else preset_for(given.address)
        if not (given.host or given.preset):
            given.host = _ask(given, "--host", "Its IMAP server?")
        if given.preset and given.preset.login == "oauth2" and not given.client_id:
            given.client_id = _ask(given, "--client-id", "Your OAuth2 client ID (docs/imap.md)?")
        return  # the provider has made the DNS checks
    if given.kind == "postfix":
        given.domain = given.domain or [_ask(given, "--domain", "Your mail domains?")]
        given.network = given.network or [_offer(given, "Your own relays' public networks?", "")]
    else:
        maildir = given.maildir or _offer(given, "Where is the Maildir?", "~/Maildir")
        given.maildir = _absolute(maildir)
    question = 'A DNS resolver for SPF, DKIM and DMARC, such as 127.0.0.1 or "system"?'
    given.resolver = given.resolver or _offer(given, question, "")
    if not given.beside:
        given.beside = _offer(given, "Run beside another filter for now?", "no")[0] in "yY"


def _ask(given: argparse.Namespace, flag: str, question: str) -> str:
    if answer := _offer(given, question, None):
        return answer
    raise UsageError(f"give {flag or 'one of ' + ', '.join(KINDS)} (see `mailfilter init --help`)")


def _offer(given: argparse.Namespace, question: str, default: str | None) -> str:
    if given.may_ask:
        hint = "" if default is None else f" [{default or 'none'}]"
        print(f"{question}{hint} ", end="", flush=True)
        if (typed := sys.stdin.readline().strip()).lower() not in ("", "none"):
            return typed
    return default or ""


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()


def _render(name: str, values: dict[str, object]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mailfilter.cli"), trim_blocks=True)
    templates.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    templates.filters["shell"] = lambda value: shlex.quote(str(value))
    return templates.get_template(f"{name}.jinja").render(values)
