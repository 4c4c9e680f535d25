# Writes a man page for scdoc from two files: a command's --help, and the page's own prose.
# The name, synopsis, options and commands come from the help, so they cannot fall behind it.

function escaped(text) {
    gsub(/[\\*_]/, "\\\\&", text)
    sub(/^[-.#|:\[\]]/, "\\\\&", text)
    return text
}

function entry(term, text) {
    return "*" escaped(term) "*\n\t" escaped(text) "\n\n"
}

NR == FNR {
    line = $0
    sub(/^(Usage:)? */, "", line)
    term = text = line
    sub(/  .*/, "", term)
    sub(/^[^ ]+( [^ ]+)*  +/, "", text)

    if (line ~ /^unspool / && !synopsis)
        synopsis = line
    else if (/^  -/)
        options = options entry(term, text)
    else if (/^  [a-z]/ && sub(/^[^ ]+ +/, "", line))
        commands = commands entry($1, line)
    else if (/^[A-Z]/ && !/:$/ && !summary)
        summary = line
    next
}

FNR == 1 {
    if (commands)
        summary = "Whole-system profiler that needs no frame pointers"
    printf "%s(1) \"unspool %s\"\n\n", page, version
    printf "# NAME\n\n%s - %s\n\n", page, escaped(summary)
    printf "# SYNOPSIS\n\n%s\n\n", escaped(synopsis)
}

$0 == "# OPTIONS" { printf "%s\n\n%s", $0, options; next }
$0 == "# COMMANDS" { printf "%s\n\n%s", $0, commands; next }
{ print }

END {
    if (page != "unspool")
        print "\n# SEE ALSO\n\n*unspool*(1)"
}
