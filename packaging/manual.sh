#!/bin/sh
# manual.sh FILE [EMULATOR...] PROGRAM: writes the man page, from the program's own help.
set -eu
file=$1
shift
overview=$("$@" --help)
version=$("$@" --version | sed -n 1p)

{
    cat <<EOF
.TH LAPILLI 1 "" "$version" "User Commands"
.SH NAME
lapilli \- run language and vision models on GPUs, NPUs and CPUs
.SH SYNOPSIS
.B lapilli
.I COMMAND
.RI [ MODEL "] [" OPTIONS ]
.SH DESCRIPTION
EOF
    # shellcheck disable=SC2016
    printf '%s\n' "$overview" | sed '/^usage/d; /^ /d; /^$/d; s/-/\\-/g; s/`\([^`]*\)`/\\fB\1\\fR/g'
    echo .SH COMMANDS
    for command in $(printf '%s\n' "$overview" | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p'); do
        help=$("$@" "$command" --help)
        printf '%s\n' "$help" | sed -E '
            /^$/d
            s/\\/\\e/g
            s/^usage: /.SS /
            s/^  (-., )? *(--[a-z-]+)( [A-Z][^ ]*)? +/.TP\n\\fB\1\2\\fI\3\\fR\n\\\&/
            s/-/\\-/g'
    done
    cat <<'EOF'
.SH EXIT STATUS
0 on success, 1 on failure, 2 for wrong usage, and 3 if a check has found a wrong result.
.SH SEE ALSO
The whole manual is installed in \fIshare/doc/lapilli\fR. Start with \fIREADME.md\fR and \fIdocs/cli.md\fR.
EOF
} >"$file.new"
mv "$file.new" "$file"
