#compdef gpool gpool-broker gpool-worker
# zsh completion. It reads the programs' --help as you type.

# Offers the first column of 'gpool queue' or 'gpool nodes', which holds job ids or node names.
# It gives up after a second, so that a slow broker does not block the prompt.
_gpool_names() {
    local -a rows=(${(f)"$(timeout 1 $program $1 2>/dev/null </dev/null)"}) expl
    rows=(${${${rows[2,-1]}##[[:space:]]#}%% *})
    _wanted names expl $2 compadd -- ${(M)rows:#[[:alnum:]._-]##}
}

# Sets commands_listed to NAME:PURPOSE for each subcommand that $help lists.
_gpool_commands() {
    local line
    commands_listed=()
    for line in $help; do
        [[ $line == Example* ]] && break
        [[ $line == (#b)'  '([a-z][a-z-]#)' '##(*) ]] && commands_listed+=("$match[1]:$match[2]")
    done
}

# Adds to specs an _arguments specification for each option that $help lists.
_gpool_options() {
    local line value meaning
    for line in $help; do
        [[ $line == (#b)' '##(-?', '|)(--[a-z-]##)(' '[^' ']##|)' '##(*) ]] || continue
        value=${match[3]# } meaning="[${match[4]//(#m)[][:\\]/\\$MATCH}]"
        case $value in
        '') ;;
        DIR) meaning+=":${value}:_directories" ;;
        FILE | PATH) meaning+=":${value}:_files" ;;
        ACCOUNT) meaning+=":${value}:_users" ;;
        *) meaning+=":${value//:/\\:}: " ;;
        esac
        specs+=("*$match[2]${value:+=}$meaning")
        [[ -n $match[1] ]] && specs+=("*${match[1]%, }${value:++}$meaning")
    done
}

_gpool() {
    local program=${~${(Q)words[1]}} synopsis MATCH MBEGIN MEND
    local -a asked help commands_listed specs match mbegin mend keywords
    while help=(${(f)"$($program $asked --help 2>/dev/null)"}) && ((!${help[(Ie)Options:]})); do
        _gpool_commands
        if ((CURRENT == 2)); then
            _describe command commands_listed
            return
        fi
        ((${${(@)commands_listed%%:*}[(Ie)$words[2]]})) || return 1
        asked+=($words[2])
        shift words
        ((CURRENT--))
    done
    if ((${words[(ie)--]} < CURRENT)); then
        compset -n $((${words[(ie)--]} + 1))
        _normal
        return
    fi
    _gpool_options
    synopsis=${help[1]#"Usage: ${program:t}${asked:+ $asked}"}
    keywords=(${(M)${=synopsis//[][|]/ }:#[a-z]##})
    case $synopsis in
    *' ID'*) specs+=('*:job:{_gpool_names queue job}') ;;
    ' NODE'*) specs+=('1:node:{_gpool_names nodes node}') ;;
    *SCRIPT* | *FILE*) specs+=('*:file:_files') ;;
    *) specs+=("1:argument:($keywords)" '*: :') ;;
    esac
    _arguments -s : $specs
}

_gpool "$@"
