"""Measures how many spans an OTLP server stores for each second of its CPU time.

usage: python -m benchmarks.ingest [--mlflow VENV] [--phoenix VENV]
"""

import argparse
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import peers
from benchmarks.daemon import cpu_s, daemon
from benchmarks.traffic import requests

_SPANS, _PEER_SPANS = 102_400, 2560


def bodies(spans: int, each: int, team: int = 0) -> list[bytes]:
    return list(islice(requests(each, 40, time.time() - 60, 60 / spans, team), spans // each))


def send(port: int, share: Iterable[bytes]) -> None:
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in share:
            while True:
                connection.request("POST", "/v1/traces", body, headers)
                answer = connection.getresponse()
                text = answer.read()
                if answer.status != 503:
                    break
                time.sleep(0.2)
            if answer.status != 200:
                raise RuntimeError(f"{answer.status}: {text[:200]!r}")


def rate(
    port: int,
    server: psutil.Process,
    stored: Callable[[], int],
    spans: int,
    each: int,
    clients: int,
) -> float:
    send(port, bodies(each, each, team=1))  # so that lazy imports are over
    while stored() < each:
        time.sleep(0.5)
    work, family = bodies(spans, each), [server, *server.children(recursive=True)]
    began = cpu_s(*family)
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda n: send(port, work[n::clients]), range(clients)))
    while stored() < spans + each:
        time.sleep(0.5)
    return spans / (cpu_s(*family) - began)


def own_rate(spans: int, each: int, clients: int) -> float:
    with daemon("--no-dashboard") as served:

        def stored() -> int:
            return int(served.rows("SELECT count(*) AS n FROM events")[0]["n"])

        return rate(served.client.port, served.process, stored, spans, each, clients)


def parsing_rate() -> float:
    work = bodies(_SPANS, 512)
    began = time.process_time()
    for body in work:
        ExportTraceServiceRequest.FromString(body)
    return _SPANS / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in peers.PEERS:
        parser.add_argument(f"--{name}", type=Path, metavar="VENV")
    chosen = {name: venv for name, venv in vars(parser.parse_args()).items() if venv}
    ours = own_rate(_SPANS, 512, 4)
    rates = {"fleetward, 512 spans a request": ours, "protobuf parsing alone": parsing_rate()}
    rates["fleetward, 8 spans a request from 40 clients"] = own_rate(_SPANS // 4, 8, 40)
    for name, venv in chosen.items():
        with peers.served(name, venv) as (port, process, stored):
            rates[name] = rate(port, process, stored, _PEER_SPANS, 512, 1)
    for name, each in rates.items():
        print(f"{name}: {each:,.0f} spans a CPU-second, {each / ours:.3g} times the first")


if __name__ == "__main__":
    main()
