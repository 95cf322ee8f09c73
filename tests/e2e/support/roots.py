"""Fresh Debian root file systems. No service of theirs ever starts on this machine."""

import shutil

from harness import run

ENTER = """root=$1; shift; cd "$root"; mount --rbind . "$root"; cd "$root"; mkdir -p proc sys dev
    for folder in proc sys dev; do mount --rbind /$folder $folder; done
    mount --move . /; exec chroot . "$@"
"""


def inside(root, *command, **options):
    return run("-m", "sh", "-ec", ENTER, "sh", root, *command, program="unshare", timeout=1800,
               env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root",
                    "DEBIAN_FRONTEND": "noninteractive"}, **options)


def bootstrap(root):
    run("-m", "debootstrap", "--variant=minbase", "bookworm", root, program="unshare", timeout=900)
    root.chmod(0o755)
    # So that it finds its packages as this machine does.
    shutil.copy("/etc/hosts", root / "etc")
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    return root
