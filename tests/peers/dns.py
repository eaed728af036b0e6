"""DNS on loopback: unbound in front of nsd and rbldnsd, and a scripted server.

nsd serves a root zone of its own, and unbound forwards everything to it, so no query leaves.
"""

import contextlib
import socket
import subprocess
import threading

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.peers.base import need_root, open_folder, reserved_port, wait_for
from tests.support import program

SILENT_ZONE = "silent.example"

_ROOT = "$TTL 300\n. SOA ns. admin. 1 3600 600 86400 300\n. NS ns.\nns. A 127.0.0.1\n"
_NSD = """\
server:
  ip-address: 127.0.0.1@{port}
  username: ""
  zonesdir: "{folder}"
  database: ""
  pidfile: ""
  zonelistfile: "{folder}/zones"
  xfrdfile: ""
  xfrdir: "{folder}"
  rrl-ratelimit: 0
remote-control:
  control-enable: no
zone:
  name: "."
  zonefile: root.zone
"""
_UNBOUND = """\
server:
  interface: 127.0.0.1@{port}
  outgoing-interface: 127.0.0.1
  do-ip6: no
  do-not-query-localhost: no
  module-config: "iterator"
  username: ""
  chroot: ""
  directory: "{folder}"
  pidfile: ""
  use-syslog: no
remote-control:
  control-enable: no
"""
_FORWARD = 'forward-zone:\n  name: "{}"\n  forward-addr: 127.0.0.1@{}\n'


def quoted(text):
    """A TXT record's data, in strings of the length that DNS allows."""
    return " ".join(f'"{text[start : start + 250]}"' for start in range(0, len(text), 250))


@contextlib.contextmanager
def real_dns(texts, lists):
    """Gives the resolver's address. Names under SILENT_ZONE are never answered.

    `texts` maps names to TXT records; `lists` holds rbldnsd's (zone, dataset type, content).
    """
    need_root("rbldnsd")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(open_folder())
        nsd, rbldnsd, unbound = (stack.enter_context(reserved_port()) for _ in range(3))
        silent = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        silent.bind(("127.0.0.1", 0))

        def start(port, probe, name, *arguments):
            log = folder / f"{name}.log"
            output = stack.enter_context(log.open("wb"))
            command = [program(name), *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output))
            stack.callback(process.terminate)
            wait_for(lambda: _answers(port, probe), log.read_text, 20)

        records = "".join(f"{name}. TXT {quoted(text)}\n" for name, text in texts.items())
        (folder / "root.zone").write_text(_ROOT + records)
        (folder / "nsd.conf").write_text(_NSD.format(port=nsd, folder=folder))
        start(nsd, ".", "nsd", "-d", "-c", folder / "nsd.conf")

        for number, (_, _, content) in enumerate(lists):
            (folder / f"list{number}").write_text(content)
        sets = [f"{zone}:{kind}:list{number}" for number, (zone, kind, _) in enumerate(lists)]
        start(rbldnsd, lists[0][0], "rbldnsd", "-n", f"-b127.0.0.1/{rbldnsd}", "-w", folder, *sets)

        ports = {".": nsd, SILENT_ZONE: silent.getsockname()[1]}
        ports |= {zone: rbldnsd for zone, _, _ in lists}
        forwards = "".join(_FORWARD.format(*pair) for pair in ports.items())
        (folder / "unbound.conf").write_text(
            _UNBOUND.format(port=unbound, folder=folder) + forwards
        )
        start(unbound, ".", "unbound", "-d", "-c", folder / "unbound.conf")
        yield f"127.0.0.1:{unbound}"


def _answers(port, name):
    with contextlib.suppress(dns.exception.Timeout, OSError):
        return dns.query.udp(dns.message.make_query(name, "NS"), "127.0.0.1", 0.05, port)
    return None


class ScriptedDns:
    """`records` maps (name, type) to values, SILENCE or FAILURE. "*.zone" covers a whole zone."""

    SILENCE, FAILURE = "silence", "failure"

    def __init__(self, host="127.0.0.1", port=0):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((host, port))
        self.address = f"{host}:{self._socket.getsockname()[1]}"
        self.reset()

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._socket.close()

    def reset(self):
        self.records, self.asked, self.ttl = {}, [], 300
        self.edns_refusal = None  # "echoing" or "bare": a FORMERR, with or without the question
        self.hold_until = 0  # answers wait until this many questions have come

    def publish(self, texts):
        self.records |= {(name, "TXT"): [text] for name, text in texts.items()}

    def _serve(self):
        held = []
        with contextlib.suppress(OSError):
            while True:
                wire, client = self._socket.recvfrom(4096)
                held.append((self._reply(dns.message.from_wire(wire)), client))
                while held and len(self.asked) >= self.hold_until:
                    reply, client = held.pop()
                    if reply:
                        self._socket.sendto(reply.to_wire(max_size=60_000), client)

    def _reply(self, query):
        [question] = query.question
        name, kind = question.name.to_text(True), dns.rdatatype.to_text(question.rdtype)
        self.asked.append(name)
        labels = name.split(".")
        names = [name, *(".".join(["*", *labels[n:]]) for n in range(1, len(labels) + 1))]
        values = next((self.records[n, kind] for n in names if (n, kind) in self.records), None)
        if values == self.SILENCE:
            return None
        reply = dns.message.make_response(query)
        if self.edns_refusal and query.edns >= 0:
            reply.use_edns(False)
            reply.set_rcode(dns.rcode.FORMERR)
            reply.question = reply.question if self.edns_refusal == "echoing" else []
        elif values == self.FAILURE:
            reply.set_rcode(dns.rcode.SERVFAIL)
        elif values:
            data = map(quoted, values) if kind == "TXT" else values
            reply.answer.append(dns.rrset.from_text(question.name, self.ttl, "IN", kind, *data))
        else:
            reply.set_rcode(dns.rcode.NXDOMAIN)
            soa = f"ns. admin. 1 1 1 1 {self.ttl}"
            reply.authority.append(dns.rrset.from_text(".", self.ttl, "IN", "SOA", soa))
        return reply
