# shellcheck shell=sh
# GNU time, with which the benchmarks measure memory.
apt_install /usr/bin/time:time
