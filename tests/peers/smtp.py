"""A scripted SMTP and LMTP server, and a client that sends exactly the bytes it is given.

Neither shares code with the proxy. The server is as lax as the worst real ones: it takes a bare
LF as a line end, so a message smuggled inside another would show.
"""

import contextlib
import re
import socket
import threading
from dataclasses import dataclass

from tests.peers.base import PATIENCE

HANG_UP = "hang up"
SILENCE = "silence"
EXTENSIONS = ("8BITMIME", "SMTPUTF8", "DSN", "SIZE", "XFORWARD NAME ADDR PROTO HELO")


@dataclass
class Mail:
    sender: bytes
    recipients: list[bytes]
    content: bytes


class NextHop:
    """`script` maps the start of a command to its reply, HANG_UP, SILENCE or a function that
    returns one. The key "" is the greeting; "." is the end of a message (for LMTP, a list).
    """

    def __init__(self, script=None, *, extensions=EXTENSIONS, lmtp=False, address=None):
        self.script = script or {}
        self.extensions = extensions
        self.commands = []
        self.mail = []
        self.connections = 0
        self.keep_content = True
        self._lmtp = lmtp
        self._address = address or ("127.0.0.1", 0)
        self._sockets = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        scheme = "lmtp" if self._lmtp else "smtp"
        if isinstance(self._address, str):
            return f"{scheme}+unix:{self._address}"
        return f"{scheme}://127.0.0.1:{self._address[1]}"

    def start(self):
        family = socket.AF_UNIX if isinstance(self._address, str) else socket.AF_INET
        self._listener = socket.create_server(self._address, family=family, backlog=256)
        self._address = self._listener.getsockname()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()

    def drop_connections(self):
        while self._sockets:
            with contextlib.suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                self._sockets.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError, EOFError), connection, connection.makefile("rb") as lines:
            self._converse(connection, lines)

    def _converse(self, connection, lines):
        def answer(reply):
            reply = reply() if callable(reply) else reply
            if reply == SILENCE:
                lines.read()
            if reply in (SILENCE, HANG_UP):
                raise EOFError
            connection.sendall(reply.encode() + b"\r\n")
            return reply

        answer(self.script.get("", "220 next.example"))
        hello = "".join(f"250-{line}\r\n" for line in ("next.example", *self.extensions)) + "250 X"
        usual = {"LHLO" if self._lmtp else "EHLO": hello, "DATA": "354 Go on", "QUIT": "221 Bye"}
        for line in lines:
            line = line.removesuffix(b"\r\n")
            self.commands.append(line)
            text = line.decode(errors="replace")
            scripted = [key for key in self.script if key and text.startswith(key)]
            reply = answer(self.script[scripted[0]] if scripted else usual.get(text[:4], "250 OK"))
            if text.startswith("MAIL"):
                sender, recipients = line, []
            elif text.startswith("RCPT") and reply.startswith("2"):
                recipients.append(line)
            elif reply.startswith("354"):
                self.mail.append(Mail(sender, recipients, self._read_message(lines)))
                final = self.script.get(".", "250 2.0.0 Queued as 42")
                count = len(recipients) if self._lmtp else 1
                for reply in final if isinstance(final, list) else [final] * count:
                    answer(reply)

    def _read_message(self, lines):
        content = []
        for line in lines:
            if line in (b".\r\n", b".\n"):
                return b"".join(content)
            if self.keep_content:
                content.append(line.removeprefix(b"."))
        raise EOFError


class Client:
    def __init__(self, address, hello="EHLO client.example", source="127.0.0.1"):
        if isinstance(address, int):
            self.socket = socket.create_connection(("127.0.0.1", address), PATIENCE, (source, 0))
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE)
            self.socket.connect(str(address))
        self._lines = self.socket.makefile("rb")
        self.greeting = self.reply()
        self.offers = self.ask(hello) if hello else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._lines.close()
        self.socket.close()

    def reply(self):
        """The next whole reply, or "" once the server has closed."""
        lines = [self._lines.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self._lines.readline())
        return b"".join(lines).decode().rstrip()

    def ask(self, command):
        self.socket.sendall((command.encode() if isinstance(command, str) else command) + b"\r\n")
        return self.reply()

    def secure(self, context):
        self._lines.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._lines = self.socket.makefile("rb")

    def begin(self, *recipients):
        """Go as far as DATA. Return the 354, or the first refusal."""
        commands = [f"RCPT TO:<{recipient}>" for recipient in recipients or ["ben@example.org"]]
        for command in ["MAIL FROM:<ada@example.com>", *commands]:
            if not (reply := self.ask(command)).startswith("250"):
                return reply
        return self.ask("DATA")

    def send(self, message, *recipients):
        """Return the (first) reply to the message, or the first refusal before it."""
        reply = self.begin(*recipients)
        return self.ask(stuffed(message) + b".") if reply.startswith("354") else reply


def crlf(message):
    """The message as SMTP carries it."""
    return b"".join(line + b"\r\n" for line in message.splitlines())


def stuffed(message):
    return re.sub(rb"(?m)^\.", b"..", crlf(message))


def untagged(message):
    """The message without the proxy's Received line and verdict, which must be there once."""
    ours = rb"Received: from .*\n(?:\t.*\n)*?\tby \S+ \(mailfilter\).*\n(?:\t.*\n)+"
    rest, count = re.subn(ours + rb"(?:X-Spam-.*\n(?:\t.*\n)*)+", b"", message)
    assert count == 1, message[:2000]
    return rest
