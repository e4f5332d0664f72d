# shellcheck shell=sh
git fetch --quiet origin '+refs/scaffold/*:refs/scaffold/*'
mkdir -p .scaffold/local/briefs
for file in $SCAFFOLD_STATE_FILES; do
    if blob=$(git rev-parse --quiet --verify "$SCAFFOLD_STATE:${file##*/}"); then
        git cat-file blob "$blob" >".scaffold/local/$file"
    fi
done
