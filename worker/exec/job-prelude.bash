# shellcheck shell=bash
# bash reads this before a job's script, through BASH_ENV. It restores the shell functions that an
# interactive shell has but the environment cannot carry. It must work under any options that the
# script sets, such as `set -u`.

# A login shell's profile may have reset PATH, and so dropped gpool's Slurm commands.
[[ :${PATH:-}: == *":${BASH_SOURCE[0]%/*}/slurm:"* ]] || PATH=${BASH_SOURCE[0]%/*}/slurm:${PATH:-}

# shellcheck disable=SC1090 # The file is the submitter's.
[[ ! -r ${GPOOL_BASH_ENV:-} ]] || source "$GPOOL_BASH_ENV"

# Each of these functions loads the real one at its first use, since loading is slow.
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
        # shellcheck disable=SC1091 # The file is the site's.
        source "$MODULESHOME/init/bash"
        module "$@"
    }
fi
