"""capture.py PROGRAM: runs jobs on two made-up hosts, and reads and alters all that passes between.

The hosts are network namespaces, which vanish with this script. This script is their only link.
"""

import ctypes
import fcntl
import socket
import ssl
import struct
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bootstrap"))
from launching import expect_jobs, find, run_together, skip

program = sys.argv[1]
HELLO_BYTES = 24
HANDSHAKE, CHANGE_CIPHER_SPEC, ENCRYPTED = 22, 20, 23

SET_UP = """
    mount -t tmpfs none /run
    ip link set lo up
    for n in 0 1; do
      ip netns add host$n
      ip -n host$n link set lo up
      ip link add tap$n up mtu 60000 type veth peer name eth$n mtu 60000
    done
"""
CONNECT = """
    for n in 0 1; do
      ip link set eth$n netns host$n
      ip -n host$n address add 10.1.0.$((n + 1))/24 dev eth$n
      ip -n host$n link set eth$n up
    done
"""
TUNNEL = """
import select, socket, time
listener = socket.create_server(("127.0.0.1", 7000))
while near := listener.accept()[0]:
    while (far := socket.socket()).connect_ex(("10.1.0.1", 7000)):
        time.sleep(0.01)
    try:
        while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
            (far if source is near else near).sendall(data)
    except OSError:
        pass
    near.close()
    far.close()
"""


def turn_off_offload(interface):
    """Makes the kernel send whole packets with their checksums, as on a real wire."""
    siocethtool, set_tx_checksum = 0x8946, 0x17
    command = ctypes.create_string_buffer(struct.pack("II", set_tx_checksum, 0))
    with socket.socket() as any_socket:
        request = struct.pack("16sP16x", interface.encode(), ctypes.addressof(command))
        fcntl.ioctl(any_socket, siocethtool, request)


class Wire:
    """Forwards packets between the hosts, and keeps each direction of each TCP connection."""

    def __init__(self):
        self.restart()
        ends = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) for _ in "01"]
        for n, end in enumerate(ends):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
            end.bind((f"tap{n}", 0))
        for way in (ends, ends[::-1]):
            threading.Thread(target=self.forward, args=way, daemon=True).start()

    def restart(self, altered_offset=None):
        """From now on it alters the byte at this offset of every stream."""
        self.starts, self.streams = {}, defaultdict(bytearray)
        self.altered_offset = altered_offset

    def forward(self, source, target):
        while True:
            packet = bytearray(source.recv(65536))
            if packet[12:14] == b"\x08\x00" and packet[23] == socket.IPPROTO_TCP:
                self.examine(packet)
            target.send(packet)

    def examine(self, packet):
        tcp = 14 + 4 * (packet[14] & 15)
        data = tcp + 4 * (packet[tcp + 12] >> 4)
        stream = bytes(packet[26:34] + packet[tcp : tcp + 4])
        (sequence,) = struct.unpack_from("!I", packet, tcp + 4)
        if packet[tcp + 13] & 2:  # SYN
            self.starts[stream] = sequence + 1
        if stream not in self.starts or data == len(packet):
            return
        offset = (sequence - self.starts[stream]) % 2**32
        kept, end = self.streams[stream], offset + len(packet) - data
        kept.extend(bytes(max(0, end - len(kept))))
        kept[offset:end] = packet[data:]
        if self.altered_offset is not None and offset <= self.altered_offset < end:
            at = data + self.altered_offset - offset
            change = ((packet[at] ^ 0x40) - packet[at]) * (1 if (at - tcp) % 2 else 256)
            packet[at] ^= 0x40
            (checksum,) = struct.unpack_from("!H", packet, tcp + 16)
            struct.pack_into("!H", packet, tcp + 16, (checksum - change) % 0xFFFF)

    def shows(self, text):
        return any(text in stream for stream in self.streams.values())


def rank_on_host(rank, **settings):
    job = {"RANK": rank, "WORLD_SIZE": 2, "PLENUM_ROOT": "10.1.0.1:7000", "PLENUM_SECRET": "ours"}
    job["PLENUM_HOST_ID"] = f"name-of-host-{rank}"
    return ["ip", "netns", "exec", f"host{rank}", program], job | settings


def job(**settings):
    return [rank_on_host(rank, **settings) for rank in (0, 1)]


def expect_failure(launches, *messages):
    """Every rank fails, and each message appears."""
    statuses, text = run_together(launches)
    assert all(statuses) and "are wrong" not in text, text
    assert all(message in text for message in messages), text
    return text


def records_of(stream):
    at = 0 if stream.startswith(b"\x16\x03\x03") else HELLO_BYTES
    while at < len(stream):
        kind, _, length = struct.unpack_from("!BHH", stream, at)
        yield kind, stream[at + 5 : at + 5 + length]
        at += 5 + length


def expect_only_tls(stream):
    """After plenum's hello, a stream has TLS's own hello, and then only encrypted records."""
    (first, hello), *rest = records_of(stream)
    assert first == HANDSHAKE and {kind for kind, _ in rest} <= {CHANGE_CIPHER_SPEC, ENCRYPTED}
    if hello[0] != 2:  # not the server's
        return
    at, extensions = 39 + hello[38] + 5, {}
    assert hello[at - 5 : at - 3] == b"\x13\x01", "the cipher is AES-128-GCM"
    while at < len(hello):
        kind, length = struct.unpack_from("!HH", hello, at)
        extensions[kind] = hello[at + 4 : at + 4 + length]
        at += 4 + length
    pre_shared_key, version, key_share = 41, 43, 51
    assert extensions[version] == b"\x03\x04" and {pre_shared_key, key_share} <= set(extensions)


def reading(wire):
    # What the rendezvous and the all-reduce send. The plain run shows that these can be found.
    plaintexts = [b"name-of-host-1", *(struct.pack("f", value) * 4 for value in (1, 2))]
    expect_jobs(job(PLENUM_ENCRYPT=0), (2, "tcp"))
    assert all(map(wire.shows, plaintexts))

    wire.restart()
    expect_jobs(job(), (2, "tcp"))
    assert not any(map(wire.shows, plaintexts))
    assert len(wire.streams) >= 2 * 6, "the rendezvous, a control link and four data connections"
    assert sum(map(len, wire.streams.values())) > 8_000_000
    for stream in wire.streams.values():
        expect_only_tls(stream)


def altering(wire):
    # Only data connections get this far.
    wire.restart(altered_offset=100_003)
    statuses, text = run_together(job(PLENUM_ENCRYPT=0))
    assert all(statuses) and "are wrong" in text and "; 0 are wrong" not in text, text

    wire.restart(altered_offset=100_003)
    expect_failure(job(), "altered on its way")


def disagreeing(wire):
    for off in (0, 1):
        wire.restart()
        ranks = [rank_on_host(rank, PLENUM_ENCRYPT=int(rank != off)) for rank in (0, 1)]
        assert expect_failure(ranks).count("give all ranks the same PLENUM_ENCRYPT") == 2
        assert not wire.shows(f"name-of-host-{1 - off}".encode())


def tunnelling():
    """Rank 1 dials its own loopback, from where a tunnel leads to the rendezvous."""
    in_host = ["ip", "netns", "exec", "host1", sys.executable, "-c", TUNNEL]
    far_end = {"PLENUM_ROOT": "127.0.0.1:7000", "PLENUM_INTERFACE": "eth1"}
    with subprocess.Popen(in_host, stderr=subprocess.DEVNULL) as tunnel:
        try:
            expect_failure([rank_on_host(0), rank_on_host(1, **far_end)], "PLENUM_ENCRYPT=always")
            always = {"PLENUM_ENCRYPT": "always"}
            ranks = [rank_on_host(0, **always), rank_on_host(1, **always, **far_end)]
            expect_jobs(ranks, (2, "tcp"))
        finally:
            tunnel.kill()


def lacking_openssl():
    for version in ("1.1", "3", "4"):
        Path(f"/run/libssl.so.{version}").write_text("no library")
    lack = {"LD_LIBRARY_PATH": "/run"}
    for ranks in (job(**lack), [rank_on_host(0, **lack), rank_on_host(1)]):
        assert expect_failure(ranks, "needs OpenSSL").count("PLENUM_ENCRYPT=0") == 2
    expect_jobs(job(PLENUM_ENCRYPT=0, **lack), (2, "tcp"))
    on_one_machine = [(rank_on_host(0)[0], settings) for _, settings in job(**lack)]
    expect_jobs(on_one_machine, (2, "tcp"))


def posing_with_a_certificate():
    """A server that ignores the key and offers a certificate gets no data, even if trusted."""
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout /run/key -out /run/certificate"
    subprocess.run([find("openssl"), *make.split()], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/run/certificate", "/run/key")
    heard = []

    def serve(listener):
        for _ in range(3):
            with listener.accept()[0] as plain:
                plain.recv(HELLO_BYTES, socket.MSG_WAITALL)
                try:
                    heard.append(context.wrap_socket(plain, server_side=True).recv(100))
                except OSError:
                    heard.append(b"")

    with socket.create_server(("127.0.0.1", 7000)) as listener:
        server = threading.Thread(target=serve, args=[listener], daemon=True)
        server.start()
        here = {"PLENUM_ROOT": "127.0.0.1:7000", "PLENUM_ENCRYPT": "always"}
        _, settings = rank_on_host(1, SSL_CERT_FILE="/run/certificate", **here)
        expect_failure([([program], settings)], "another program listens there", "certificate")
        server.join(60)
    assert heard == [b""] * 3, heard


if sys.argv[2:] == ["inside"]:
    subprocess.run(["sh", "-ec", SET_UP], check=True)
    turn_off_offload("eth0")
    turn_off_offload("eth1")
    subprocess.run(["sh", "-ec", CONNECT], check=True)
    link = Wire()
    reading(link)
    altering(link)
    disagreeing(link)
    tunnelling()
    lacking_openssl()
    posing_with_a_certificate()
else:
    find("ip")
    apart = [find("unshare"), "--map-root-user", "--net", "--mount", "--pid", "--kill-child"]
    apart.append("--mount-proc")
    if subprocess.run([*apart, "sh", "-ec", SET_UP], check=False).returncode != 0:
        skip("this user may not make network namespaces")
    inside = [sys.executable, "-B", *sys.argv, "inside"]
    sys.exit(subprocess.run([*apart, *inside], check=False).returncode)
