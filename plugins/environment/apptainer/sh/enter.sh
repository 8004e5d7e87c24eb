# shellcheck disable=SC1091 # start.sh writes it
unset LD_LIBRARY_PATH PS1 PROMPT_COMMAND LANG TERM
for name in BIND CONTAINER ENVIRONMENT NAME COMMAND APPNAME NO_EVAL; do unset "APPTAINER_$name" "SINGULARITY_$name"; done
export HOME=/root
. /.paddock/run/settings
# That is where --nv puts the host's drivers.
[ -z "$(ls /.singularity.d/libs 2>/dev/null)" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs"
{
	rm /.paddock/run/settings
	grep -q localhost /etc/hosts || printf '%s\n' '127.0.0.1 localhost sandbox' '::1 localhost' >>/etc/hosts
	# There is no other user to change to, or to give a file.
	echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/99paddock
} 2>/dev/null
export TAR_OPTIONS=--no-same-owner
exec "$@"
