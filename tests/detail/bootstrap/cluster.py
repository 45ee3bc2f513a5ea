"""cluster.py CASE PROGRAM: starts jobs on three made-up hosts, with no address or secret set.

The hosts are namespaces, which vanish with this script, as do all processes in them. Their names
lead to a slow network, and they also share one that looks like InfiniBand.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from launching import BASE, expect_jobs, find, run_together, skip, step

case, program = sys.argv[1:3]
NODES = ["node1", "node2", "node3"]
ON_INFINIBAND = "listens on ib0 (10.2.0.1, InfiniBand, 200 Gb/s)"

SET_UP = """
    mount -t tmpfs none /run
    mount -t tmpfs none /dev/shm
    hostname login
    ip link set lo up
    for net in 1 2; do
      ip link add switch$net up type bridge
    done
    ip address add 10.1.0.9/24 dev switch1
    printf '127.0.0.1 localhost\n10.1.0.9 login\n' > /run/hosts
    for n in 1 2 3; do
      ip netns add node$n
      ip -n node$n link set lo up
      for port in eno1:1 ib0:2; do
        name=${port%:*} net=${port#*:}
        ip link add $name-$n up master switch$net type veth peer name $name netns node$n
        ip -n node$n address add 10.$net.0.$n/24 dev $name
        ip -n node$n link set $name up
      done
      echo 10.1.0.$n node$n >> /run/hosts
    done
    mount --bind /run/hosts /etc/hosts
    echo 1000 > /run/eno1-speed
    echo 200000 > /run/ib0-speed
    echo 32 > /run/ib0-type
"""

# Stands in for ssh.
REMOTE_SHELL = """#!/bin/sh
    while [ "${1#-}" != "$1" ]; do shift; done
    node=$1
    shift
    exec ip netns exec $node unshare --uts sh -c "hostname $node &&
      mount --bind /run/eno1-speed /sys/class/net/eno1/speed &&
      mount --bind /run/ib0-speed /sys/class/net/ib0/speed &&
      mount --bind /run/ib0-type /sys/class/net/ib0/type && $*"
"""


def on(node, *command):
    return ["/run/ssh", node, *map(str, command)]


def write_script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)
    return path


def expect_fast_jobs(launches, *sizes):
    """Each job must sum over the faster network, which its launcher does not know."""
    text = expect_jobs(launches, *((size, "tcp") for size in sizes))
    assert text.count(ON_INFINIBAND) == len(sizes), text
    return text


def expect_failure(launches, message):
    statuses, text = run_together(launches)
    assert all(statuses) and message in text, text


def variables():
    """The launchers that name rank 0's host, with their variables made up."""

    def slurm_step(job, size, hosts="node[1-3]"):
        ranks = enumerate(step(job, size, 3))
        listed = {"SLURM_STEP_NODELIST": hosts}
        return [(on(NODES[rank % 3], program), each | listed) for rank, each in ranks]

    def plain(port, size):
        job = {"WORLD_SIZE": size, "MASTER_ADDR": "node1", "MASTER_PORT": port}
        return [(on(NODES[rank], program), job | {"RANK": rank}) for rank in range(size)]

    expect_fast_jobs(
        slurm_step(1, 4) + slurm_step(2, 4) + plain(29500, 3) + plain(29501, 2), 4, 4, 3, 2
    )
    expect_failure(slurm_step(3, 3, "absent[1-3]"), "; set PLENUM_ROOT=host:port")

    with socket.create_server(("", 61001)):
        here = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "login", "MASTER_PORT": 1}
        expect_failure([([program], here)], "in use; choose another port; set PLENUM_ROOT")

    for setting in ({"PLENUM_INTERFACE": "eno1"}, {"PLENUM_ROOT": "10.1.0.1:7000"}):
        text = expect_jobs([(run, each | setting) for run, each in plain(1, 3)], (3, "tcp"))
        assert "listens on eno1 (10.1.0.1, 1 Gb/s)" in text, text

    subprocess.run(["ip", "-n", "node3", "link", "set", "ib0", "down"], check=True)
    assert "listens on eno1" in expect_jobs(plain(1, 3), (3, "tcp"))


def one_host():
    """The launcher shows one host, but a wrapper gives the ranks network namespaces."""

    def job(number, *wrappers):
        ranks = zip(wrappers, step(number, len(wrappers)), strict=True)
        return [([*wrapper, program], each) for wrapper, each in ranks]

    first, second, third = (["ip", "netns", "exec", node] for node in NODES)
    # Those who have begun to wait for it must move too.
    late = ["sh", "-c", 'sleep 0.5; exec "$@"', "-", *second]
    launches = job(1, first, second, third) + job(2, [], [], late) + job(3, late, first)
    expect_jobs(launches + job(4, first, first), (3, "tcp"), (3, "tcp"), (2, "tcp"), (2, "ipc"))
    expect_failure(job(5, first, ["unshare", "--net"]), "that of rank 1 has only loopback")
    assert not os.listdir("/dev/shm")


def with_mpi(launcher, must_be_first=False):
    """`launcher` starts as many ranks as its next argument says."""
    # The secret comes from the launcher, so the ranks need no key file.
    homeless = ["env", "HOME=/run/absent"]

    def job(size, *steps):
        return [*launcher, str(size), *homeless, program, *steps], {}

    early = ["plenum", "init", "mpi", "plenum", "mpi", "finalize"]
    start = []
    if must_be_first:
        expect_failure([job(3, *early)], "MPI_Init must come before from_environment")
        start = ["init", "finalize_at_exit"]
    else:
        expect_fast_jobs([job(3, *early)], 3, 3)
    expect_fast_jobs([job(3, *start, "plenum", "plenum"), job(4, *start, "plenum")], 3, 3, 4)
    expect_fast_jobs([job(4, "init", "plenum", "mpi", "finalize_at_exit")], 4)
    # Open MPI 5 has no key of its own, so without PMIx it needs the file.
    home = ["env"] if must_be_first else homeless
    rooted = [*launcher, "3", *home, "PLENUM_ROOT=10.1.0.1:7000", program, *early]
    assert "listens on eno1" in expect_jobs([(rooted, {})], (3, "tcp"), (3, "tcp"))

    subprocess.run(["ip", "-n", "node3", "link", "set", "ib0", "down"], check=True)
    assert "listens on eno1" in expect_jobs([job(3, *start, "plenum")], (3, "tcp"))
    return job


def openmpi():
    launcher = [find("mpirun.openmpi"), "--mca", "plm_rsh_agent", "/run/ssh", "--oversubscribe"]
    launcher += ["--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "btl", "self,tcp"]
    launcher += ["--mca", "btl_tcp_if_include", "eno1", "--mca", "pml", "ob1"]
    launcher += ["--host", ",".join(NODES), "--map-by", "node", "--bind-to", "none"]
    version = subprocess.check_output([launcher[0], "--version"], env=BASE, text=True)
    is_version_5 = ") 4." not in version
    job = with_mpi([*launcher, "-n"], must_be_first=is_version_5)
    late, _ = job(3, "init", "finalize", "plenum")
    expect_failure([(late, {})], "in MPI_Finalize; set PLENUM_ROOT")
    late.insert(late.index(program), "PLENUM_ROOT=10.1.0.1:7000")
    if is_version_5:
        late.insert(late.index(program), "PLENUM_SECRET=ours")
    expect_jobs([(late, {})], (3, "tcp"))


def mpich():
    BASE["UCX_TLS"] = "posix,self"  # over UCX's TCP, MPICH 4.0 may hang in MPI_Finalize
    launcher = [find("mpirun.mpich"), "-launcher", "ssh", "-launcher-exec", "/run/ssh"]
    job = with_mpi([*launcher, "-hosts", ",".join(NODES), "-n"])
    # MPICH 4.0 closes PMI there, and MPICH 5 only when the process exits.
    statuses, text = run_together([job(3, "init", "finalize", "plenum")])
    assert ("after MPI_Finalize; set PLENUM_ROOT" if any(statuses) else "; 0 are wrong") in text, (
        text
    )


def torchrun():
    def agents(name, port, nodes, *worker):
        job = [find("torchrun"), f"--nnodes={len(nodes)}", "--nproc-per-node=2", "--max-restarts=1"]
        job += ["--rdzv-backend=c10d", f"--rdzv-id={name}", f"--rdzv-endpoint=node1:{port}"]
        return [(on(node, *job, "--no-python", *worker), {}) for node in nodes]

    both = agents("a", 29400, NODES, program) + agents("b", 29401, NODES[:2], program)
    expect_fast_jobs(both, 6, 4)

    # After a first sum, a worker on node2 fails. Only that host's agent counts the restart.
    worker = f"""#!/bin/sh -e
        {program}
        [ -e /run/ran-$RANK ] && exec echo "$(hostname) counts $TORCHELASTIC_RESTART_COUNT"
        touch /run/ran-$RANK
        sleep 1
        [ $(hostname) = node2 ] && exit 1
        exec sleep 100
    """
    elastic = agents("c", 29402, NODES[:2], write_script("/run/worker", worker))
    text = expect_fast_jobs(elastic, 4, 4)
    assert "node1 counts 0" in text and "node2 counts 1" in text, text
    print("torchrun starts jobs on several hosts, and restarts them")


def slurm_logs():
    return "".join(log.read_text() for log in Path("/run").glob("*.log"))


def slurm():
    settings = """
        ClusterName=trial SlurmctldHost=login SlurmUser=root AuthType=auth/none CredType=cred/none
        ProctrackType=proctrack/pgid TaskPlugin=task/none MpiDefault=none ReturnToService=2
        StateSaveLocation=/run/state SlurmdSpoolDir=/run/spool-%n SlurmdPidFile=/run/%n.pid
        SlurmctldLogFile=/run/login.log SlurmdLogFile=/run/%n.log SlurmdParameters=config_overrides
        SelectType=select/cons_tres SelectTypeParameters=CR_CPU
    """
    nodes = ["NodeName=node[1-3] CPUs=8", "PartitionName=all Nodes=ALL Default=YES State=UP"]
    BASE["SLURM_CONF"] = "/run/slurm.conf"
    Path(BASE["SLURM_CONF"]).write_text("\n".join([*settings.split(), *nodes]) + "\n")
    # The nodes have no cgroups. Nothing uses them, but the plugin for v2 would insist.
    Path("/run/cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for daemon in [[find("slurmctld")], *(on(node, find("slurmd")) for node in NODES)]:
        status = subprocess.run(daemon, env=BASE, check=False).returncode
        assert status == 0, slurm_logs()
    idle = [find("sinfo"), "--noheader", "--states=idle", "--format=%D"]
    limit = time.monotonic() + 60
    while subprocess.check_output(idle, env=BASE, text=True).strip() != "3":
        assert time.monotonic() < limit, slurm_logs()
        time.sleep(0.5)

    def srun(size, *flags):
        return [find("srun"), "--chdir=/", "--nodes=3", f"--ntasks={size}", *flags, program], {}

    expect_fast_jobs([srun(6), srun(6, "--distribution=cyclic"), srun(4, "--mpi=pmi2")], 6, 6, 4)
    two_steps = f"srun --overlap -n 6 {program} & srun --overlap -n 5 {program} && wait $!"
    expect_fast_jobs([(["salloc", "--nodes=3", "--ntasks=6", "sh", "-c", two_steps], {})], 6, 5)

    # Here rank 0 is not on the first node of the list.
    Path("/run/order").write_text("node3\nnode1\nnode3\nnode2\n")
    by_hand = ["srun", "--ntasks=4", "--distribution=arbitrary", program]
    text = expect_jobs([(by_hand, {"SLURM_HOSTFILE": "/run/order"})], (4, "tcp"))
    assert "rank 0: host node3" in text, text
    print("Slurm starts jobs on three nodes")


if sys.argv[3:] == ["inside"]:
    subprocess.run(["sh", "-ec", SET_UP], check=True)
    write_script("/run/ssh", REMOTE_SHELL)
    globals()[case]()
else:
    find("ip")
    is_root = os.geteuid() == 0
    if case == "slurm" and not is_root:
        skip("Slurm's daemons need root")
    apart = [find("unshare"), "--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
    apart += [] if is_root else ["--map-root-user"]
    if subprocess.run([*apart, "sh", "-ec", SET_UP], check=False).returncode != 0:
        skip("this user may not make network namespaces")
    # The first process of a PID namespace inherits all orphans, which a shell reaps.
    inside = ["sh", "-c", '"$@"; exit', "-", sys.executable, "-B", *sys.argv, "inside"]
    sys.exit(subprocess.run([*apart, *inside], check=False).returncode)
