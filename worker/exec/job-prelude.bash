# shellcheck shell=bash
# bash reads this before a job's script, through BASH_ENV. It brings back what a prompt has and an
# environment cannot carry, and must work under any of the script's own options.

# A login shell's profile may have set PATH anew.
[[ :${PATH:-}: == *":${BASH_SOURCE[0]%/*}/slurm:"* ]] || PATH=${BASH_SOURCE[0]%/*}/slurm:${PATH:-}

# shellcheck disable=SC1090 # It is the submitter's own.
[[ ! -r ${GPOOL_BASH_ENV:-} ]] || source "$GPOOL_BASH_ENV"

# Each of these sets itself up at its first use, since that takes a while.
if [[ -x ${CONDA_EXE:-} ]] && ! declare -F conda >/dev/null; then
    conda() {
        unset -f conda
        eval "$(CONDA_AUTO_ACTIVATE_BASE=false "$CONDA_EXE" shell.bash hook)"
        conda "$@"
    }
fi
if [[ -x ${MAMBA_EXE:-} && ${MAMBA_EXE##*/} =~ ^(micro)?mamba$ ]] &&
    ! declare -F "${MAMBA_EXE##*/}" >/dev/null; then
    eval "${MAMBA_EXE##*/}"'() {
        unset -f "${FUNCNAME[0]}"
        eval "$("$MAMBA_EXE" shell hook --shell bash)"
        "${FUNCNAME[0]}" "$@"
    }'
fi
# bash exports this function, but zsh and fish cannot.
if [[ -r ${MODULESHOME:-}/init/bash ]] && ! declare -F module >/dev/null; then
    module() {
        unset -f module
        # shellcheck disable=SC1091 # It is the site's own.
        source "$MODULESHOME/init/bash"
        module "$@"
    }
fi
