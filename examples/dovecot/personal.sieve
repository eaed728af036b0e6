require ["environment", "variables", "vnd.dovecot.environment", "vnd.dovecot.filter"];

# Mail that the milter left untagged, such as a colleague's, stays so.
if exists "X-Spam-Verdict" {
    filter "mailfilter-filter" ["${env.vnd.dovecot.username}"];
}
