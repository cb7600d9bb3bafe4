"""Measures the CPU, I/O and memory use of an agent and its descendants."""

from contextlib import suppress
from dataclasses import dataclass

import psutil

from fleetward_terminal.processes import AgentProcess, ProcessTable, cpu_and_io


@dataclass(frozen=True)
class ResourceUsage:
    cpu_s: float
    io_bytes: int
    memory_bytes: int  # resident; a page that two processes share counts twice


def usage_of(agent: AgentProcess, table: ProcessTable) -> ResourceUsage:
    cpu_s, io_bytes, memory_bytes = 0.0, 0, 0
    for process in table.tree(agent.process.pid):
        with suppress(psutil.Error, OSError):
            cpu, moved = cpu_and_io(process)
            cpu_s, io_bytes = cpu_s + cpu, io_bytes + moved
            memory_bytes += process.memory_info().rss
    return ResourceUsage(cpu_s, io_bytes, memory_bytes)
