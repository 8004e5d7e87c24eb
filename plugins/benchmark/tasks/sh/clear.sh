for p; do
	case $p in /*) ;; *) d=$p; while [ "${d%/*}" != "$d" ]; do
		d=${d%/*}
		if [ -e "./$d" ] || [ -L "./$d" ] && [ ! -d "./$d" ]; then echo "$d"; rm -f "./$d" || exit; fi
	done;; esac
	rm -rf -- "$p" 2>/dev/null || { chmod u+rwx -- "$(dirname -- "$p")"; [ -L "$p" ] || chmod -R u+rwX -- "$p"; rm -rf -- "$p"; } || exit
done
