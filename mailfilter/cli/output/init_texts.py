"""The config file that `init` writes, and the steps that it prints."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from mailfilter.config.places import default_config_path
from mailfilter.config.providers import Preset, preset_for
from mailfilter.config.servers import MilterSettings

SITE_CONFIG, SITE_STATE = Path("/etc/mailfilter/config.toml"), "/var/lib/mailfilter"
_BESIDE_PREFIX = "X-Mailfilter"


class Answers(NamedTuple):
    kind: str
    state: str
    maildir: str
    address: str
    host: str
    client_id: str
    resolver: str
    beside: bool
    domains: list[str]
    networks: list[str]

    @property
    def preset(self) -> Preset | None:
        return None if self.host else preset_for(self.address)


def config_text(answers: Answers) -> str:
    text = f"""\
# mailfilter's settings. docs/configuration.md has every key; `mailfilter doctor` checks them.
version = 1

# Where the learned mail, the models and the history are kept.
{_key("state", answers.state, "~/.local/share/mailfilter")}

[site]
# Mail from outside that claims one of these, or looks like it, counts as forged.
{_key("domains", answers.domains, ["example.org"])}
# Your own relays. They are skipped when finding who sent a message.
{_key("networks", answers.networks, ["192.0.2.0/24"])}
# People whose names a stranger may not use, each with all of their addresses.
# protected_names = {{ "Dana Reeve" = ["dana@example.org"] }}

[senders]
# allow_authenticated = ["bank.example"]
# block = ["offers.example.net"]

[dns]
# With a resolver, SPF, DKIM and DMARC are checked. Without one, nothing is looked up.
{_key("resolver", answers.resolver, "127.0.0.1:53")}
# Blocklists have terms of use; docs/senders.md has presets for the well-known ones.
# lists = [{{ name = "MY_LIST", zone = "bl.example", kind = "ip", points = 4 }}]

[learning]
# Learn from replies, spam traps and the like, and not only from corrections. `filter` does not.
automatic = true
# Addresses that nobody uses, and that get only spam.
# spam_traps = ["old-info@example.org"]
"""
    return text + (_imap_table(answers) if answers.kind == "imap" else _delivery_tables(answers))


def next_steps(answers: Answers, path: Path) -> str:
    # procmail has a short PATH, and works in another folder.
    program = shlex.quote(str(Path(shutil.which("mailfilter") or sys.argv[0]).absolute()))
    flag = "" if path == default_config_path() else f" --config {shlex.quote(str(path))}"
    steps = {"maildir": _maildir_steps, "imap": _imap_steps, "postfix": _postfix_steps}
    text = steps[answers.kind](answers, program, flag)
    text += f"\nCheck the set-up:\n\n    mailfilter doctor{flag}\n"
    if not answers.resolver and answers.kind != "imap":
        text += "\nSPF, DKIM and DMARC are not checked until you set `resolver` under [dns].\n"
    return text.rstrip()


def _key(name: str, value: object, example: object = None) -> str:
    """Commented out, with the example, if there is no value. JSON's strings are TOML's too."""
    return f"{'' if value else '# '}{name} = {json.dumps(value or example, ensure_ascii=False)}"


def _delivery_tables(answers: Answers) -> str:
    text = f"""
[actions]
# Under another prefix, another filter's X-Spam fields are left alone, so the two can be compared.
{_key("header_prefix", answers.beside and _BESIDE_PREFIX, _BESIDE_PREFIX)}
# This breaks DKIM signatures, which matters for mail that is forwarded.
# subject_tag = "[SPAM]"
"""
    if answers.kind == "postfix":
        text += f"""\
# Refuse the clearest spam. docs/actions.md says how to choose the score.
# reject_score = 10

[outgoing]
# Past this, a login's mail is deferred. It bounds what a stolen password can send.
recipients_per_hour = 200
# exceptions = {{ "newsletter@example.org" = 5000 }}
# `mailfilter signing-key DOMAIN` prints the lines that switch DKIM signing on.

[milter]
{_key("listen", MilterSettings().listen)}
"""
    return text


def _imap_table(answers: Answers) -> str:
    preset = answers.preset
    server = _key("provider", preset.name) if preset else _key("host", answers.host)
    login = _key("client_id", answers.client_id)
    if not answers.client_id:
        login = _key("password_file", str(_password_file()))
    trial = f"""
[actions]
# A trial: nothing is moved, and the log says what would be. Remove this key to end it.
{_key("header_prefix", _BESIDE_PREFIX)}
"""
    table = f"\n[imap]\n{server}\n{_key('username', answers.address)}\n{login}\n"
    return trial + table if answers.beside else table


def _password_file() -> Path:
    return default_config_path().with_name("imap-password")


def _maildir_steps(answers: Answers, program: str, flag: str) -> str:
    if answers.beside:
        recipes = f"""\
Put this in ~/.procmailrc, after your present filter and before the rules that file mail. It files
nothing: compare each message's {_BESIDE_PREFIX}-Status with where it went.

    :0fw
    | {program} filter{flag}
"""
    else:
        recipes = f"""\
Put this in ~/.procmailrc:

    MAILDIR={shlex.quote(answers.maildir)}
    DEFAULT=$MAILDIR/

    :0fw
    | {program} filter{flag}

    :0
    * ^X-Spam-Flag: YES
    .Junk/
"""
    return f"""\
{recipes}
Learn from the mail that you have, now and each night:

    mailfilter train --maildir {shlex.quote(answers.maildir)}{flag}

If you get much mail, keep a server running: `filter --server` then needs far less CPU, and
scans are kept in the history. Save this as ~/.config/systemd/user/mailfilter.service:

    [Service]
    ExecStart={(program + " spamd" + flag).replace("%", "%%")} --listen unix:%t/mailfilter.sock
    Restart=on-failure

    [Install]
    WantedBy=default.target

Start it, and put the last line at the top of ~/.procmailrc:

    systemctl --user enable --now mailfilter && loginctl enable-linger
    MAILFILTER_SERVER=unix:/run/user/{os.getuid()}/mailfilter.sock
"""


def _imap_steps(answers: Answers, _program: str, flag: str) -> str:
    if answers.client_id:
        login = f"Log in, once:\n\n    mailfilter imap --login{flag}"
    else:
        advice = f"{answers.preset.advice}\n" if answers.preset else ""
        folder, file = (shlex.quote(str(p)) for p in (_password_file().parent, _password_file()))
        login = (
            f"{advice}Save the password: type it, then Enter and Ctrl-D.\n\n"
            f"    mkdir -p {folder} && (umask 077 && cat > {file})"
        )
    return f"""\
{login}

See what it would do, and then let it run:

    mailfilter imap --once --dry-run{flag}
    mailfilter imap{flag}
"""


def _postfix_steps(answers: Answers, _program: str, flag: str) -> str:
    filing = """\
To file spam, have Dovecot run this Sieve script after each user's own (sieve_after):

    require ["fileinto", "mailbox"];
    if header :is "X-Spam-Flag" "YES" { fileinto :create "Junk"; stop; }"""
    if answers.beside:
        filing = f"""\
Your present filter still files the mail. Have it mark wanted mail too (docs/migrating.md says
how), and compare:

    mailfilter stats{flag}"""
    return f"""\
Start the milter and the console. docs/walkthrough.md runs them under systemd.

    mailfilter milter{flag}
    mailfilter web{flag}

Add these to /etc/postfix/main.cf, and run `postfix reload`. If smtpd_milters is set already,
put ours last.

    smtpd_milters = inet:{MilterSettings().listen}
    milter_default_action = accept

{filing}
"""
