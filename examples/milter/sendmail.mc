dnl For sendmail.mc. While the milter is down, mail passes untagged; F=T makes senders retry.
INPUT_MAIL_FILTER(`mailfilter', `S=inet:10027@127.0.0.1')dnl
