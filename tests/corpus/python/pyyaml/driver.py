import yaml
from harness import run, sample


def load(size: int) -> object:
    return yaml.safe_load(sample("yaml", size))


def dump(size: int) -> str:
    return yaml.serialize(yaml.compose(sample("yaml", size)), width=40)


def scan(size: int) -> int:
    return sum(1 for _ in yaml.scan("%YAML 1.1\n--- &all\n" + sample("yaml", size)))


run(load, dump, scan)
