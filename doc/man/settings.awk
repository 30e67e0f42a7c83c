# Makes tutti-settings(7) from the table in settings.md, so that the two cannot differ.
function plain(text) {
    gsub(/\]\([^)]*\)|[][`]|^ +| +$/, "", text)
    gsub(/-/, "\\-", text)
    return text
}

BEGIN {
    FS = "|"
    print ".TH TUTTI-SETTINGS 7 \"\" Tutti\n.SH NAME\ntutti-settings \\- the TUTTI_* variables"
    print ".SH DESCRIPTION\nA job needs none. An empty one counts as unset, and a bad value fails tutti_init."
}

/^\| `TUTTI_/ {
    print ".TP\n.B " plain($2) "\n" plain($5) ".\nDefault: " plain($3) "."
    if (plain($4) != "")
        print "Same on all ranks: " plain($4) "."
}

END {
    print ".SH SEE ALSO\n.BR tutti-info (1),\n.BR tutti_init (3)"
}
