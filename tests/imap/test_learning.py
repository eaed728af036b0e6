"""What is learned from each thing that a user, a client or the server can do."""

import time

import pytest

from mailfilter.state import files
from tests.imap.accounts import SPECIAL_USE, Filter, ham, imap_server, spam, sure_spam
from tests.mail import command

pytestmark = pytest.mark.usefixtures("uncorrected")

DAY = 86_400


@pytest.fixture
def flagged(user, sorter):
    """A message that the filter has just moved to Junk."""
    message = user.receive(sure_spam())
    sorter.once()
    assert user.holds("Junk") == [message]
    return message


@pytest.fixture
def kept(user, sorter):
    message = user.receive(ham())
    sorter.once()
    return message


def test_the_first_run_trains_on_the_newest_mail_and_moves_none(user, unstarted):
    inbox, junk, deleted = [ham(), ham(), sure_spam()], [spam(), spam(), spam()], sure_spam()
    user.receive(*inbox, age=3 * DAY)
    user.receive(deleted, flags="\\Deleted")
    user.receive(*junk, folder="Junk")
    unstarted.set(train_messages=2)
    assert "trained ham=2 spam=2" in unstarted.once()
    assert [unstarted.lesson(message) for message in inbox] == [None, *["imported ham"] * 2]
    assert [unstarted.lesson(message) for message in junk] == [None, *["imported spam"] * 2]
    assert unstarted.rows()[0].arrived == pytest.approx(time.time() - 3 * DAY, abs=600)
    user.mark(deleted, "INBOX", sign="-")
    assert "trained" not in unstarted.once()
    assert user.holds("INBOX") == [*inbox, deleted]


def test_its_own_move_is_not_learned_even_when_its_state_is_lost(user, sorter, flagged):
    sorter.once()
    assert sorter.rows() == []
    sorter.forget_everything()
    sorter.once()
    assert sorter.rows() == []


@pytest.mark.parametrize("seen_in_junk", [False, True])
@pytest.mark.parametrize(
    ("target", "lesson"),
    [("INBOX", "ham"), ("Archive", "ham"), ("New", "ham"), ("Trash", None), ("Trash.Old", None)],
)
def test_a_move_out_of_junk(user, sorter, flagged, seen_in_junk, target, lesson):
    if seen_in_junk:
        sorter.once()
    if target in ("New", "Trash.Old"):
        user.do("create", target)
    user.move(flagged, "Junk", target)
    sorter.once()
    assert sorter.lesson(flagged) == lesson
    assert "learned" not in sorter.once()
    assert (user.holds(target), user.holds("Junk")) == ([flagged], [])


def test_deleting_from_junk_teaches_nothing(user, sorter, flagged):
    user.delete(flagged, "Junk")
    sorter.once()
    assert sorter.rows() == []


@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_a_rescue_by_way_of_trash(user, sorter, flagged, target):
    user.move(flagged, "Junk", "Trash")
    sorter.once()
    user.move(flagged, "Trash", target)
    user.receive(ham())
    sorter.once()
    assert (sorter.lesson(flagged), user.holds("Junk")) == ("ham", [])


@pytest.mark.parametrize("target", ["INBOX", "Archive"])
def test_a_rescue_by_copy_counts_once_the_original_is_marked_deleted(user, sorter, flagged, target):
    user.copy(flagged, "Junk", target)
    user.receive(ham())
    sorter.once()
    assert sorter.lesson(flagged) is None
    user.mark(flagged, "Junk")
    sorter.once()
    assert sorter.lesson(flagged) == "ham"
    assert flagged in user.holds(target)
    assert user.flags(flagged, "Junk") >= {"\\Deleted"}  # and not expunged


def test_a_rescue_by_a_client_that_uploads_the_message_again(user, sorter, flagged):
    user.delete(flagged, "Junk")
    sorter.once()
    again = user.receive(b"X-TUID: 0123456789ab\n" + flagged)
    sorter.once()
    assert (sorter.lesson(flagged), user.holds("INBOX")) == ("ham", [again])


def test_a_second_delivery_of_the_same_spam_is_no_rescue(user, sorter):
    text = sure_spam()
    for number in range(2):
        message = user.receive(f"Received: by mx.example.org id {number}\n".encode() + text)
        sorter.once()
        user.delete(message, "Junk")
    sorter.once()
    assert (sorter.rows(), user.holds("INBOX")) == ([], [])


def test_a_backup_copy_is_no_rescue_even_if_its_folder_is_renamed(user, sorter):
    message = sure_spam()
    user.receive(message)
    user.receive(message, folder="Archive")
    sorter.once()
    user.do("rename", "Archive", "Backup")
    sorter.once()
    user.delete(message, "Junk")
    sorter.once()
    user.do("rename", "Backup", "Archive")
    user.receive(ham())
    sorter.once()
    assert sorter.rows() == []


@pytest.mark.parametrize("other", ["Archive", "INBOX"])
def test_what_a_rule_delivers_to_junk_and_elsewhere_teaches_nothing(user, sorter, other):
    message = user.receive(ham(), folder=other)
    user.receive(message, folder="Junk")
    sorter.once()
    user.delete(message, "Junk")
    sorter.once()
    assert (sorter.rows(), user.holds(other)) == ([], [message])


def test_a_collection_of_spam_is_no_ham_and_a_move_there_no_rescue(server, open_account, untrained):
    collections = ["Spam samples", "learn-spam", "Phishing.2024", "INBOX.oldjunk", "My_Scams"]
    wanted = ["Not spam", "Coronavirus"]
    user, sorter = open_account(server, ["Junk", *collections, *wanted])
    for folder in collections + wanted:
        user.receive(ham(), folder=folder)
    junk = user.receive(spam(), folder="Junk")
    sorter.once()
    user.move(junk, "Junk", "Spam samples")
    sorter.once()
    assert {row.source.split(":")[1] for row in sorter.rows() if not row.is_spam} == set(wanted)


def test_a_copy_in_trash_outweighs_one_in_a_folder_that_may_be_a_view(user, sorter, flagged):
    user.copy(flagged, "Junk", "Archive")
    user.move(flagged, "Junk", "Trash")
    sorter.once()
    assert sorter.rows() == []


def test_the_user_can_change_their_mind(user, sorter, flagged):
    for source, target, lesson in [("Junk", "INBOX", "ham"), ("INBOX", "Junk", "spam")] * 2:
        user.move(flagged, source, target)
        sorter.once()
        assert (sorter.lesson(flagged), user.holds(target)) == (lesson, [flagged])


def test_a_move_into_junk_by_copy_and_deleted(user, sorter, kept):
    user.copy(kept, "INBOX", "Junk")
    user.mark(kept, "INBOX")
    sorter.once()
    assert sorter.lesson(kept) == "spam"
    assert user.flags(kept, "INBOX") == {"\\Deleted"}


def test_a_copy_into_junk_that_is_later_purged_stays_spam(user, sorter, kept):
    user.copy(kept, "INBOX", "Junk")
    sorter.once()
    user.delete(kept, "Junk")
    sorter.once()
    assert (sorter.lesson(kept), user.holds("INBOX")) == ("spam", [kept])


@pytest.mark.parametrize("flags", ["()", "(\\Seen)", "($Junk)"])
def test_a_gap_in_uids_is_no_sign_that_the_user_junked_anything(user, sorter, flags):
    user.skip_a_uid("INBOX")
    user.skip_a_uid("Archive")
    user.receive(ham(), folder="Junk", flags=flags)
    assert "no sign that the user moved it" in sorter.once()
    assert sorter.rows() == []


def test_old_mail_that_comes_into_view_in_junk_is_no_move(user, sorter, kept):
    user.receive(kept, folder="Junk", flags="\\Deleted")
    sorter.once()
    user.mark(kept, "Junk", sign="-")
    sorter.once()
    assert sorter.rows() == []


@pytest.mark.parametrize(("flags", "lesson"), [("()", None), ("(\\Seen)", "spam")])
def test_an_old_stranger_in_junk_is_the_users_doing_only_if_read(user, sorter, flags, lesson):
    message = user.receive(ham(), folder="Junk", flags=flags, age=2 * DAY)
    sorter.once()
    assert sorter.lesson(message) == lesson


@pytest.mark.parametrize("target", ["Archive", "Trash"])
def test_mail_that_left_the_inbox_unseen_is_not_taken_for_what_the_server_junked(
    user, sorter, target
):
    user.move(user.receive(ham()), "INBOX", target)
    misjudged = user.receive(ham(), folder="Junk")
    sorter.once()
    assert sorter.lesson(misjudged) is None


@pytest.mark.parametrize("flags", ["($NotJunk)", "()"])
def test_what_the_user_brings_into_the_inbox_stays(user, sorter, flags):
    message = user.receive(sure_spam(), folder="Archive", flags=flags)
    if flags == "()":  # a pass looks at the other folders when the inbox has changed
        user.receive(ham())
        sorter.once()
    user.move(message, "Archive", "INBOX")
    sorter.once()
    assert message in user.holds("INBOX")


def test_old_mail_from_another_folder_is_learned_in_junk_and_left_in_the_inbox(
    user, unstarted, untrained
):
    junked, restored = ham(), sure_spam()
    user.receive(junked, restored, folder="Archive", age=2 * DAY)
    unstarted.once()
    user.move(junked, "Archive", "Junk")
    user.move(restored, "Archive", "INBOX")
    unstarted.once()
    assert (unstarted.lesson(junked), user.holds("INBOX")) == ("spam", [restored])


def test_what_the_server_files_is_not_learned_but_its_rescue_is(user, sorter):
    message = user.receive(sure_spam(), folder="Junk")
    assert "not learned" in sorter.once()
    assert sorter.rows() == []
    user.move(message, "Junk", "INBOX")
    sorter.once()
    assert (sorter.lesson(message), user.holds("INBOX")) == ("ham", [message])


def test_what_was_filed_and_rescued_while_we_were_away_stays(user, sorter):
    message = user.receive(sure_spam(), folder="Junk", flags="\\Seen")
    user.move(message, "Junk", "INBOX")
    fresh = user.receive(sure_spam())
    sorter.once()
    assert (user.holds("INBOX"), user.holds("Junk")) == ([message], [fresh])


def test_a_changed_uidvalidity_teaches_nothing_and_loses_track_of_nothing(
    user, unstarted, untrained
):
    overlooked = user.receive(sure_spam())
    unstarted.once()
    ours, rescued, rescued_later, junked_later = sure_spam(), sure_spam(), sure_spam(), ham()
    user.receive(ours, rescued, rescued_later, junked_later)
    unstarted.once()
    for message in (ours, rescued, rescued_later):  # the journal alone must do
        user.mark(message, "Junk", "mailfilter-moved", "-")
    user.move(rescued, "Junk", "INBOX")
    unstarted.once()
    user.move(rescued_later, "Junk", "INBOX")
    user.move(junked_later, "INBOX", "Junk")
    fresh = user.receive(sure_spam())
    user.renumber("INBOX", "Junk")
    assert unstarted.once().count("renumbered") == 2
    unstarted.once()
    assert set(user.holds("INBOX")) == {overlooked, rescued, rescued_later}
    assert set(user.holds("Junk")) == {ours, junked_later, fresh}
    lessons = [unstarted.lesson(message) for message in (ours, fresh, rescued_later, junked_later)]
    assert lessons == [None, None, "ham", "spam"]


def test_two_filters_with_their_own_state_do_not_fight(user, sorter, tmp_path, capfd):
    other = Filter(user, tmp_path / "other", capfd)
    other.once()
    junk, rescued = sure_spam(), sure_spam()
    user.receive(junk, rescued)
    sorter.once()
    user.move(rescued, "Junk", "INBOX")
    other.once()
    sorter.once()
    assert (user.holds("INBOX"), user.holds("Junk")) == ([rescued], [junk])
    assert (other.rows(), sorter.lesson(rescued)) == ([], "ham")


def test_it_retrains_on_corrections_alone_when_there_are_enough(user, sorter, flagged):
    sorter.set(retrain_after=2)
    missed = [user.receive(ham()) for _ in range(2)]
    sorter.once()
    user.move(missed[0], "INBOX", "Junk")
    assert "trained" not in sorter.once()
    user.move(missed[1], "INBOX", "Junk")
    with files.locked(sorter.state / "train.lock"):
        assert "not trained" in sorter.once()
    assert "trained ham=0 spam=2" in sorter.once()
    assert "trained" not in sorter.once()


def test_folders_are_found_by_special_use_and_all_mail_is_no_rescue(open_account):
    with imap_server(SPECIAL_USE) as server:
        user, sorter = open_account(server, ["Junk", "Unwanted", "Gone", "Everything"])
        sorter.once()
        trashed, deleted = sure_spam(), sure_spam()
        user.receive(trashed, deleted)
        sorter.once()
        user.move(trashed, "Unwanted", "Gone")
        user.move(deleted, "Unwanted", "Everything")
        sorter.once()
        assert (sorter.rows(), user.holds("Junk")) == ([], [])


def test_a_trial_moves_nothing_and_says_what_it_would(user, sorter):
    sorter.other_tables = '[actions]\nheader_prefix = "X-Mailfilter"\n'
    sorter.set()
    message = user.receive(sure_spam())
    assert "would move" in sorter.once()
    assert (user.holds("INBOX"), user.holds("Junk")) == ([message], [])
    user.move(message, "INBOX", "Junk")
    sorter.once()
    assert sorter.lesson(message) == "spam"


def test_mail_that_the_user_files_is_learned_as_wanted(user, sorter):
    sorter.other_tables = "[learning]\nautomatic = true\n"
    sorter.set()
    filed, binned, left = (user.receive(ham()) for _ in range(3))
    sorter.once()
    user.move(filed, "INBOX", "Archive")
    user.move(binned, "INBOX", "Trash")
    user.copy(left, "INBOX", "Archive")
    sorter.once()
    assert list(map(sorter.lesson, (filed, binned, left))) == ["imported ham", None, None]


def test_doctor_checks_the_login_and_the_folders(server, open_account):
    _, sorter = open_account(server, ["Junk", "Scams", "Sent 2024"])

    def doctor():
        ended = command("doctor", "--config", sorter.config, check=False)
        return ended.returncode, ended.stdout.decode()

    assert "Junk: Junk; sent: Sent 2024; skipped as doubtful: Scams" in doctor()[1]
    sorter.set(junk="Rubbish")
    assert (doctor()[0], "cannot use Rubbish" in doctor()[1]) == (2, True)
    sorter.set(junk=None)
    sorter.password_file.write_text("wrong")
    status, said = doctor()
    assert (status, "refused the login" in said) == (2, True)


def test_where_no_trash_is_known_only_the_inbox_rescues(server, open_account):
    user, sorter = open_account(server, ["Junk", "Rubbish"])
    sorter.once()
    binned, rescued = (user.receive(ham(), folder="Junk") for _ in range(2))
    sorter.once()
    user.move(binned, "Junk", "Rubbish")
    user.move(rescued, "Junk", "INBOX")
    sorter.once()
    assert (sorter.lesson(binned), sorter.lesson(rescued)) == (None, "ham")
