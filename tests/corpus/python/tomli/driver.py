import tomli
from harness import run, sample


def document(size: int) -> object:
    return tomli.loads(sample("toml", size) + "# The end.")


def array(size: int) -> object:
    return tomli.loads("rows = [\n" + '  { id = 1, name = "a b" }, # A row.\n' * size + "]  ")


run(document, array)
