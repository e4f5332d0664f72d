# shellcheck shell=sh
# The pinned Claude Code client, and the browser driver.
need npm "install Node.js 20 or later from https://nodejs.org"
if ! cmp -s package-lock.json cache/installed-lock.json || [ ! -x cache/claude ]; then
    npm ci --ignore-scripts --no-audit --no-fund
    for program in node_modules/@anthropic-ai/claude-code-*/claude; do
        ln -sf "../$program" cache/claude
    done
    cp package-lock.json cache/installed-lock.json
fi
