# shellcheck shell=sh
# A manually started job can overlap with a scheduled one, so take a lock.
exec 9>job.lock
flock --nonblock 9 || { echo "skipped: another job is running"; exit 0; }

mkdir -p "$HOME"
export GIT_TERMINAL_PROMPT=0
if [ -n "${GIT_TOKEN:-}" ]; then
    # shellcheck disable=SC2016 # Git expands these, so that the token is never stored.
    git config --global "credential.$SCAFFOLD_REMOTE.helper" \
        '!answer() { printf "username=%s\npassword=%s\n" "${GIT_USERNAME:-x-access-token}" "$GIT_TOKEN"; }; answer'
fi
if [ -n "${GIT_SSH_KEY:-}" ]; then
    keys=$(mktemp -d)
    (umask 077 && printf '%s\n' "$GIT_SSH_KEY" >"$keys/key")
    printf '%s\n' "${GIT_KNOWN_HOSTS:-}" >"$keys/hosts"
    export GIT_SSH_COMMAND="ssh -i '$keys/key' -o UserKnownHostsFile='$keys/hosts' -o BatchMode=yes"
fi

if [ ! -d repository ]; then
    rm -rf cloning
    git clone --quiet --branch "$SCAFFOLD_BRANCH" -- "$SCAFFOLD_REMOTE" cloning
    mv cloning repository
fi
# No other git process is running, so these locks were left by a killed pod.
find repository/.git -name '*.lock' -delete
git -C repository remote set-url -- origin "$SCAFFOLD_REMOTE"
cd "repository/$SCAFFOLD_FOLDER" || exit
