pwd
for dir; do
	parent=$dir
	while [ ! -e "${parent:-/}" ]; do parent=${parent%/*}; done
	[ "$parent" = "$dir" ] || [ -w "${parent:-/}" ] || printf '%s\n' "$dir"
done
