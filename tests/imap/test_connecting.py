"""TLS, secrets, settings and the choice of folders."""

import pytest

from mailfilter.cli import main
from mailfilter.config.imap import PASSWORD_VARIABLE, ImapSettings
from mailfilter.errors import ConfigError
from mailfilter.imap.client.folders import sort_folders
from mailfilter.imap.client.login import check_settings, read_secret
from tests.imap.accounts import imap_server
from tests.peers.base import make_certificate, reserved_port, wait_for
from tests.peers.dovecot import PASSWORD
from tests.peers.imap_relay import DROP


def logins(user, count):
    """Dovecot's lines about the filter's logins; the first line is the user's own."""

    def lines():
        return [
            line for line in user.server.log.splitlines() if f"Login: user=<{user.name}>" in line
        ]

    wait_for(lambda: len(lines()) > count)
    return lines()[1:]


def refusal(sorter, capfd):
    """Without --once, so that a retry would never return."""
    capfd.readouterr()
    assert main(sorter.arguments) == 78
    [line] = capfd.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("tls", ["implicit", "starttls", "none"])
def test_each_kind_of_connection(user, unstarted, tls):
    port = user.server.tls_port if tls == "implicit" else user.server.imap_port
    unstarted.set(tls=tls, port=port)
    unstarted.once()
    assert (", TLS," in logins(user, 1)[0]) == (tls != "none")


@pytest.mark.parametrize("tls", ["implicit", "starttls"])
@pytest.mark.parametrize("fault", ["system CAs", "another CA", "another name"])
def test_an_untrusted_certificate_ends_it_before_the_secret_is_read(
    user, unstarted, tmp_path, capfd, tls, fault
):
    port = user.server.tls_port if tls == "implicit" else user.server.imap_port
    unstarted.set(tls=tls, port=port, password_file=None, password_command=f"touch {tmp_path}/read")
    if fault == "another name":
        unstarted.set(host="localhost")
    else:
        other = make_certificate(tmp_path / "other")[0]
        unstarted.set(ca_file=str(other) if fault == "another CA" else None)
    assert "certificate is not trusted" in refusal(unstarted, capfd)
    assert not (tmp_path / "read").exists()


def test_starttls_never_falls_back_to_clear_text(open_account, capfd):
    with imap_server("ssl = no\n") as server:
        _, sorter = open_account(server)
        sorter.set(tls="starttls", port=server.imap_port)
        assert "does not offer STARTTLS" in refusal(sorter, capfd)


def test_tls_on_the_plain_port_is_explained(user, unstarted, capfd):
    unstarted.set(tls="implicit")
    assert 'try tls = "starttls"' in refusal(unstarted, capfd)


@pytest.mark.parametrize("host", ["imap.example.com", "192.0.2.1", "127.0.0.1.example.com"])
def test_clear_text_is_for_loopback_alone(host):
    with pytest.raises(ConfigError, match="in clear"):
        check_settings(ImapSettings(host=host, username="ada", tls="none", password_file="unread"))


@pytest.mark.parametrize("auth", ["password", "xoauth2"])
def test_a_wrong_secret_is_one_line_that_does_not_show_it(unstarted, capfd, auth):
    unstarted.set(auth=auth)
    unstarted.password_file.write_text("pässwörd-123\n")
    line = refusal(unstarted, capfd)
    assert "refused the login" in line and "pässwörd" not in line


def test_login_serves_where_auth_plain_is_not_offered(relay, unstarted):
    relay.hidden = {"AUTH=PLAIN"}
    assert ": connected" in unstarted.once()
    assert not relay.sent("AUTHENTICATE")


@pytest.mark.parametrize(
    "reply", ["NO AUTHENTICATE failed.", "BAD Unknown command", "NO [ALERT] Use LOGIN", DROP]
)
def test_login_is_tried_where_plain_is_offered_and_not_taken(relay, unstarted, reply):
    relay.refuse("AUTHENTICATE PLAIN", reply, 9)
    assert ": connected" in unstarted.once()


def test_login_is_not_tried_where_it_is_disabled(relay, unstarted):
    relay.added = {"LOGINDISABLED"}
    relay.refuse("AUTHENTICATE PLAIN", "NO AUTHENTICATE failed.", 9)
    unstarted.once(status=78)
    assert not relay.sent("^LOGIN")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("NO [ALERT] Account exceeded command or bandwidth limits. (Failure)", 75),
        ("NO [ALERT] Too many simultaneous connections. (Failure)", 75),
        ("NO [ALERT] Please log in via your web browser (Failure)", 75),
        ("NO [WEBALERT https://accounts.example.com/] Web login required.", 75),
        ("NO [UNAVAILABLE] Temporary System Error", 75),
        ("NO System Error (Failure)", 75),
        ("NO [AUTHENTICATIONFAILED] Invalid credentials (Failure)", 78),
        ("NO [ALERT] Application-specific password required (Failure)", 78),
        ("NO [ALERT] Your account is not enabled for IMAP use. (Failure)", 78),
    ],
)
def test_a_passing_refusal_of_the_login_is_told_from_a_lasting_one(relay, unstarted, reply, status):
    relay.refuse("AUTHENTICATE|LOGIN", reply, 9)
    assert reply[3:] in unstarted.once(status=status)


def test_a_watcher_outlasts_alerts_at_its_first_login(relay, unstarted, capfd):
    """It ends only at the wrong password that follows them."""
    replies = iter(["NO [ALERT] Temporary System Problem. Try again later."] * 5)
    relay.rule = lambda command: next(replies, None) if "AUTHENTICATE" in command.text else None
    unstarted.password_file.write_text("wrong\n")
    assert main(unstarted.arguments) == 78
    assert capfd.readouterr().err.count("cannot log us in now") == 5


def test_too_many_connections_is_no_wrong_password(open_account):
    with imap_server("mail_max_userip_connections = 1\n") as server:
        _, sorter = open_account(server)
        assert "cannot log us in now" in sorter.once(status=75)


def test_once_does_not_wait_for_a_server_that_is_down(unstarted):
    with reserved_port() as port:
        unstarted.set(port=port)
        assert unstarted.once(status=75) == f"mailfilter: 127.0.0.1:{port}: Connection refused\n"


def test_the_password_can_come_from_the_environment(unstarted, monkeypatch):
    unstarted.set(password_file=None)
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    assert "no password" in unstarted.once(status=78)
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    unstarted.once()


def test_a_failing_command_shows_nothing_of_itself(unstarted, capfd):
    unstarted.set(password_file=None, password_command="echo hunter2; echo hunter2 >&2; exit 3")
    line = refusal(unstarted, capfd)
    assert "status 3" in line and "hunter2" not in line


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "{}\nlogin: ada\n"])
def test_a_password_file_as_people_save_it(tmp_path, form):
    (tmp_path / "password").write_bytes(form.format(" pä ss ").encode())
    assert read_secret(ImapSettings(password_file=str(tmp_path / "password"))) == " pä ss "


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("pass".encode("utf-16"), "not UTF-8"),
        (b"pass\rA1 LOGOUT", "control character"),
        (b"x" * 100_000, "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_password_file_that_cannot_be_right(tmp_path, content, cause):
    (tmp_path / "password").write_bytes(content)
    with pytest.raises(ConfigError, match=cause):
        read_secret(ImapSettings(password_file=str(tmp_path / "password")))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"username": None}, "set `host` and `username`"),
        ({"password": "hunter2"}, "unknown key `password`"),
        ({"password_command": "true"}, "not both"),
        ({"username": "ada\r\nA1 LOGOUT"}, "imap.username"),
        ({"host": "127.0.0.1:993"}, "without a port"),
        ({"host": "a..b"}, "without a port"),
        ({"poll_seconds": 3600}, "imap.poll_seconds"),
        ({"ca_file": "/dev/null"}, "holds no PEM certificate"),
        ({"junk": "Missing"}, "choose from: Archive, Junk, Trash"),
        ({"junk": "INBOX"}, "cannot use INBOX"),
        ({"ham_folders": ["Archiv"]}, "imap.ham_folders: cannot use Archiv"),
        ({"provider": "microsoft"}, "takes no password"),
        ({"client_id": "c", "password_file": None}, "is for Gmail and Microsoft"),
    ],
)
def test_bad_settings(unstarted, capfd, settings, cause):
    unstarted.set(**settings)
    assert cause in refusal(unstarted, capfd)


def test_no_junk_folder_is_created(server, open_account, capfd):
    user, sorter = open_account(server, ["Archive"])
    assert "no Junk folder" in refusal(sorter, capfd)
    assert len(user.do("list")) == 2


def test_folders_as_gmail_lists_them():
    special = {
        "[Gmail]": b"\\Noselect",
        "[Gmail]/Alle Nachrichten": b"\\All",
        "[Gmail]/Wichtig": b"\\Important",
        "[Gmail]/Markiert": b"\\Flagged",
        "[Gmail]/Müll": b"\\Junk",
        "[Gmail]/Weg": b"\\Trash",
        "[Gmail]/Raus": b"\\Sent",
        "INBOX": b"\\HasNoChildren",
        "Garten": b"\\HasNoChildren",
    }
    listing = [((flag,), b"/", name) for name, flag in special.items()]
    assert sort_folders(listing, ImapSettings()) == (
        "[Gmail]/Müll",
        ["Garten"],
        ["[Gmail]/Weg", "[Gmail]/Raus"],
        ["[Gmail]/Raus"],
        ["[Gmail]/Alle Nachrichten", "Garten"],
        [],
        True,
    )


@pytest.mark.parametrize(
    ("provider", "so_far", "junk"),
    [(None, "", "Junk"), (None, "Spam", "Spam"), ("yahoo", "", "Bulk")],
)
def test_the_choice_among_several_spam_folders(provider, so_far, junk):
    listing = [((), b"/", name) for name in ("Bulk", "Spam", "Junk")]
    assert sort_folders(listing, ImapSettings(provider=provider), (), so_far).junk == junk


def test_shared_folders_are_not_imported():
    listing = [((), b"/", name) for name in ("Junk", "Bills", "Shared/ben/Bills", "Sent Items")]
    folders = sort_folders(listing, ImapSettings(), ("Shared/",))
    assert (folders.ham, folders.sent) == (["Bills"], ["Sent Items"])


def test_folders_without_special_use():
    names = ["Inbox", "INBOX.Courrier indésirable", "INBOX.Lists", "INBOX.Lists.Spam", "Корзина"]
    listing = [((), b".", name) for name in [*names, "INBOX.Deleted Items"]]
    assert sort_folders(listing, ImapSettings(trash="Корзина"))[:3] == (
        "INBOX.Courrier indésirable",
        ["INBOX.Lists"],
        ["INBOX.Lists.Spam", "Корзина", "INBOX.Deleted Items"],
    )


def test_a_refused_login_is_told_in_the_servers_words(unstarted):
    unstarted.password_file.write_text("wrong\n")
    assert ": [AUTHENTICATIONFAILED] Authentication failed." in unstarted.once(status=78)
