# shellcheck disable=SC2086,SC2154 # the lists are split into words, and pack.go sets them
# Packs a program for Linux in the directory $1, for the processor $2. It runs none of the program's code.
#
#   npm, pypi, conda  the packages of each kind
#   launcher          the script that starts it, as bin/$program
set -ef
[ ! -d "$1" ] || exit 0
for tool in ${conda:+micromamba} ${npm:+npm} ${pypi:+python3}; do
	command -v "$tool" >/dev/null || { echo "$tool" >&2; exit 69; }
done
mkdir -p "${1%/*}"
# A draft this old was left by a process that was killed.
find "${1%/*}" -maxdepth 1 -name "${1##*/}.*" -mmin +600 -exec rm -rf {} + || :
draft=$(mktemp -d "$1.XXXXXX")
trap 'cd /; rm -rf "$draft"' EXIT
trap 'exit 1' TERM
mkdir -p "$draft/${1##*/}/bin"
cd "$draft/${1##*/}"
exec >&2

case $2 in
x86_64) cpu=x64 platform=linux-64 ;;
*) cpu=arm64 platform=linux-aarch64 ;;
esac
if [ "$conda" ]; then
	CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --always-copy --no-pyc --platform "$platform" \
		--override-channels --channel conda-forge --prefix "$PWD/runtime" \
		--relocate-prefix /opt/.paddock-agent/runtime -- $conda
	rm -rf runtime/include runtime/conda-meta runtime/share runtime/lib/node_modules
fi
if [ "$npm" ]; then
	# With no --force, it refuses a package for another platform than this machine's.
	npm install --prefix . --ignore-scripts --force --os linux --cpu "$cpu" --libc glibc --no-bin-links \
		--no-audit --no-fund --no-update-notifier --loglevel error -- $npm
fi
if [ "$pypi" ]; then
	python=$(set +f; echo runtime/bin/python3.[0-9][0-9])
	python3 -m pip install --quiet --disable-pip-version-check --target site --no-compile --only-binary :all: \
		--python-version "${python##*python}" --platform "manylinux2014_$2" --platform "manylinux_2_17_$2" \
		--platform "manylinux_2_24_$2" --platform "manylinux_2_28_$2" -- $pypi
fi
printf '%s\n' "$launcher" >"bin/$program"
chmod +x "bin/$program"
chmod -R a+rX .
# Another process may have been quicker.
mv "$PWD" "${1%/*}/" || [ -d "$1" ]
