"""Puts all of a library's mutants into one program, which also tells which loop it stays in.

A probe is a call with a number, which returns whether that is the chosen mutant. Site n has the number 2n,
and a loop has 2n + 1 too, on each pass. This program only finds mutants: loopmon never sees it.
"""

import re

from tree_sitter import Node

from sites import Site, is_loop_step

CALLS = {"go": "probe.At", "java": "corpus.Probe.at", "php": "\\corpus_probe", "rust": "probe::at"}
# Of a statement that can be dropped, and of a choice between two expressions. `@` is the original.
GUARDS = {
    "go": "if !{probe} {{ @ }}",
    "python": "if not {probe}: @",
    "ruby": "((@) unless {probe})",
    "rust": "if !{probe} {{ @; }}",
}
STEP_GUARDS = {
    "go": "func() {{ if !{probe} {{ @ }} }}()",
    "java": "corpus.Probe.use({probe} ? null : (Object) (@))",
}
CHOICES = {
    "go": "({probe} && ({other}) || !{probe} && (@))",
    "python": "(({other}) if {probe} else (@))",
    "rust": "(if {probe} {{ {other} }} else {{ @ }})",
}

Wrap = tuple[Node, str, str]


def probed(language: str, text: bytes, sites: dict[int, Site]) -> bytes:
    """The text of a file, with probes at these numbered sites of its own."""
    wraps: list[Wrap] = []
    for number, site in sites.items():
        first, second = (f"{CALLS.get(language, 'corpus_probe')}({2 * number + odd})" for odd in (0, 1))
        if site.operator == "loop":
            wraps += loop_wraps(language, text, site.node, first, second)
        else:
            wraps += mutation_wraps(language, text, site, first)
    # An outer node opens before an inner one, and closes after it.
    wraps.sort(key=lambda wrap: (wrap[0].start_byte, -wrap[0].end_byte))
    edits = [(node.start_byte, 1, order, before) for order, (node, before, _) in enumerate(wraps)]
    edits += [(node.end_byte, 0, -order, after) for order, (node, _, after) in enumerate(wraps)]
    pieces, done = [], 0
    for offset, _, _, insertion in sorted(edits):
        pieces += [text[done:offset], insertion.encode("latin-1")]
        done = offset
    text = b"".join(pieces) + text[done:]
    if language == "go":
        text = (
            re.sub(rb"(?m)^package \w+", rb'\g<0>; import "probe"', text, count=1) + b"\nvar _ = probe.At\n"
        )
    return text


def loop_wraps(language: str, text: bytes, loop: Node, entry: str, each_pass: str) -> list[Wrap]:
    body = loop.child_by_field_name("body")
    if language == "python":
        indent = indent_of(text, body)
        return [
            (loop, f"{entry}\n{indent_of(text, loop)}", ""),
            (body, f"{each_pass}; " if indent is None else f"{each_pass}\n{indent}", ""),
        ]
    if language == "ruby":
        inner = loop.child_by_field_name("condition") or loop.child_by_field_name(
            "block"
        ).child_by_field_name("body")
        opening, closing = ("", "") if loop.type == "call" else ("(", ")")
        return [(loop, f"({entry}; ", ")"), (inner, f"{opening}{each_pass}; ", closing)]
    if body is None:
        return []
    has_label = loop.parent.type == "labeled_statement" and language not in ("c", "cpp")
    return [(loop.parent if has_label else loop, f"{{ {entry}; ", " }"), (body, f"{{ {each_pass}; ", " }")]


def mutation_wraps(language: str, text: bytes, site: Site, probe: str) -> list[Wrap]:
    node, span = site.node, site.span
    other = text[node.start_byte : span.start_byte] + site.put.encode() + text[span.end_byte : node.end_byte]
    if site.operator in ("flip", "weaken", "drop-test"):
        form = CHOICES.get(language, "({probe} ? ({other}) : (@))")
    elif is_loop_step(node):
        form = STEP_GUARDS.get(language, "{probe} || (@)" if language == "php" else "{probe} || (@, 1)")
    elif language == "python" and indent_of(text, node) is None:
        return []
    else:
        form = GUARDS.get(language, "{{ if (!{probe}) {{ @ }} }}")
    before, after = (half.format(probe=probe, other=other.decode("latin-1")) for half in form.split("@"))
    return [(node, before, after)]


def indent_of(text: bytes, node: Node) -> str | None:
    """None unless it starts its line."""
    before = text[node.start_byte - node.start_point[1] : node.start_byte]
    return None if before.strip() else before.decode()
