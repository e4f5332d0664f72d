# shellcheck shell=sh
# The real programs that judge what `scaffold deploy` writes. Its tests run on Linux only.
if [ "$(uname -s)" = Linux ]; then
    need systemd-analyze "install systemd"
    need python3 "install Python 3.9 or later"
    pins="actionlint=1.7.12 etcd=3.4.16 kubernetes-client=1.34.3 kubernetes-server=1.34.3"
    if [ "$(cat cache/deploy/pins 2>/dev/null)" != "$pins" ]; then
        need micromamba "install it from https://mamba.readthedocs.io"
        rm -rf cache/deploy
        # shellcheck disable=SC2086 # Each pin is a word.
        micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$PWD/cache/deploy" $pins
        echo "$pins" >cache/deploy/pins
    fi
fi
