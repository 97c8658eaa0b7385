# shellcheck shell=bash
# bash completion for gpool, gpool-broker and gpool-worker. It reads their --help as you type.

# Prints the first column of 'gpool queue' or 'gpool nodes', which holds job ids or node names.
# It gives up after a second, so that a slow broker does not block the prompt.
_gpool_names() {
    timeout 1 "$1" "$2" 2>/dev/null </dev/null | awk 'NR > 1 && $1 ~ /^[[:alnum:]._-]+$/ {print $1}'
}

# Prints the subcommands that $help lists.
_gpool_commands() {
    sed -n '/^Example/q; s/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$help"
}

# Prints the placeholder for this option's value in $help, such as DIR, or nothing if it takes none.
_gpool_value_of() {
    awk -v flag="$1" '/^ +-/ && match($0, /^ +(-., )?--[a-z-]+ [^ ]+/) {
        count = split(substr($0, 1, RLENGTH), form, /[ ,]+/)
        if (form[2] == flag || form[count - 1] == flag) print form[count]
    }' <<<"$help"
}

_gpool_offer() {
    local word
    for word in "$@"; do
        [[ $word == "$current"* ]] && COMPREPLY+=("$word")
    done
    return 0
}

# Offers what the usage line in $help asks for: job ids, node names, files or keywords.
# shellcheck disable=SC2046 # These are lists of plain words.
_gpool_offer_operand() {
    local synopsis=${help%%$'\n'*}
    synopsis=${synopsis#"Usage: ${program##*/}${path[*]:+ ${path[*]}}"}
    case $synopsis in
    *" ID"*) _gpool_offer $(_gpool_names "$program" queue) ;;
    " NODE"*) _gpool_offer $(_gpool_names "$program" nodes) ;;
    *SCRIPT* | *FILE*) compopt -o default ;;
    *) _gpool_offer $(tr -c 'a-zA-Z\n-' '\n' <<<"$synopsis" | grep -x '[a-z]\+') ;;
    esac
}

# shellcheck disable=SC2046 # These are lists of plain words.
_gpool() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 path=() help word at
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null)
    for ((at = 1; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == -- ]]; then
            compopt -o default
            ((at + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$current")
            return
        elif [[ $help != *$'\nOptions:'* ]] && _gpool_commands | grep -qxF -- "$word"; then
            path+=("$word")
            help=$("$program" "${path[@]}" --help 2>/dev/null)
        fi
    done
    # bash splits --option=value into three words, so the option is two words back.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    case $(_gpool_value_of "$previous") in
    DIR) compopt -o dirnames ;;
    FILE | PATH) compopt -o default ;;
    ACCOUNT) _gpool_offer $(compgen -u) ;;
    ?*) ;;
    *)
        if [[ $current == -* ]]; then
            _gpool_offer --help $(sed -nE '/--help/d; s/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")
        elif [[ $help != *$'\nOptions:'* ]]; then
            _gpool_offer $(_gpool_commands)
        else
            _gpool_offer_operand
        fi ;;
    esac
}

complete -F _gpool gpool gpool-broker gpool-worker
