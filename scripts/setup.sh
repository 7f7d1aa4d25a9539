# Sourced by the other scripts: the virtual environment, and the programs that are not Python packages.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PWD/.venv/bin:$PATH:$PWD/.tools/bin"

have() {
    local program
    for program; do command -v "$program" >/dev/null && return; done
    return 1
}

# install_project [EXTRAS]: install the checkout into .venv, unless it is there and up to date.
install_project() {
    local stamp=".venv/installed${1:-}"
    [ "$stamp" -nt pyproject.toml ] && [ "$stamp" -nt constraints.txt ] && return
    [ -x .venv/bin/pip ] || make_venv
    echo "Installing tallytree${1:-} into .venv ..." >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".${1:-}"
    # An editable install compiles none of our own modules, and PYTHONDONTWRITEBYTECODE may keep it so.
    .venv/bin/python -m compileall -q api_schemas core workers service client
    touch "$stamp"
}

make_venv() {
    local python
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            # Debian ships Python without the part that puts pip into a new environment.
            "$python" -c 'import ensurepip' 2>/dev/null || install_program venv python3-venv "" ""
            "$python" -m venv .venv
            return
        fi
    done
    echo "tallytree needs Python 3.11 or later on PATH." >&2
    exit 1
}

# install_program WHAT DEBIAN CONDA HOMEBREW: install from the first source that works; "" skips a source.
install_program() {
    from_debian "$1" "$2" || from_conda "$1" "$3" || from_homebrew "$1" "$4" || {
        echo "Could not install $1 from Debian, conda-forge or Homebrew." >&2
        return 1
    }
}

from_debian() {
    local root=(env DEBIAN_FRONTEND=noninteractive)
    [ -n "$2" ] && have apt-get || return 1
    [ "$(id -u)" = 0 ] || { have sudo && root=(sudo "${root[@]}"); } || return 1
    echo "Installing $1 from Debian ($2) ..." >&2
    "${root[@]}" apt-get update -qq && "${root[@]}" apt-get install -y -qq --no-install-recommends "$2" >/dev/null
}

from_conda() {
    local conda action=create
    [ -n "$2" ] && conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    [ -d .tools/conda-meta ] && action=install
    echo "Installing $1 from conda-forge ($2) into .tools ..." >&2
    "$conda" "$action" --quiet --yes --prefix "$PWD/.tools" --override-channels --channel conda-forge "$2" >/dev/null
}

from_homebrew() {
    [ -n "$2" ] && have brew || return 1
    echo "Installing $1 from Homebrew ($2) ..." >&2
    brew install --quiet "$2"
}
