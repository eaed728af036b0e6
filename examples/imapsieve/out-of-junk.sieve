require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

# mailfilter tells by the folder's name whether this is a rescue, or a move to Trash or the like.
if environment :matches "imap.mailbox" "*" {
    set "folder" "${1}";
}

if environment :matches "imap.user" "*" {
    pipe :copy "mailfilter-learn" ["--ham", "${1}", "${folder}"];
}
