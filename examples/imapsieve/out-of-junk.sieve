require ["copy", "environment", "imapsieve", "regex", "variables", "vnd.dovecot.pipe"];

# Throwing spam away, or sorting it within Junk, does not make it wanted.
# Add any other name that your users' clients give to Trash.
if environment :regex "imap.mailbox" [
    "(^|[./])(trash|bin|deleted( items| messages)?|junk( e-?mail)?|spam|drafts|sent)($|[./])",
    "(^|[./])(papierkorb|corbeille|papelera|cestino|prullenbak)($|[./])"
] {
    stop;
}

if environment :matches "imap.user" "*" {
    pipe :copy "mailfilter-learn" ["--ham", "${1}"];
}
