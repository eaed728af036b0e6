"""examples/imapsieve/, run by Dovecot."""

import contextlib
import fcntl
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest

from mailfilter.cli.learn_queued import waiting
from mailfilter.config.settings import load_config
from mailfilter.featurize.identity import message_identity
from mailfilter.ledger.opening import open_ledger
from tests.imap.accounts import ham, imap_server, sure_spam
from tests.mail import scored
from tests.peers.base import adapted, need_root, open_folder, wait_for
from tests.support import MAILFILTER, ROOT, program, unavailable

EXAMPLE = ROOT / "examples/imapsieve"


def command_for_nobody():
    """Dovecot runs nothing as root, and our Python may live in root's home folder."""
    start = (
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r}); "
        "from mailfilter.cli import main; raise SystemExit(main())"
    )
    for command in ([MAILFILTER], ["/usr/bin/python{}.{}".format(*sys.version_info), "-c", start]):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(
                [*command, "learn", "-h"], user="nobody", capture_output=True, check=True
            )
            return shlex.join(command)
    return unavailable("the user `nobody` cannot run mailfilter")


@contextlib.contextmanager
def learning_server(pause="sleep 1"):
    need_root("Dovecot")
    command = command_for_nobody()
    with open_folder() as folder:
        state, scripts = folder / "state", folder / "sieve"
        state.mkdir()
        shutil.chown(state, "nobody")
        shutil.copytree(EXAMPLE, scripts)
        paths = {"/usr/local/bin/mailfilter": command, "/var/lib/mailfilter": state}
        paths["sleep 1"] = pause
        (scripts / "mailfilter-learn").write_text(adapted(EXAMPLE / "mailfilter-learn", paths))
        with imap_server(adapted(EXAMPLE / "learn.conf", {"/etc/dovecot/sieve": scripts})) as peer:
            subprocess.run([program("sievec"), "-c", peer.config, scripts], check=True)
            peer.state = state
            yield peer


@pytest.fixture(scope="module")
def server():
    with learning_server(pause="true") as peer:
        yield peer


def lessons(user):
    queue = user.server.state / "queue"
    wait_for(lambda: not waiting(queue), lambda: (queue / ".log").read_text())
    if not (user.server.state / "ledger.sqlite").exists():
        return {}
    with open_ledger(load_config(state=user.server.state)) as ledger:
        return {row.identity: row.is_spam for row in ledger.rows(user.name)}


def verdict(user, message, *flags):
    return scored("--state", user.server.state, *flags, "-", stdin=message)[0]["verdict"]


@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_moves_into_and_out_of_junk_teach_that_users_model(user, target):
    message = user.receive(ham())
    user.move(message, "INBOX", "Junk")
    assert lessons(user) == {message_identity(message): True}, user.server.log
    assert verdict(user, message, "--user", user.name) == "spam"
    assert verdict(user, message) != "spam"
    user.move(message, "Junk", target)
    assert lessons(user) == {message_identity(message): False}
    assert (user.holds(target), user.holds("Junk")) == ([message], [])
    assert user.flags(message, target) == set()


def test_a_client_that_moves_by_copy(user):
    message = user.receive(ham())
    user.copy(message, "INBOX", "Junk")
    assert lessons(user) == {message_identity(message): True}


@pytest.mark.parametrize(
    "target", ["Trash", "Deleted Items", "INBOX.Trash.Old", "Scams", "Sent 2024"]
)
def test_trash_teaches_nothing(user, target):
    user.client.create(f'"{target}"')
    message = user.receive(ham(), folder="Junk")
    user.move(message, "Junk", target)
    assert (lessons(user), user.holds(target)) == ({}, [message])


def test_the_moves_of_mailfilter_imap_are_not_learned(user, sorter):
    message = user.receive(sure_spam())
    sorter.once()
    assert (lessons(user), user.holds("Junk")) == ({}, [message])


def test_moves_do_not_wait_for_learning_and_keep_their_order(user):
    messages = [ham() for _ in range(30)]
    user.receive(*messages)
    user.move(messages[0], "INBOX", "Junk")
    assert lessons(user) == {message_identity(messages[0]): True}
    with (user.server.state / "queue/.running").open() as running:
        fcntl.flock(running, fcntl.LOCK_EX)  # as a slow learner would
        user.do("select", "INBOX")
        user.do("uid", "MOVE", "1:*", "Junk")
        for message in messages[:2]:
            user.move(message, "Junk", "INBOX")
        user.move(messages[0], "INBOX", "Junk")
        assert len(waiting(user.server.state / "queue")) == 32
    assert lessons(user) == {message_identity(one): one != messages[1] for one in messages}


def test_the_move_succeeds_when_it_cannot_be_queued(user):
    message = user.receive(ham())
    user.server.state.chmod(0)
    try:
        user.move(message, "INBOX", "Junk")
    finally:
        user.server.state.chmod(0o755)
    assert (lessons(user), user.holds("Junk")) == ({}, [message])
