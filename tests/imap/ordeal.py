"""A seeded run of the real command amid refusals, dropped connections and SIGKILL.

The seed fixes the mail, the user's moves and the dice. Where a kill lands also depends on timing.
"""

import collections
import random
import subprocess
import sys
import threading

from mailfilter.featurize.identity import message_identity
from tests.imap.accounts import ham, spam, sure_spam
from tests.peers.imap_relay import DROP, DROP_AFTER, THROTTLED

FOLDERS = ("Junk", "Trash", "Archive", "Label")
_FAULTS = (
    THROTTLED.format(20),
    "NO Server Unavailable. 15",
    "NO [UNAVAILABLE] Server error",
    "NO [OVERQUOTA] Account exceeded command or bandwidth limits.",
    "NO [LIMIT] Rate limit hit.",
    "BYE Session expired, please login again.",
    DROP,
    DROP_AFTER,
)
# The command as installed, but for shorter waits and batches, which give more places to fail.
_COMMAND = """import sys
from mailfilter.cli import main
from mailfilter.imap.client import account
from mailfilter.imap.client import connection
from mailfilter.imap.sync import retraining
from mailfilter.imap import watcher
connection.FIRST_DELAY_SECONDS, watcher.MIN_GAP_SECONDS = 0.01, 0
account.BATCH_MESSAGES, account.BATCH_SUMMARIES = {batch}, 5 * {batch}
if not {trains}:
    retraining._train = retraining.Store.refresh = lambda *_: None
sys.exit(main())"""


class Ordeal:
    def __init__(self, user, sorter, relay, seed, *, batch, fault_rate, commands_a_kill, trains):
        self._user, self._sorter, self._relay = user, sorter, relay
        self._mail, self._dice = random.Random(seed), random.Random(f"dice {seed}")
        self._fault_rate, self._commands_a_kill = fault_rate, commands_a_kill
        self._code, self._has_looked = _COMMAND.format(batch=batch, trains=trains), False
        self._places = {}  # where each message must end
        self._lessons = {}  # and what may have been learned from it
        self.counts = collections.Counter()
        sorter.other_tables = (
            '[senders]\nallow = ["allotments.example.org"]\n'  # whatever the model
        )
        sorter.go_through(relay)
        relay.rule = self._rule

    def run(self, messages, rounds):
        """Returns the counts of what went wrong."""
        for _ in range(messages // 2):
            self._add_old()
        while not list(self._sorter.state.glob("imap/*.journal")):
            self._run_once(faults=True)
        for left in range(rounds, 0, -1):
            for _ in range((messages - len(self._places)) // left):
                self._add_new()
            self._run_once(faults=True)
            self._correct()
        assert self._run_once(faults=False) == 0
        return self._audit()

    def _add(self, message, folders, ends, lessons):
        for folder in folders:
            self._user.receive(message, folder=folder)
        self._places[message], self._lessons[message] = sorted(ends), lessons

    def _add_old(self):
        folders = self._mail.choice([["INBOX"], ["Junk"], ["Archive"], ["Archive", "Label"]])
        message, label = (spam(), "spam") if folders == ["Junk"] else (ham(), "ham")
        self._add(message, folders, folders, {f"imported {label}"})

    def _add_new(self):
        kind = self._mail.choice(["ham", "ham", "spam", "spam", "junked by the provider"])
        if kind == "ham":
            self._add(ham(), ["INBOX"], ["INBOX"], {None})
        elif kind == "spam":
            self._add(sure_spam(), ["INBOX"], ["Junk"], {None})
        elif self._has_looked:  # before that it would be among Junk's old mail
            self._user.skip_a_uid("INBOX")
            self._add(ham(), ["Junk"], ["Junk"], {None})
        else:
            self._add(ham(), ["INBOX"], ["INBOX"], {None})

    def _correct(self):
        """The user junks a letter, and rescues and deletes a spam. Unseen moves teach nothing."""
        moves = [("INBOX", "Junk", "spam"), ("Junk", "Archive", "ham"), ("Junk", "Trash", None)]
        # The source of a half-done move is still in the inbox, where the user would see both.
        in_inbox = {content for *_, content in self._user.listing("INBOX")}
        for source, target, lesson in moves if self._has_looked else ():
            choice = [
                message
                for message in self._user.holds(source)
                if (self._places[message], self._lessons[message]) == ([source], {None})
                and (source == "INBOX" or message not in in_inbox)
            ]
            if choice:
                self._user.move(message := self._mail.choice(choice), source, target)
                self._places[message], self._lessons[message] = [target], {None, lesson}
                self.counts["moves by the user"] += 1

    def _run_once(self, *, faults):
        self._faulty, self._timers = faults, []
        self._commands_to_live = self._dice.randint(1, 2 * self._commands_a_kill)
        command = [sys.executable, "-P", "-c", self._code, *self._sorter.arguments, "--once"]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        log = self._process.communicate()[1]
        for timer in self._timers:
            timer.join()
        assert self._process.returncode in (0, 75, -9), log
        self.counts["kills"] += self._process.returncode == -9
        self.counts["set aside"] += log.count(": unreadable")
        # The import begins only when the first look at the account has ended.
        self._has_looked |= ": import" in log
        return self._process.returncode

    def _rule(self, command):
        self.counts["commands"] += 1
        if not self._faulty or command.text == "LOGOUT":
            return None
        self._commands_to_live -= 1
        if self._commands_to_live == 0:  # at once, or in whatever it does next
            delay = self._dice.choice([0, self._dice.uniform(0, 0.05)])
            self._timers.append(timer := threading.Timer(delay, self._process.kill))
            timer.start()
        if self._dice.random() >= self._fault_rate:
            return None
        fault = self._dice.choice(_FAULTS)
        self.counts["refusals" if fault.startswith("NO") else "dropped connections"] += 1
        return fault

    def _audit(self):
        found, wrong = collections.defaultdict(list), collections.Counter()
        for folder in sorted(["INBOX", *FOLDERS]):
            for _, flags, content in self._user.listing(folder):
                found[content].append(folder)
                wrong["marked"] += bool(flags - {"mailfilter-moved"})
        learned = {
            row.identity: ("" if row.explicit else "imported ") + ("spam" if row.is_spam else "ham")
            for row in self._sorter.rows()
        }
        for message, places in self._places.items():
            there, lesson = found.pop(message, []), learned.pop(message_identity(message), None)
            wrong["lost"] += len(there) < len(places)
            wrong["duplicated"] += len(there) > len(places)
            wrong["in the wrong folder"] += len(there) == len(places) and there != places
            if lesson not in self._lessons[message]:
                wrong["wrongly learned" if lesson else "not imported"] += 1
            self.counts["corrections learned"] += lesson in ("ham", "spam")
        wrong["altered"], wrong["learned from nowhere"] = len(found), len(learned)
        self.counts["messages"] = len(self._places)
        return +wrong
