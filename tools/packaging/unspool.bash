# Bash completion for unspool. Commands, options and their choices are read from --help.

# Completes an option's value from its line of help: by the value's name, or from the choices that
# the line lists as "a|b" or as "a, b or c".
_unspool_value() {
    case $1 in
    *=DIR' '*) _filedir -d ;;
    *=FILE* | *=PATH' '* | *=ELF' '*) _filedir ;;
    *=PID*) _pids ;;
    *=USER' '*) _usergroup -u ;;
    *)
        local choices
        choices=$(grep -oE '([a-z-]+\|)+[a-z-]+|([a-z-]+, )+[a-z-]+ or [a-z-]+' <<<"$1" |
            sed -E 's/[,|]| or / /g')
        mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
        ;;
    esac
}

_unspool() {
    # shellcheck disable=SC2034 # set and read by bash-completion
    local cur prev words cword split
    _init_completion -s || return

    if ((cword == 1)); then
        local verbs
        verbs=$("$1" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
        mapfile -t COMPREPLY < <(compgen -W "$verbs --help --version" -- "$cur")
        return
    fi

    local i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done

    local help line
    help=$("$1" "${words[1]}" --help 2>/dev/null)
    line=$(awk -F '[ ,=]+' -v name="$prev" '/^  (-., )?--[^ ]+=/ && ($2 == name || $3 == name)' \
        <<<"$help")
    if [[ $prev == -* && $line ]]; then
        _unspool_value "$line"
    elif [[ $cur == -* ]]; then
        local options
        options=$(sed -nE 's/^  (-., )?(--[^ =]+).*/\2/p' <<<"$help")
        mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
    else
        _filedir
    fi
}

complete -F _unspool unspool
