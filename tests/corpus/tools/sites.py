"""Finds the loops of a source file and the places where it can be mutated, in any of the languages."""

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Language, Node, Parser

FUNCTIONS = {
    "arrow_function",
    "constructor_declaration",
    "function_declaration",
    "function_definition",
    "function_expression",
    "function_item",
    "method",
    "method_declaration",
    "method_definition",
    "singleton_method",
}
LOOP = re.compile(r"(while|until|do|loop|for|for_in|foreach|enhanced_for)_(statement|expression|modifier)")
STATEMENTS = {
    "drop-step": r"update_expression|augmented_assignment.*|operator_assignment|compound_assignment_expr|(in|de)c_statement",
    "drop-assignment": r"assignment(_expression|_statement)?",
    "drop-call": r"call|.*call_expression|method_invocation|identifier",
    "drop-exit": r"(break|return)(_statement|_expression)?",
}
RUBY_BODIES = {"body_statement", "block_body", "then", "else", "do", "begin"}
FLIPPED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "===": "!==", "!==": "==="}
WEAKENED = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
# The value that makes an operand of each of these count for nothing.
NEUTRAL = {"&&": True, "and": True, "||": False, "or": False}


@dataclass(eq=False)
class Site:
    """A loop, or a mutation."""

    file: str
    node: Node
    function: Node
    # `loop`, or the mutation's operator.
    operator: str
    # A mutation puts `put` in place of `span`, which is `node` or a part of it.
    span: Node
    put: str = ""
    is_in_loop: bool = False

    @property
    def line(self) -> int:
        return self.span.start_point[0] + 1


def find(language: str, file: str, text: bytes) -> Iterator[Site]:
    grammar = importlib.import_module(f"tree_sitter_{language}")
    parser = Parser(Language(grammar.language_php() if language == "php" else grammar.language()))
    pending: list[tuple[Node, Node | None, bool]] = [(parser.parse(text).root_node, None, False)]
    while pending:
        node, function, is_in_loop = pending.pop()
        if node.type in FUNCTIONS:
            function, is_in_loop = node, False
        if function and is_loop(node):
            is_in_loop = True
            yield Site(file, node, function, "loop", node)
        elif function and node.start_point[0] == node.end_point[0] and not node.has_error:
            for operator, span, put in mutations(language, node):
                # Outside a loop, few of these two would compile.
                if is_in_loop or operator not in ("drop-assignment", "drop-exit"):
                    yield Site(file, node, function, operator, span, put, is_in_loop)
        skipped = node.child_by_field_name("condition") if node.type.startswith("preproc") else None
        pending += [(child, function, is_in_loop) for child in node.named_children if child != skipped]


def is_loop(node: Node) -> bool:
    if node.type == "call" and node.child_by_field_name("block"):
        return field_text(node, "method") == "loop"
    return node.type in ("while", "until", "for_range_loop") or bool(LOOP.fullmatch(node.type))


def mutations(language: str, node: Node) -> Iterator[tuple[str, Node, str]]:
    if operator := statement_operator(language, node):
        nothing = {"python": "pass", "ruby": "nil", "rust": "()", "go": ""}.get(language, ";")
        yield operator, node, "" if is_loop_step(node) else nothing
    if re.fullmatch("binary(_expression)?|comparison_operator", node.type) and node.child_count == 3:
        sign = node.children[1]
        for operator, table in (("flip", FLIPPED), ("weaken", WEAKENED)):
            # In Ruby, `===` has no opposite.
            if sign.type in table and (language, sign.type) != ("ruby", "==="):
                yield operator, sign, table[sign.type]
    parent = node.parent
    joined_by = field_text(parent, "operator")
    if joined_by in NEUTRAL and node.type != "comment":
        yield "drop-test", node, literal(language, NEUTRAL[joined_by])
    elif node == test_of(parent) and node.type not in ("true", "number_literal", "boolean"):
        yield "drop-test", node, literal(language, not parent.type.startswith("until"))


def test_of(node: Node) -> Node | None:
    """The condition of a loop, where this is the loop, its header or the condition's brackets."""
    if node.type in ("parenthesized_expression", "condition_clause") and is_loop(node.parent):
        return node.named_children[0] if node == node.parent.child_by_field_name("condition") else None
    test = node.child_by_field_name("condition") if is_loop(node) or node.type == "for_clause" else None
    whole = ("parenthesized_expression", "condition_clause", "let_condition", "empty_statement")
    return test if test and test.type not in whole else None


def statement_operator(language: str, node: Node) -> str | None:
    """The operator that drops this node, if it is a whole statement."""
    parent, inner = node.parent, node
    if node.type == "expression_statement" and language != "rust":
        inner = node.named_children[0]
    elif language == "ruby":
        is_modified = parent.type.endswith("_modifier") and node == parent.child_by_field_name("body")
        if parent.type not in RUBY_BODIES and not is_modified:
            return None
    elif language == "rust":
        if parent.type != "expression_statement" and node.type != "break_expression":
            return None
    elif not node.type.endswith("_statement") and not is_loop_step(node):
        return None
    if not is_loop_step(node) and (parent.type == "for_clause" or node == initializer_of(parent)):
        return None
    operator = next((name for name, types in STATEMENTS.items() if re.fullmatch(types, inner.type)), None)
    return (
        "drop-step"
        if operator == "drop-assignment" and field_text(inner, "operator") not in ("", "=")
        else operator
    )


def initializer_of(node: Node) -> Node | None:
    return node.child_by_field_name("initializer")


def is_loop_step(node: Node) -> bool:
    """Whether it is the third clause of a `for`."""
    return any(node == node.parent.child_by_field_name(name) for name in ("update", "increment"))


def literal(language: str, value: bool) -> str:
    return {"c": str(int(value)), "python": str(value)}.get(language, str(value).lower())


def field_text(node: Node, name: str) -> str:
    child = node.child_by_field_name(name)
    return child.text.decode(errors="replace") if child else ""


def name_of(function: Node) -> str:
    """Its own name without its class, or else the name that it is assigned to."""
    parent = function.parent
    declared = re.split(r"\((?!.*\)\s*\w+\s*\()", field_text(function, "declarator"))[0]
    names = [
        field_text(function, "name"),
        declared,
        *(field_text(parent, key) for key in ("left", "key", "name")),
    ]
    return next((re.findall(r"\w+", name)[-1] for name in names if re.search(r"\w", name)), "")
