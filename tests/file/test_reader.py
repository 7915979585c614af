import msgspec
import yaml

from policies.formats.documents import documents, embedded, line_of
from policies.formats.reader import read


class Plugin(msgspec.Struct):
    name: str
    args: yaml.Node | None = None


def test_an_open_struct_ignores_unknown_keys_and_hands_back_nodes():
    [node] = documents(b"name: 1.10\nother: 1\nargs: |\n  # text\n  a: b\n", "f")
    plugin = read(node, Plugin, "f")
    [inner] = embedded(plugin.args, "f")
    assert (plugin.name, read(inner, dict[str, str], "f"), line_of(inner)) == ("1.10", {"a": "b"}, 5)
