# shellcheck shell=sh
# The real cleanvibe, to make the project that `scaffold init` is tested on.
need python3 "install Python 3.9 or later, with its venv module"
if ! cache/cleanvibe/bin/python -m cleanvibe.cli --version 2>/dev/null | grep -qx 'cleanvibe 2.0.4'; then
    python3 -m venv --clear cache/cleanvibe
    cache/cleanvibe/bin/python -m pip install --quiet --no-deps --only-binary :all: cleanvibe==2.0.4
fi
