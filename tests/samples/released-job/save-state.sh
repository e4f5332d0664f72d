# shellcheck shell=sh
tree=$(for file in $SCAFFOLD_STATE_FILES; do
    if [ -f ".scaffold/local/$file" ]; then
        printf '100644 blob %s\t%s\n' "$(git hash-object -w ".scaffold/local/$file")" "${file##*/}"
    fi
done | git mktree)
if parent=$(git rev-parse --quiet --verify "$SCAFFOLD_STATE"); then
    [ "$(git rev-parse "$parent^{tree}")" != "$tree" ] || exit 0
fi
commit=$(git commit-tree ${parent:+-p "$parent"} -m "Keep the loop's state" "$tree")
git push --quiet origin "$commit:$SCAFFOLD_STATE"
