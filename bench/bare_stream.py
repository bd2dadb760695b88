"""The limit of a large all-reduce: each machine of machines.sh streams its bytes to the next."""

import argparse
import json
import os
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

PORT, RUNS = 29000, 5
MACHINE, MACHINES = int(os.environ["FERRY_RANK"]), int(os.environ["FERRY_SIZE"])


def connect() -> socket.socket:
    while True:
        try:
            return socket.create_connection((f"node{1 + (MACHINE + 1) % MACHINES}", PORT))
        except ConnectionRefusedError:
            time.sleep(0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bytes", type=int, help="of the all-reduce")
    size = parser.parse_known_args()[0].bytes
    sent = size * 2 * (MACHINES - 1) // MACHINES
    source, target = bytearray(b"x") * sent, bytearray(b"y") * sent
    listener = socket.create_server(("", PORT))
    onward, incoming = connect(), listener.accept()[0]
    seconds = []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(1 + RUNS):
            start = time.perf_counter()
            sending = pool.submit(onward.sendall, source)
            if incoming.recv_into(target, sent, socket.MSG_WAITALL) != sent:
                raise SystemExit("The stream was cut short.")
            sending.result()
            seconds.append(time.perf_counter() - start)
    result = {"bytes": size, "time_us": 1e6 * statistics.median(seconds[1:])}
    if MACHINE == 0:
        print(json.dumps({"library": "TCP", "gpu": "", "results": [result]}))


if __name__ == "__main__":
    main()
