require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

# Throwing spam away, or sorting it within Junk, does not make it wanted.
# Add any other name that your users' clients give to Trash.
if environment :matches "imap.mailbox" [
    "Trash", "Trash.*", "Trash/*", "Deleted Items", "Deleted Messages",
    "Junk", "Junk.*", "Junk/*", "Spam"
] {
    stop;
}

if environment :matches "imap.user" "*" {
    pipe :copy "mailfilter-learn" ["--ham", "${1}"];
}
