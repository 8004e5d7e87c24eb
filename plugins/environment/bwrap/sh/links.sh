for name; do
	if cd -P "$name" 2>/dev/null; then printf %s "$PWD"; elif [ -e "$name" ]; then printf %s "$(readlink -f "$name")"; fi
	printf '\0'
done
