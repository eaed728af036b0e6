"""A relay on loopback, in front of a real IMAP server, that behaves as the providers do.

It speaks clear text, one command at a time, and takes no literals from its client.
"""

import base64
import contextlib
import re
import select
import socket
import socketserver
import threading
import time
from typing import NamedTuple

from tests.peers.dovecot import PASSWORD

THROTTLED = "NO Request is throttled. Suggested Backoff Time: {} milliseconds"
DROP, DROP_AFTER = "drop", "drop after"  # the server has not, or has, carried out the command
_LIMITED = re.compile(r"UID (?:SEARCH(?: \w+ UID)?|FETCH|STORE|COPY|MOVE|EXPUNGE) ([\d:,*]+)")


class Command(NamedTuple):
    text: str  # without its tag
    folder: str | None
    time: float

    def fetches(self, uid):
        match = re.match(r"UID FETCH ([\d,]+)", self.text)
        return bool(match) and str(uid) in match[1].split(",")


class Relay(socketserver.ThreadingTCPServer):
    """`rule(command)` gives None to pass it on, DROP, DROP_AFTER, "BYE ...", or a reply."""

    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream_port, self.port = upstream_port, self.server_address[1]
        self.rule = lambda _: None
        self.hidden, self.added = set(), set()  # capabilities
        self.message_limit, self.admits_cutting = None, True  # RFC 9738
        self.window = None  # as at Yahoo: only so many of the newest show, until ENABLE UIDONLY
        self.accepts_token = None  # is asked at login, and again at each command
        self.commands, self.bytes_out, self.cuts = [], 0, 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def refuse(self, pattern, reply, times, after=0):
        """Gives this reply to so many of the next commands that match."""
        replies = iter([None] * after + [reply] * times)
        self.rule = lambda command: (
            next(replies, None) if re.search(pattern, command.text) else None
        )

    def sent(self, pattern):
        return [command for command in self.commands if re.search(pattern, command.text)]


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.folder = self.token = self.is_uid_only = None
        address = "127.0.0.1", self.server.upstream_port
        with contextlib.suppress(OSError, EOFError), socket.create_connection(address) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.upstream, self.answers = upstream, upstream.makefile("rb")
            with self.answers:
                self._send(self._response())
                while line := self.rfile.readline():
                    self._serve(*line.decode().rstrip("\r\n").split(" ", 1))

    def _serve(self, tag, text):
        relay = self.server
        if match := re.fullmatch(r'(?:SELECT|EXAMINE) "?(.*?)"?', text):
            self.folder = match[1]
        relay.commands.append(command := Command(text, self.folder, time.monotonic()))
        if self.token and not relay.accepts_token(self.token):
            reply = "BYE Session invalidated - AccessTokenExpired"
        else:
            reply = relay.rule(command)
        if reply == DROP_AFTER:
            self._exchange(tag, text)
        if reply and reply.startswith("BYE"):
            self._send(f"* {reply}\r\n".encode())
        if reply and reply.startswith((DROP, "BYE")):
            raise EOFError
        if reply:
            self._send(f"{tag} {reply}\r\n".encode())
        elif text == "AUTHENTICATE XOAUTH2" and relay.accepts_token:
            self._check_token(tag)
        elif text == "ENABLE UIDONLY" and "UIDONLY" in relay.added:
            self.is_uid_only = True
            self._send(f"* ENABLED UIDONLY\r\n{tag} OK Enabled\r\n".encode())
        elif self.is_uid_only and re.match(r"UID SEARCH \d|FETCH|STORE|SEARCH|COPY|MOVE", text):
            self._send(f"{tag} BAD [UIDREQUIRED] No message numbers\r\n".encode())
        elif relay.window and not self.is_uid_only and text.startswith("UID SEARCH"):
            newest = re.findall(rb"\d+", self._exchange("r", "UID SEARCH ALL").split(b"\n")[0])
            floor = int(newest[-relay.window :][0]) if newest else 1
            self._send(self._exchange(tag, f"{text} UID {floor}:*"))
        elif relay.message_limit and (match := _LIMITED.match(text)):
            self._limit(tag, text, match)
        else:
            self._send(self._exchange(tag, text))

    def _check_token(self, tag):
        self._send(b"+ \r\n")
        offered = base64.b64decode(self.rfile.readline()).decode()
        user, token = re.fullmatch("user=(.*)\x01auth=Bearer (.*)\x01\x01", offered).groups()
        if self.server.accepts_token(token):
            self.token = token
            self._send(self._exchange(tag, f"LOGIN {user} {PASSWORD}"))
        else:
            self._send(b"+ " + base64.b64encode(b'{"status":"401"}') + b"\r\n")
            self.rfile.readline()
            self._send(f"{tag} NO AUTHENTICATE failed.\r\n".encode())

    def _limit(self, tag, text, match):
        """Only the highest UIDs are handled, and a COPY of too many is refused."""
        relay, limit = self.server, self.server.message_limit
        key = "" if re.match(r"UID SEARCH \d", text) else "UID "
        found = self._exchange("r", f"UID SEARCH {key}{match[1]}")
        uids = re.search(rb"\* SEARCH(.*)", found)[1].decode().split()
        if len(uids) <= limit:
            return self._send(self._exchange(tag, text))
        relay.cuts += 1
        if text.startswith("UID COPY"):
            return self._send(f"{tag} NO [MESSAGELIMIT {limit}] Too many\r\n".encode())
        highest = ("" if key else "UID ") + ",".join(uids[-limit:])
        answer = self._exchange(tag, text[: match.start(1)] + highest + text[match.end(1) :])
        code = f"[MESSAGELIMIT {limit} {uids[-limit]}] " if relay.admits_cutting else ""
        return self._send(answer.replace(f"{tag} OK ".encode(), f"{tag} OK {code}".encode()))

    def _exchange(self, tag, text):
        self.upstream.sendall(f"{tag} {text}\r\n".encode())
        responses = []
        while not (response := self._response()).startswith(f"{tag} ".encode()):
            responses.append(response)
            if response.startswith(b"+"):  # in IDLE, or for a password
                self._send(b"".join(responses))
                responses.clear()
                while self.request not in select.select([self.request, self.upstream], [], [])[0]:
                    self._send(self._response())
                if not (line := self.rfile.readline()):
                    raise EOFError
                self.upstream.sendall(line)
        return b"".join([*responses, response])

    def _response(self):
        response = line = self.answers.readline()
        if not line:
            raise EOFError
        while size := re.search(rb"\{(\d+)\}\r\n\Z", line[-20:]):
            literal = self.answers.read(int(size[1]))
            response += literal + (line := self.answers.readline())
        if self.is_uid_only:  # RFC 9586; the UID item is optional
            response = re.sub(rb"\A\* \d+ FETCH \(UID (\d+) ", rb"* \1 UIDFETCH (", response)
            response = re.sub(rb"\A\* \d+ (FETCH .*|EXPUNGE)\r\n\Z", b"* OK Noted\r\n", response)
        return re.sub(rb"\A(\S+ (?:OK \[)?CAPABILITY )([^\]\r]*)", self._capabilities, response)

    def _capabilities(self, match):
        names = [name for name in match[2].decode().split() if name not in self.server.hidden]
        return match[1] + " ".join([*names, *self.server.added]).encode()

    def _send(self, content):
        self.server.bytes_out += len(content)
        self.wfile.write(content)
