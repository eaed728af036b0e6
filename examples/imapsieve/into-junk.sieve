require ["copy", "environment", "imap4flags", "imapsieve", "variables", "vnd.dovecot.pipe"];

# `mailfilter imap` marks what it moves. That is its own verdict, not the user's.
if hasflag "mailfilter-moved" {
    stop;
}

if environment :matches "imap.user" "*" {
    pipe :copy "mailfilter-learn" ["--spam", "${1}"];
}
