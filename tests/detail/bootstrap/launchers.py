"""launchers.py CASE PROGRAM: starts an example as a launcher does, and reads its report."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from launching import BASE, HOME, expect_jobs, find, free_port, run_together, skip, step

case, program = sys.argv[1:]
BASE["OMPI_MCA_plm"] = "isolated"  # or it needs ssh, even for one host


def expect_error(settings, message):
    statuses, text = run_together([([program], settings)])
    assert statuses == [1] and message in text, text


def on_two_hosts(settings):
    """A job of two ranks that meet over TCP. `settings(rank)` gives a rank's variables."""
    root = {"PLENUM_ROOT": f"127.0.0.1:{free_port()}"}
    return [([program], root | {"PLENUM_HOST_ID": rank} | settings(rank)) for rank in (0, 1)]


def two_jobs(launcher):
    expect_jobs([([*launcher, str(n), program], {}) for n in (2, 3)], (2, "ipc"), (3, "ipc"))


def open_mpi():
    two_jobs([find("mpirun.openmpi"), "--oversubscribe", "-n"])


def mpich():
    two_jobs([find("mpirun.mpich", "mpiexec.hydra"), "-n"])


def torchrun():
    def launch(ranks):
        store = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        return [find("torchrun"), *store, f"--nproc-per-node={ranks}", "--no-python", program], {}

    expect_jobs([launch(2), launch(3)], (2, "ipc"), (3, "ipc"))


def made_up():
    expect_jobs([([program], each) for each in step(1, 3) + step(2, 3)], (3, "ipc"), (3, "ipc"))

    batch_script = {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 8}
    expect_jobs([([program], batch_script)], (4, "p2p"))
    expect_jobs([([program], batch_script | {"SLURM_STEP_ID": 4294967290})], (4, "p2p"))

    root = {"PLENUM_ROOT": f" 127.0.0.1:{free_port()}\r"}
    hosts = [
        each | root | {"PLENUM_HOST_ID": h} for each, h in zip(step(3, 3, 2), "xyx", strict=True)
    ]
    assert "rank 1: host y" in expect_jobs([([program], each) for each in hosts], (3, "tcp"))

    mvapich = {"MV2_COMM_WORLD_SIZE": 2, "MV2_COMM_WORLD_LOCAL_SIZE": 2, "MPIRUN_ID": os.getpid()}
    inside_step = step(4, 1)[0] | mvapich
    expect_jobs([([program], inside_step | {"MV2_COMM_WORLD_RANK": r}) for r in (0, 1)], (2, "ipc"))

    expect_error(step(5, 2, 2)[0], "set PLENUM_ROOT=host:port")
    expect_error(step(5, 2)[0] | {"PLENUM_ROOT": "node7"}, 'PLENUM_ROOT is "node7"')
    expect_error(step(5, 2)[0] | {"SLURM_PROCID": "2"}, 'SLURM_PROCID is "2", but must be')
    expect_error(step(5, 2)[0] | {"SLURM_STEP_NUM_TASKS": "two"}, 'SLURM_STEP_NUM_TASKS is "two"')
    expect_error({"TORCHELASTIC_RUN_ID": "none", "RANK": 0}, "WORLD_SIZE is not set")


def other_launchers():
    job = os.getpid()
    for settings in (
        lambda r: {"RANK": r, "WORLD_SIZE": 2, "MASTER_ADDR": "localhost", "MASTER_PORT": job},
        lambda r: {"RANK": r, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "PLENUM_SECRET": job},
        lambda r: {
            "FLUX_TASK_RANK": r,
            "FLUX_JOB_SIZE": 2,
            "FLUX_JOB_NNODES": 1,
            "FLUX_JOB_ID": job,
        },
        lambda r: {"PALS_RANKID": r, "PMI_SIZE": 2, "PALS_LOCAL_SIZE": 2, "PALS_APID": job},
        lambda r: {"PMI_RANK": r, "PMI_SIZE": 2, "PMI_LOCAL_SIZE": 2, "PMI_JOBID": job},
        # A step of one task, which starts the workers itself.
        lambda r: step(1, 1)[0]
        | {"RANK": r, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_PORT": 1},
        lambda r: step(3, 1)[0]
        | {"PMI_RANK": r, "PMI_SIZE": 2, "PMI_LOCAL_SIZE": 2, "PMI_JOBID": job},
        lambda r: {
            "PALS_RANKID": 0,
            "RANK": r,
            "WORLD_SIZE": 2,
            "LOCAL_WORLD_SIZE": 2,
            "MASTER_PORT": job,
        },
        # A batch script's variables, which are the same for all tasks.
        lambda r: step(2, 2)[r] | {"RANK": 0, "WORLD_SIZE": 2},
    ):
        expect_jobs([([program], settings(rank)) for rank in (0, 1)], (2, "ipc"))
    pmix = on_two_hosts(lambda r: {"PMIX_RANK": r, "PMIX_NAMESPACE": job, "WORLD_SIZE": 2})
    expect_jobs(pmix, (2, "tcp"))

    for alone in (
        {"RANK": 0, "WORLD_SIZE": 1},
        {"RANK": "captain"},
        step(4, 1)[0]
        | {"PMI_RANK": 0, "PMI_SIZE": 1, "PMIX_RANK": 0, "PMIX_NAMESPACE": "slurm.pmix.4.0"},
        step(5, 4)[3] | {"PMI_RANK": 0, "PMI_SIZE": 1, "MPI_LOCALNRANKS": 1},
        {"PMIX_RANK": 0, "OMPI_MCA_orte_ess_num_procs": 1},
    ):
        expect_jobs([([program], alone)], (4, "p2p"))

    for settings, message in (
        ({"RANK": 1, "WORLD_SIZE": 2}, "and a free port there, and set PLENUM_SECRET"),
        ({"RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}, "set PLENUM_SECRET"),
        ({"RANK": 1}, "WORLD_SIZE is not set; set it to the number of ranks"),
        ({"WORLD_SIZE": 2}, "RANK is not set"),
        ({"PMI_RANK": 0, "PMI_SIZE": 2}, "set PLENUM_ROOT"),
        (step(6, 1)[0] | {"PMIX_RANK": 0, "PMIX_NAMESPACE": "prterun-1"}, "WORLD_SIZE is not set"),
        ({"PMI_SIZE": 2}, "PMI_RANK is not set"),
        ({"PMIX_RANK": 0}, "WORLD_SIZE is not set; set it to the number of ranks"),
        ({"PALS_RANKID": 0, "PALS_LOCAL_SIZE": 1}, "WORLD_SIZE is not set"),
        ({"FLUX_TASK_RANK": 0, "FLUX_JOB_SIZE": 2, "FLUX_JOB_NNODES": 2}, "set PLENUM_ROOT"),
        ({"PMIX_RANK": 0, "WORLD_SIZE": 2}, "through the launcher: "),
        ({"PMI_RANK": 0, "PMI_SIZE": 2, "PMI_FD": 99}, "after MPI_Finalize; set PLENUM_ROOT"),
    ):
        expect_error(settings, message)


def keys():
    def torchrun_rank(rank):
        names = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "first", "MASTER_PORT": 29500}
        return names | {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1}

    def expect_kept_apart(difference):
        statuses, text = run_together(on_two_hosts(lambda r: torchrun_rank(r) | difference(r)))
        assert statuses == [1, 1] and text.count("set PLENUM_SECRET to the same") == 2, text
        assert "rank 1 came with another key" in text, text

    key = Path(HOME.name, ".plenum_key")
    expect_jobs(on_two_hosts(torchrun_rank), (2, "tcp"))
    assert list(key.parent.iterdir()) == [key] and key.stat().st_mode & 0o777 == 0o600
    made = key.read_text()

    with TemporaryDirectory() as elsewhere:
        homes = [HOME.name, elsewhere]
        expect_kept_apart(lambda r: {"HOME": homes[r]})
        copy = Path(elsewhere, key.name)
        assert copy.read_text() != made
        copy.write_bytes(made.replace("\n", "\r\n").encode())
        expect_jobs(on_two_hosts(lambda r: torchrun_rank(r) | {"HOME": homes[r]}), (2, "tcp"))
    expect_kept_apart(lambda r: {"MASTER_ADDR": r})
    expect_kept_apart(lambda r: {"PLENUM_SECRET": r})
    assert key.read_text() == made

    # Each host of an elastic job counts only its own restarts.
    restarted = on_two_hosts(lambda r: torchrun_rank(r) | {"TORCHELASTIC_RESTART_COUNT": r})
    expect_jobs(restarted, (2, "tcp"))

    # Neither of these needs the file.
    homeless = {"HOME": "", "PLENUM_SECRET": "ours"}
    renamed = on_two_hosts(lambda r: torchrun_rank(r) | homeless | {"MASTER_ADDR": r})
    expect_jobs(renamed, (2, "tcp"))
    ompi = {"HOME": "", "PMIX_NAMESPACE": 1, "OMPI_MCA_orte_precondition_transports": "5f04-c96e"}
    ompi |= {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_LOCAL_SIZE": 1}
    expect_jobs(on_two_hosts(lambda r: ompi | {"OMPI_COMM_WORLD_RANK": r}), (2, "tcp"))

    root = {"PLENUM_ROOT": f"127.0.0.1:{free_port()}"}
    mpich = {"PMI_RANK": 0, "PMI_SIZE": 2, "MPI_LOCALNRANKS": 1}
    expect_error(root | mpich, "nothing tells this job from another; set PLENUM_SECRET")
    first = root | torchrun_rank(0)
    expect_error(first | {"HOME": ""}, "HOME is not set")
    expect_error(first | {"HOME": f"{HOME.name}/absent"}, "cannot create the key file")
    key.chmod(0o640)
    expect_error(first, "only this user can access; delete it")
    key.chmod(0o600)
    key.write_text("\n")
    expect_error(first, "random characters; delete it")


def ipv6():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
            root = {"PLENUM_ROOT": f"[::1]:{listener.getsockname()[1]}"}
    except OSError:
        skip("this host has no IPv6")
    hosts = [each | root | {"PLENUM_HOST_ID": rank} for rank, each in enumerate(step(1, 3, 3))]
    expect_jobs([([program], each) for each in hosts], (3, "tcp"))


def namespaces():
    """Runs this script again in namespaces of its own, which vanish with it."""
    find("ip")
    apart = [find("unshare"), "--map-root-user", "--net", "--mount"]
    probe = "mount -t tmpfs none /run && ip link add one type veth peer name two"
    if subprocess.run([*apart, "sh", "-c", probe], check=False).returncode != 0:
        skip("this user may not make network namespaces")
    subprocess.run([*apart, sys.executable, __file__, "inside_namespaces", program], check=True)


def inside_namespaces():
    # As on Debian, the first host's name leads to loopback there, and to its address elsewhere.
    script = """
        mount -t tmpfs none /run
        mount -t sysfs none /sys
        ip netns add far
        ip link add near type veth peer name far netns far
        for setting in "link set lo up" "link set near up" "address add 10.1.0.1/24 dev near" \\
            "address add fd00:1::1/64 dev near nodad"; do
          ip $setting
          ip -n far $(echo $setting | sed 's/near/far/; s,1/,2/,')
        done
        echo 127.0.1.1 first > /run/near-hosts
        echo 10.1.0.1 first > /run/far-hosts
        mount --bind /run/near-hosts /etc/hosts
    """
    subprocess.run(["sh", "-ec", script], check=True)
    far = ["ip", "netns", "exec", "far", "sh", "-ec"]
    far += ['mount --bind /run/far-hosts /etc/hosts; exec "$0"', program]
    for root in ("10.1.0.1:7000", "[fd00:1::1]:7000", "first:7000"):
        ranks = [each | {"PLENUM_ROOT": root} for each in step(1, 5, 2)]
        launches = [([program] if r < 2 else far, each) for r, each in enumerate(ranks)]
        text = expect_jobs(launches, (5, "tcp"))
        assert text.count("over ipc") == 1 and text.count("over tcp (") == 3, text
        assert re.search(r"listens on (near \((10.1.0.1|fd00:1::1), 10 Gb/s|all interfaces)", text)


globals()[case]()
