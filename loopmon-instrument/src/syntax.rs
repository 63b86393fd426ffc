//! A node of the syntax tree, with the file that it is in.

use std::ops::Range;

use tree_sitter::{Node, Parser, Point, Tree};

use crate::macros::Macros;
use crate::{DEEPEST_NESTING, Error, Language};

pub struct File<'a> {
    /// What was parsed. Its offsets are those of `source`.
    pub text: &'a [u8],
    /// The same with the macros and the branches of `#if` that were hidden from the grammar.
    pub written: &'a [u8],
    pub source: &'a [u8],
    pub language: Language,
    pub macros: &'a Macros,
    /// The offsets of the markers that someone wrote.
    pub by_hand: &'a [usize],
    /// The class around what was parsed.
    pub owner: Option<&'a str>,
}

/// The offsets at which a file's lines start.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(source: &[u8]) -> Self {
        let lengths = source.split(|&byte| byte == b'\n').map(|line| line.len() + 1);
        Self(lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect())
    }

    /// From 1.
    pub fn number(&self, at: usize) -> usize {
        self.0.partition_point(|&start| start <= at)
    }

    fn point(&self, at: usize) -> Point {
        let row = self.number(at) - 1;
        Point { row, column: at - self.0[row] }
    }
}

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub node: Node<'a>,
    pub file: &'a File<'a>,
}

pub fn parse(text: &[u8], language: Language) -> Tree {
    parser(language).parse(text, None).expect("nothing cancels it")
}

/// The tree's offsets and lines are those of the whole text.
pub fn parse_part(
    text: &[u8],
    Range { start, end }: Range<usize>,
    lines: &Lines,
    language: Language,
) -> Tree {
    let (mut parser, start_point, end_point) = (parser(language), lines.point(start), lines.point(end));
    let range = tree_sitter::Range { start_byte: start, end_byte: end, start_point, end_point };
    parser.set_included_ranges(&[range]).expect("one range is in order");
    parser.parse(text, None).expect("nothing cancels it")
}

fn parser(language: Language) -> Parser {
    let grammar = match language {
        Language::C => tree_sitter_c::LANGUAGE,
        Language::Cpp => tree_sitter_cpp::LANGUAGE,
        Language::Rust => tree_sitter_rust::LANGUAGE,
    };
    let mut parser = Parser::new();
    parser.set_language(&grammar.into()).expect("the grammars match the library");
    parser
}

/// The node and all below it, in the order of the text, each with its depth.
pub fn walk(top: Node<'_>) -> impl Iterator<Item = (Node<'_>, usize)> {
    let (mut cursor, mut depth) = (top.walk(), 0);
    let rest = std::iter::from_fn(move || {
        if cursor.goto_first_child() {
            depth += 1;
            return Some((cursor.node(), depth));
        }
        while !cursor.goto_next_sibling() {
            cursor.goto_parent().then(|| depth -= 1)?;
        }
        Some((cursor.node(), depth))
    });
    std::iter::once((top, 0)).chain(rest)
}

impl<'a> File<'a> {
    pub fn root(&'a self, tree: &'a Tree) -> Result<Syntax<'a>, Error> {
        match walk(tree.root_node()).find(|&(_, depth)| depth > DEEPEST_NESTING) {
            Some((node, _)) => Err(Error::TooDeep { line: node.start_position().row + 1 }),
            None => Ok(Syntax { node: tree.root_node(), file: self }),
        }
    }
}

impl<'a> Syntax<'a> {
    fn at(self, node: Node<'a>) -> Self {
        Self { node, ..self }
    }

    pub fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub fn is(self, kinds: &[&str]) -> bool {
        kinds.contains(&self.kind())
    }

    pub fn is_rust(self) -> bool {
        self.file.language == Language::Rust
    }

    pub fn range(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub fn line(self) -> usize {
        self.node.start_position().row + 1
    }

    pub fn bytes(self) -> &'a [u8] {
        &self.file.text[self.range()]
    }

    /// On one line.
    pub fn text(self) -> String {
        one_line(self.bytes())
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| self.at(node))
    }

    /// The first of these fields that it has. The grammars differ in their names.
    pub fn any_field(self, names: &[&str]) -> Option<Self> {
        names.iter().find_map(|name| self.field(name))
    }

    pub fn fields(self, name: &str) -> Vec<Self> {
        self.node.children_by_field_name(name, &mut self.node.walk()).map(|node| self.at(node)).collect()
    }

    pub fn children(self) -> Vec<Self> {
        self.node.named_children(&mut self.node.walk()).map(|node| self.at(node)).collect()
    }

    pub fn last_child(self) -> Option<Self> {
        self.children().pop()
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.node.parent(), Node::parent).map(move |node| self.at(node))
    }

    /// With itself.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        walk(self.node).map(move |(node, _)| self.at(node))
    }

    /// Its first token that is no operand.
    pub fn operator(self) -> &'a str {
        self.node
            .children(&mut self.node.walk())
            .find(|child| !child.is_named())
            .map_or("", |token| token.kind())
    }

    /// Without the parentheses, or the semicolon, around it.
    pub fn bare(self) -> Self {
        match (self.kind(), &self.children()[..]) {
            ("parenthesized_expression" | "condition_clause" | "expression_statement", [inner]) => {
                inner.bare()
            }
            _ => self,
        }
    }

    /// Its range with the spaces around it, which is where a hidden macro beside it was.
    pub fn with_hidden_neighbours(self) -> Range<usize> {
        let (text, range) = (self.file.text, self.range());
        text[..range.start].trim_ascii_end().len()..text.len() - text[range.end..].trim_ascii_start().len()
    }

    /// Whether something was hidden from the grammar inside it or right beside it.
    pub fn has_hidden_part(self) -> bool {
        let range = self.with_hidden_neighbours();
        self.file.text[range.clone()] != self.file.written[range]
    }

    /// Whether a directive cuts through these bytes, so that another configuration has other text there.
    pub fn has_directive_in(self, range: Range<usize>) -> bool {
        let lines = self.file.source[range].split(|&byte| byte == b'\n');
        !self.is_rust() && lines.skip(1).any(|line| line.trim_ascii_start().starts_with(b"#"))
    }
}

/// In capitals, as constants and macros are written.
pub fn is_shouted(name: &[u8]) -> bool {
    name.iter().any(u8::is_ascii_uppercase) && !name.iter().any(u8::is_ascii_lowercase)
}

pub fn one_line(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    text.split_ascii_whitespace().filter(|&piece| piece != "\\").collect::<Vec<_>>().join(" ")
}
