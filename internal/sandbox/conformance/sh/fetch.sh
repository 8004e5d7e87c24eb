if command -v curl; then exec curl -sS --noproxy '*' -m 4 -o /dev/null "$1"; fi
if command -v python3; then exec python3 -c 'import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=4)' "$1"; fi
exec wget -q -O /dev/null "$1"
