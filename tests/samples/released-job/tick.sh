# shellcheck shell=sh
branch=$SCAFFOLD_BRANCH
upstream=refs/remotes/origin/$branch
status=0
git config user.name >/dev/null || git config user.name scaffold
git config user.email >/dev/null || git config user.email scaffold@localhost

set_aside() {
    aside=scaffold/aside-$(git rev-parse --short HEAD)
    git push --quiet origin "HEAD:refs/heads/$aside"
    echo "error: $1, so the work is on the branch $aside; merge it into $branch" >&2
    status=1
}

# Brings this clone and the remote level. It never forces a push, and it drops no work.
exchange() {
    git add --all
    git diff --cached --quiet || git commit --quiet --message 'chore: keep what a tick left uncommitted'
    if [ "$(git branch --show-current)" != "$branch" ]; then
        set_aside "the agent left the branch"
        git rebase --quit 2>/dev/null || true
        git switch --quiet "$branch"
    fi
    for _ in 1 2 3; do
        # Only our own commits move, so that history which was rewritten does not come back.
        known=$(git rev-parse "$upstream")
        git fetch --quiet origin "+refs/heads/$branch:$upstream"
        if ! git rebase --quiet --rebase-merges --onto "$upstream" "$known"; then
            git rebase --abort
            set_aside "new commits on the remote conflict with the agent's"
            git reset --quiet --hard "$upstream"
        fi
        git push --quiet origin "HEAD:refs/heads/$branch" && return
    done
    set_aside "the remote refuses a push to $branch"
    exit 1
}

# A signal ends the tick, and its work is still pushed.
trap : INT TERM
exchange
scaffold run --once --until 5h 9>&- || status=$?
exchange
exit "$status"
