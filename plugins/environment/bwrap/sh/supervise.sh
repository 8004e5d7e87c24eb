# shellcheck disable=SC2154 # scripts.go sets them
command -v setsid >/dev/null || { echo "the sandbox has no setsid program"; exit 1; }
unset OLDPWD; exec 8<>/.paddock/requests; echo ready; exec >/dev/null 2>&1
exec /bin/sh -c "$serve" "$serve" "$1"
