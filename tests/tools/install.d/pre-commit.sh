# shellcheck shell=sh
# The real pre-commit framework and its stock hooks, which stash and rewrite the files of a work tree.
need python3 "install Python 3.9 or later, with its venv module"
pins="pre-commit==4.3.0 pre-commit-hooks==6.0.0"
if [ "$(cat cache/pre-commit/pins 2>/dev/null)" != "$pins" ]; then
    python3 -m venv --clear cache/pre-commit
    # shellcheck disable=SC2086 # Each pin is a word.
    cache/pre-commit/bin/python -m pip install --quiet --only-binary :all: $pins
    echo "$pins" >cache/pre-commit/pins
fi
