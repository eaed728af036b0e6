"""`mailfilter imap`: a client that sorts accounts' mail and learns from their users.

Each account has a `Watcher`, a thread that makes passes over it. In a pass, `survey` reads the
server and writes into the `journal` what each change means; `lessons`, `importer` and `mover` then
do what the journal says is due. Each step can be repeated, so a crash loses nothing.

Commands go down through `account`, `fetcher` and `connection`, within the server's limits.
"""
