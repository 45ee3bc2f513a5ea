"""soft_roce.py KERNEL UCX TESTS [COMMAND]: runs the tests of UCX over real verbs, without a card.

It boots the kernel that is unpacked in the folder KERNEL, in a qemu without a network. There it
adds a software RoCE device to the loopback interface. UCX is the prefix of an installed UCX, and
TESTS is the folder of the test programs. A shell COMMAND replaces the usual tests.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = ["virtio_pci", "9pnet_virtio", "9p", "crc32_generic", "rdma_rxe"]
CASES = {
    "host_conformance": "[ucx]",
    "host_faults": "[ucx]",
    "host_channels": "[ucx]",
    "host_interop": "[rdma]",
}
SUCCESS = "soft-RoCE: all passed"

# Only the verbs transports are allowed, so that nothing can pass over UCX's TCP.
INIT = """#!/busybox sh
/busybox mkdir -p /proc /sys /dev /tmp
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t devtmpfs dev /dev
/busybox mkdir /dev/shm
{prepare}
for folder in bin sbin lib lib64; do /busybox ln -s usr/$folder /$folder; done
export PATH=/usr/bin:/usr/sbin PLENUM_TEST_UCX=1 PLENUM_UCX_LIBRARY={library}
export UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1
ulimit -l unlimited
ip link set lo up && rdma link add rxe0 type rxe netdev lo && cd {tests} &&
  ( {command} ) && echo {success}
/busybox poweroff -f
"""


def with_dependencies(kernel, names, found):
    """Appends the modules' files to `found`, each after those that it needs."""
    for name in names:
        pattern = re.sub("[-_]", "[-_]", name) + ".ko"
        file = next(kernel.rglob(pattern), None)
        assert file, f"{kernel} has no uncompressed module {name}"
        if file not in found:
            needs = re.search(rb"\0depends=([^\0]*)", file.read_bytes())
            assert needs, f"{file} is no module"
            with_dependencies(kernel, filter(None, needs[1].decode().split(",")), found)
            found.append(file)
    return found


def make_initrd(folder, kernel, shared, settings):
    root = folder / "root"
    root.mkdir()
    shutil.copy(shutil.which("busybox") or "busybox", root)
    steps = []
    for module in with_dependencies(kernel, MODULES, []):
        shutil.copy(module, root)
        steps.append(f"/busybox insmod /{module.name}")
    for number, path in enumerate(shlex.quote(str(path)) for path in shared):
        steps.append(f"/busybox mkdir -p {path}")
        steps.append(f"/busybox mount -t 9p -o ro,trans=virtio,cache=loose share{number} {path}")
    (root / "init").write_text(INIT.format(prepare="\n".join(steps), success=SUCCESS, **settings))
    (root / "init").chmod(0o755)
    names = "\n".join(file.name for file in root.iterdir()).encode()
    pack = ["busybox", "cpio", "-o", "-H", "newc", "-F", folder / "initrd"]
    subprocess.run(pack, input=names, cwd=root, check=True, capture_output=True)
    return folder / "initrd"


def main():
    kernel, ucx, tests = (Path(path).resolve() for path in sys.argv[1:4])
    usual = " && ".join(f"./{program} --warn NoTests '{tag}'" for program, tag in CASES.items())
    settings = {
        "library": shlex.quote(str(ucx / "lib/libucp.so.0")),
        "tests": shlex.quote(str(tests)),
        "command": sys.argv[4] if len(sys.argv) > 4 else usual,
    }
    shared = [Path("/usr"), ucx, tests]
    with tempfile.TemporaryDirectory() as folder:
        qemu = ["timeout", "--foreground", "1800", "qemu-system-x86_64", "-accel", "tcg"]
        qemu += ["-cpu", "max", "-smp", "2", "-m", "3G", "-nic", "none", "-no-reboot"]
        qemu += ["-display", "none", "-monitor", "none", "-serial", "stdio"]
        qemu += ["-kernel", str(next(kernel.glob("boot/vmlinuz-*")))]
        qemu += ["-initrd", str(make_initrd(Path(folder), kernel, shared, settings))]
        qemu += ["-append", "console=ttyS0 quiet loglevel=1 panic=-1"]
        for number, path in enumerate(shared):
            options = f"mount_tag=share{number},security_model=none,readonly=on,multidevs=remap"
            qemu += ["-virtfs", f"local,path={path},{options}"]
        has_passed = False
        with subprocess.Popen(
            qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as guest:
            for line in guest.stdout or []:
                print(line, end="", flush=True)
                has_passed = has_passed or line.strip() == SUCCESS
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
