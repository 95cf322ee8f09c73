# shellcheck shell=bash
# The BPF source on this kernel, and the reasons for doing without it. See test_bpf_guests.py.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

# short NAME [PREFIX...]: a brief run with the default source.
short() {
	step "$1" "${@:2}" quietcore why --force -c 1 -d 300ms --json "/tmp/$1.json"
}

short plain
[[ $(uname -r) == 5.10.* ]] && exit
step events "$BUILD/tests/unit/trace/test_bpf_source"

mount -t securityfs none /sys/kernel/security
echo integrity >/sys/kernel/security/lockdown
short integrity
echo confidentiality >/sys/kernel/security/lockdown
step confidentiality quietcore why --force -c 1 -d 300ms --source bpf
short confidentiality-auto
umount /sys/kernel/security
step confidentiality-unseen quietcore why --force -c 1 -d 300ms --source bpf
