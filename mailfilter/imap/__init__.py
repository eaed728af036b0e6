"""`mailfilter imap`: a client that sorts accounts' mail and learns from their users.

A pass (`session`) has two halves. `survey` reads the server and writes into the `journal` what each
change means; `lessons`, `importer` and `mover` then do what the journal says is due. Each step can
be repeated, so a crash between any two loses nothing. A `Watcher` decides when an account's passes
run, and the `Supervisor` gives each account a thread.

Commands go down through `account`, `fetcher` and `connection`, within the server's limits.
"""
