# shellcheck shell=bash
# For a guest that is booted with lockdown=confidentiality. See test_bpf_guests.py.
# shellcheck source=tests/e2e/guest/common.sh
. "$(dirname "$0")/common.sh"

step locked quietcore why --force -c 1 -d 300ms --json /tmp/locked.json
