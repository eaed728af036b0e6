"""Each private name of aiosmtpd and asyncio that the proxy leans on still means what it did."""

import asyncio
import socket
import ssl

from aiosmtpd.smtp import SMTP


class Observed(SMTP):
    turns = resets = 0

    def _reset_timeout(self, duration=None):
        self.turns += 1

    def _set_rset_state(self):
        self.resets += 1

    def connection_lost(self, error):
        self._handler_coroutine.cancel()


def conversing(scenario, **options):
    async def run():
        ours, theirs = socket.socketpair()
        loop = asyncio.get_running_loop()
        server = Observed(None, hostname="test", loop=loop, **options)
        transport, _ = await loop.connect_accepted_socket(lambda: server, ours)
        reader, writer = await asyncio.open_connection(sock=theirs)

        async def ask(data):
            writer.write(data)
            return await reader.readline()

        try:
            async with asyncio.timeout(30):
                await reader.readline()
                await scenario(server, ask)
        finally:
            writer.close(), transport.abort()

    asyncio.run(run())


def test_commands_decide_what_this_connection_alone_understands():
    async def scenario(server, ask):
        server._smtp_methods["PING"] = server._smtp_methods.pop("NOOP")
        assert [(await ask(verb))[:3] for verb in (b"PING\r\n", b"NOOP\r\n")] == [b"250", b"500"]
        assert "NOOP" in Observed(None, hostname="test", loop=server.loop)._smtp_methods

    conversing(scenario)


def test_the_reader_its_buffer_and_the_writer_are_the_connections():
    async def scenario(server, ask):
        async def take(_):
            seen = bytes(server._reader._buffer), await server._reader.readexactly(3)
            server._reader._buffer[:0] = b"NO"
            server._writer.write(b"%b,%b\n" % seen)

        server._smtp_methods["TAKE"] = take
        assert await ask(b"TAKE\r\nabcOP") == b"abcOP,abc\n"
        assert (await ask(b"\r\n")).startswith(b"250")

    conversing(scenario)


def test_our_timer_and_our_reset_stand_in_for_aiosmtpds():
    async def scenario(server, ask):
        turns, resets = server.turns, server.resets
        await ask(b"RSET\r\n")
        assert (server.turns, server.resets) == (turns + 1, resets + 1)

    conversing(scenario)


def test_cancelling_the_command_loop_hangs_up():
    async def scenario(server, ask):
        server._handler_coroutine.cancel()
        assert await ask(b"") == b""

    conversing(scenario)


def test_tls_has_begun_from_starttls_on():
    async def scenario(server, ask):
        assert not server._tls_protocol
        assert (await ask(b"STARTTLS\r\n")).startswith(b"220")
        assert server._tls_protocol

    conversing(scenario, tls_context=ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
