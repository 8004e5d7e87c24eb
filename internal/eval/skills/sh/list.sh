for f in "$1"/*/SKILL.md; do
	[ -f "$f" ] || continue
	printf '%s\0' "$f"
	head -c 65536 "$f" | tr -d '\000\r' | sed -n '1{/---[[:space:]]*$/!q;d;};/^---[[:space:]]*$/q;p'
	printf '\0'
done
