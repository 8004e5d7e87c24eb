if [ "$(PATH=$PATH:/usr/sbin:/sbin sysctl -n kernel.apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
	echo "AppArmor keeps bwrap from making user namespaces, as it does by default on Ubuntu 24.04. To allow it:"
	echo "echo 'abi <abi/4.0>, profile bwrap $(command -v bwrap) flags=(unconfined) { userns, }' |" \
		"sudo tee /etc/apparmor.d/bwrap"
	echo "sudo apparmor_parser -r /etc/apparmor.d/bwrap"
else
	echo "This system does not let bwrap make namespaces. Allow unprivileged user namespaces" \
		"(in a container, run it privileged), or use docker."
fi >&2
exit 1
