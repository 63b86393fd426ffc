//! A function's parameters and local variables, and what their declarations show of their types.

use std::ops::Range;

use crate::mask::words;
use crate::syntax::Syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer {
        is_unsigned: bool,
        is_narrow: bool,
    },
    Float,
    /// Also an array, and in Rust a slice or a vector.
    Pointer,
    /// Its operators may be overloaded.
    Other,
}

pub struct Local {
    pub name: String,
    pub kind: Type,
    pub is_parameter: bool,
    pub is_volatile: bool,
    pub is_initialised: bool,
    visible: Range<usize>,
}

pub struct Scope(Vec<Local>);

impl Type {
    const INT: Self = Self::Integer { is_unsigned: false, is_narrow: false };

    /// From the words of a type's name.
    fn named(text: &[u8]) -> Self {
        let mut found = Self::Other;
        for word in words(text).map(|(_, word)| String::from_utf8_lossy(word)) {
            let stem = word.trim_end_matches("_t").trim_end_matches(|c: char| c.is_ascii_digit());
            let is_sized =
                stem.len() < word.trim_end_matches("_t").len() && ["i", "u", "int", "uint"].contains(&stem);
            let is_plain = ["char", "short", "int", "long", "signed", "unsigned", "bool", "usize", "isize"]
                .contains(&&*word)
                || ["size_t", "ssize_t", "ptrdiff_t", "intptr_t", "uintptr_t", "off_t"].contains(&&*word);
            match &*word {
                "float" | "double" | "f32" | "f64" => return Self::Float,
                "const" | "std" | "mut" => {}
                _ if is_sized || is_plain => {
                    let (was_unsigned, was_narrow) = match found {
                        Self::Integer { is_unsigned, is_narrow } => (is_unsigned, is_narrow),
                        _ => (false, false),
                    };
                    let is_small =
                        ["8", "16", "char", "short", "bool"].iter().any(|sign| word.contains(sign));
                    let is_unsigned = was_unsigned || word.starts_with('u') || word == "size_t";
                    found = Self::Integer {
                        is_unsigned,
                        is_narrow: was_narrow || is_small && !word.contains("128"),
                    };
                }
                _ => return Self::Other,
            }
        }
        found
    }

    fn of_rust(name: Syntax) -> Self {
        let text = name.text();
        let referent = text.trim_start_matches(['&', '*']).trim_start_matches("mut ");
        match Self::named(name.bytes()) {
            _ if referent.starts_with('[') || referent.starts_with("Vec<") => Self::Pointer,
            Self::Other => Self::Other,
            _ if referent.len() < text.len() => Self::Pointer,
            number if name.kind() == "primitive_type" => number,
            _ => Self::Other,
        }
    }
}

impl Scope {
    pub fn of(function: Syntax) -> Self {
        let mut scope = Self(Vec::new());
        for node in function.descendants() {
            match node.kind() {
                "declaration"
                | "parameter_declaration"
                | "optional_parameter_declaration"
                | "for_range_loop" => {
                    scope.declare_c(node, function);
                }
                _ if node.is_rust() => scope.declare_rust(node, function),
                _ => {}
            }
        }
        scope
    }

    fn declare_c(&mut self, declaration: Syntax, function: Syntax) {
        let is_parameter = declaration.kind().ends_with("parameter_declaration");
        let named = declaration.field("type").filter(|name| name.kind() != "template_type");
        for declarator in declaration.fields("declarator") {
            let (mut kind, mut inner) =
                (named.map_or(Type::Other, |name| Type::named(name.bytes())), declarator);
            while let Some(next) = inner.field("declarator").or(inner.last_child()) {
                if inner.is(&["pointer_declarator", "array_declarator"]) {
                    kind = Type::Pointer;
                }
                inner = next;
            }
            // A macro that was hidden could make it another type, which a marker might not take.
            if is_parameter && kind != Type::Pointer && declaration.has_hidden_part() {
                kind = Type::Other;
            }
            let head =
                &declaration.file.written[declaration.with_hidden_neighbours().start..inner.range().start];
            self.0.push(Local {
                name: inner.text(),
                kind,
                is_parameter: is_parameter && is_own_parameter(declaration, function),
                is_volatile: declaration.file.macros.says_volatile(head),
                is_initialised: declaration.kind() != "declaration" || declarator.kind() == "init_declarator",
                visible: inner.range().end..end_of_scope(declaration, function),
            });
        }
    }

    fn declare_rust(&mut self, binder: Syntax, function: Syntax) {
        let closure_parameters = Some(binder).filter(|binder| binder.kind() == "closure_parameters");
        let Some(pattern) = binder.field("pattern").or(closure_parameters) else { return };
        let kind = match (binder.field("type"), binder.field("value")) {
            _ if !pattern.is(&["identifier", "mut_pattern"]) => Type::Other,
            (Some(name), _) => Type::of_rust(name),
            (None, Some(value)) if binder.kind() == "let_declaration" => self.type_of(value),
            _ => Type::Other,
        };
        let start = if binder.kind() == "let_declaration" { binder } else { pattern }.range().end;
        for name in
            pattern.descendants().filter(|name| name.is(&["identifier", "shorthand_field_identifier"]))
        {
            self.0.push(Local {
                name: name.text(),
                kind,
                is_parameter: binder.kind() == "parameter" && is_own_parameter(binder, function),
                is_volatile: false,
                is_initialised: true,
                visible: start..end_of_scope(binder, function),
            });
        }
    }

    pub fn find(&self, name: Syntax) -> Option<&Local> {
        let (text, at) = (name.text(), name.range().start);
        self.0.iter().rev().find(|local| local.name == text && local.visible.contains(&at))
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Local> {
        self.0.iter().filter(|local| local.is_parameter)
    }

    pub fn type_of(&self, expression: Syntax) -> Type {
        let expression = expression.bare();
        let of_field = |name| expression.field(name).map_or(Type::Other, |inner| self.type_of(inner));
        match expression.kind() {
            "float_literal" => Type::Float,
            "number_literal" if expression.bytes().contains(&b'.') => Type::Float,
            "number_literal" | "integer_literal" | "char_literal" | "sizeof_expression" => Type::INT,
            "this" => Type::Pointer,
            "identifier" => match self.find(expression) {
                Some(local) => local.kind,
                None if expression.file.macros.is_constant(expression.bytes()) => Type::INT,
                None => Type::Other,
            },
            "type_cast_expression" => expression.field("type").map_or(Type::Other, Type::of_rust),
            "unary_expression" if ["-", "~"].contains(&expression.operator()) => {
                expression.last_child().map_or(Type::Other, |inner| self.type_of(inner))
            }
            "binary_expression" => match (of_field("left"), of_field("right")) {
                (Type::Other, _) | (_, Type::Other) => Type::Other,
                (_, Type::Float) => Type::Float,
                (left, _) => left,
            },
            _ => Type::Other,
        }
    }
}

/// And not of a lambda, or of a function that it takes.
fn is_own_parameter(parameter: Syntax, function: Syntax) -> bool {
    let lists = parameter.ancestors().filter(|outer| outer.is(&["parameter_list", "parameters"])).count();
    lists == 1 && function.field("body").is_some_and(|body| parameter.range().end <= body.range().start)
}

fn end_of_scope(declaration: Syntax, function: Syntax) -> usize {
    const SCOPES: [&str; 11] = [
        "compound_statement",
        "for_statement",
        "for_range_loop",
        "lambda_expression",
        "block",
        "match_arm",
        "closure_expression",
        "for_expression",
        "if_expression",
        "while_expression",
        "function_item",
    ];
    let mut around = std::iter::once(declaration).chain(declaration.ancestors());
    around.find(|outer| outer.is(&SCOPES)).unwrap_or(function).range().end
}
