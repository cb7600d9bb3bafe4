"""Only a client's own folder knows its name. Other code may mention it in prose alone."""

import ast
import re

import pytest

from fleetward_collector.clients import CLIENTS
from tests.support.source_files import source_files

REGISTRY = "collector/fleetward_collector/clients"
# The few other files that may use a client's name.
EXEMPT = {
    ("fleetward/demo/agent.py", "simulated"),  # the client's own program
    ("collector/fleetward_collector/list_prices.py", "codex"),  # a suffix of model names
    ("fleetward/integrations/madrox/transport.py", "claude"),  # names in Madrox's API
    ("fleetward/integrations/madrox/transport.py", "codex"),
}


def uses_of(name, source):
    """The lines that import the client, or have its name in a string of one word."""
    word = re.compile(rf"(?<![A-Za-z])({name}|{name.upper()})(?![A-Za-z])")
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(str(text)) | ast.ImportFrom(str(text)) | ast.alias(text):
                found += [node.lineno] * bool(word.search(text) and " " not in text)
    return found


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ('client == "acme"', [1]),
        ('re.compile("agent|acme(-cli)?")', [1]),
        ('environment["ACME_HOME"]', [1]),
        ("from fleetward_collector.clients import acme", [1]),
        ("from fleetward_collector.clients.acme.dialect import unwrapped", [1]),
        ('print("Start one with `fleetward run -- acme`.")', []),
    ],
)
def test_the_search_finds_code_and_passes_over_prose(source, lines):
    assert uses_of("acme", source) == lines


def test_no_code_outside_a_clients_folder_uses_its_name():
    uses = [
        f"{path}:{line} names {client.name}"
        for path, source in source_files("*.py").items()
        for client in CLIENTS
        if client.name in source.lower()
        and not path.startswith((f"{REGISTRY}/{client.name}/", f"{REGISTRY}/__init__.py"))
        and (path, client.name) not in EXEMPT
        for line in uses_of(client.name, source)
    ]
    assert uses == []
