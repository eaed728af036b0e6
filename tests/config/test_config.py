import subprocess

import pytest

from mailfilter import Filter, MailfilterError
from mailfilter.cli import COMMANDS
from mailfilter.config.settings import load_config
from tests.support import GTUBE, letter, program, run

LISTS = """
[senders]
allow = ["Friend@bad.example", "good.example"]
allow_authenticated = ["bank.example"]
block = ["bad.example", "foe@good.example"]
trusted_servers = ["mx.example.org"]
"""


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def listing(checker, sender, extra=""):
    name = checker.check(letter(sender=sender, extra=extra)).tests[0]
    return name if name in ("ALLOWED", "BLOCKED") else None


@pytest.mark.parametrize(
    ("sender", "expected"),
    [
        ("a@good.example", "ALLOWED"),
        ("A <A@Mail.Good.Example> (b)", "ALLOWED"),
        ("friend@bad.example", "ALLOWED"),
        ("a@bad.example", "BLOCKED"),
        ("foe@good.example", "BLOCKED"),
        ('"<a@good.example>" <a@bad.example>', "BLOCKED"),
        ("a@good.example <a@bad.example>", "BLOCKED"),
        ("a@bad.example (a@good.example)", "BLOCKED"),
        ("a@notgood.example", None),
        ("a@good.example.net", None),
        ("a@good.example\nFrom: b@example.net", None),
        ("a@bank.example", None),
    ],
)
def test_sender_lists(config, sender, expected):
    assert listing(Filter(config=config(LISTS)), sender) == expected


@pytest.mark.parametrize(
    ("results", "allowed"),
    [
        (["mx.example.org; dmarc=pass (p=reject) header.from=bank.example"], True),
        (["MX.example.org 1;\n\tspf=fail;\n\tdkim=pass header.i=@bank.example"], True),
        (["other.example; none", "mx.example.org; spf=pass smtp.mailfrom=a@bank.example"], True),
        (["other.example; dmarc=pass header.from=bank.example"], False),
        (["mx.example.org.evil.example; dmarc=pass header.from=bank.example"], False),
        (["mx.example.org; dkim=pass header.d=evil.example"], False),
        (["mx.example.org; dkim=fail header.d=bank.example; spf=pass smtp.mailfrom=x"], False),
        (["mx.example.org; dkim=none", "mx.example.org; dkim=pass header.d=bank.example"], False),
        (["mx.example.org; spf=fail ((a); dkim=pass header.d=bank.example )"], False),
        (['mx.example.org; spf=fail smtp.mailfrom="; dkim=pass header.d=bank.example "@x'], False),
    ],
)
def test_only_a_trusted_servers_pass_for_the_senders_domain_allows(config, results, allowed):
    extra = "".join(f"Authentication-Results: {result}\n" for result in results)
    found = listing(Filter(config=config(LISTS)), "a@bank.example", extra)
    assert found == ("ALLOWED" if allowed else None)


def test_gtube_outranks_the_allow_list(config):
    assert Filter(config=config(LISTS)).check(letter(GTUBE, sender="a@good.example")).is_spam


def test_a_file_from_windows_reads_like_a_clean_one(config):
    assert load_config(config("\ufeff" + LISTS.replace("\n", "\r\n"))) == load_config(config(LISTS))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("modle = 'text'", "unknown key `modle`"),
        ("[senders]\nalow = []", "`alow` - at `senders`"),
        ("[senders]\nallow = 'a.example'", "`senders.allow`"),
        ("[senders]\nblock = ['a*b.example']", "`senders.block[0]`"),
        ("[senders]\nallow_authenticated = ['a.example']", "trusted_servers"),
        ("[learning]\nfalse_positive_percent = 0", "`learning.false_positive_percent`"),
        ("[learning]\nfalse_positive_percent = 0,1", "line 2"),
        ("[imap]\nusername = ''", "Expected one line of text - at `imap.username`"),
        ("[imap]\ntoken_url = 'http://a.example'", "Expected an https:// address"),
        ("[quarantine]\ndigest_from = 'Ada <a@b>'", "Expected an address"),
        ("version = 2", "`version`"),
        ("\n# caf\xe9".encode("latin-1"), "line 2 is not UTF-8"),
        ("model = 'text'".encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(config, content, cause):
    result = run("status", "--config", config(content), check=False)
    assert (result.returncode, result.stderr.count(b"\n")) == (78, 1)
    assert cause in result.stderr.decode()


def test_flags_outrank_the_environment_which_outranks_the_file(config, state, monkeypatch):
    path = config("state = 'beside'")
    assert load_config(path, state="flag").state == "flag"
    assert load_config(path).state_folder == state
    monkeypatch.delenv("MAILFILTER_STATE")
    assert load_config(path).state_folder == path.parent / "beside"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 64),
        (["nonsense"], 64),
        (["score", "--model", "oracle"], 64),
        (["learn"], 64),
        (["learn", "--spam", "--user", ""], 64),
        (["train", "--budget", "nan"], 64),
        (["train", "--rollback", "--ham", "."], 64),
        (["learn", "--spam"], 65),
        (["train", "--rollback"], 65),
        (["train", "--spambase", __file__], 65),
        (["score", "no\nsuch"], 66),
        (["features", "missing.eml"], 66),
        (["train", "--spambase", "missing.csv"], 66),
    ],
)
def test_mistakes_get_one_line_and_a_sysexits_code(arguments, code):
    result = run(*arguments, check=False)
    assert (result.returncode, result.stderr.count(b"\n")) == (code, 1)


def test_the_python_interface_refuses_bad_arguments():
    with pytest.raises(MailfilterError, match="oracle"):
        Filter(model="oracle")
    with pytest.raises(TypeError, match="bytes"):
        Filter().tag("Subject: text")


def test_bash_completes_commands_and_flags():
    def completions(*words):
        script = run("completion", "bash").stdout.decode() + (
            f"\nCOMP_WORDS=(mailfilter {' '.join(words)}); COMP_CWORD={len(words)}\n"
            '_shtab_mailfilter; echo "${COMPREPLY[@]}"'
        )
        output = subprocess.run([program("bash")], input=script, capture_output=True, text=True)
        return output.stdout.split()

    assert completions("''") == list(COMMANDS)
    assert completions("train", "--roll") == ["--rollback"]
