//! From a linker's name for a function to those that a person would use.

use std::borrow::Cow;

/// What compilers append to the copies that they make of a function, often with a number.
const CLONE_SUFFIXES: [&str; 9] =
    ["cold", "constprop", "isra", "part", "lto_priv", "localalias", "llvm", "__uniq", "specialized"];

/// Without the `@VERSION` that a full symbol table may show.
pub(crate) fn without_version(raw: &str) -> &str {
    raw.split_once('@').map_or(raw, |(name, _)| name)
}

/// Splits `f.isra.0` into `f` and `isra`.
fn split_suffix(raw: &str) -> Option<(&str, &str)> {
    let mut name = raw;
    loop {
        let (rest, last) = name.rsplit_once('.')?;
        if !last.bytes().all(|byte| byte.is_ascii_digit()) {
            return CLONE_SUFFIXES.contains(&last).then_some((rest, last));
        }
        name = rest;
    }
}

pub(crate) fn without_clone_suffixes(mut raw: &str) -> &str {
    while let Some((rest, _)) = split_suffix(raw) {
        raw = rest;
    }
    raw
}

/// The raw name of the function that this is a cold part of, if it is one.
pub(crate) fn cold_parent(raw: &str) -> Option<&str> {
    split_suffix(raw).filter(|&(_, suffix)| suffix == "cold").map(|(parent, _)| parent)
}

/// Demangled, with no parameters, hash or clone suffix.
pub(crate) fn readable(raw: &str) -> Cow<'_, str> {
    let plain = without_clone_suffixes(raw);
    if !plain.starts_with("_Z") && !plain.starts_with("_R") {
        return plain.into();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(plain) {
        return format!("{rust:#}").into();
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp =
        cpp_demangle::Symbol::new(plain).ok().and_then(|name| name.demangle_with_options(&options).ok());
    cpp.map_or(plain.into(), Cow::Owned)
}

/// Without generic arguments and other decoration: `<a::T<u8> as Trait>::m` gives `a::T::m`,
/// and `main.(*T[...]).m` gives `main.T.m`.
pub(crate) fn simplified(name: &str) -> Cow<'_, str> {
    if !name.contains(['<', '[', '*']) {
        return name.into();
    }
    let (path, operator) = name.split_at(operator_start(name));
    // Rust's qualified paths keep the type inside their first bracket.
    let (path, mut in_qualifier) = path.strip_prefix('<').map_or((path, false), |rest| (rest, true));
    let mut simple = String::new();
    let (mut depth, mut previous) = (0usize, ' ');
    for (at, letter) in path.char_indices() {
        match letter {
            '<' | '[' => depth += 1,
            '>' if previous == '-' => {}
            '>' | ']' if depth > 0 => depth -= 1,
            '>' => in_qualifier = false,
            ' ' if depth == 0 && in_qualifier && path[at..].starts_with(" as ") => {
                (depth, in_qualifier) = (1, false)
            }
            '(' | ')' | '*' if path.contains(".(*") => {}
            _ if depth == 0 => simple.push(letter),
            _ => {}
        }
        previous = letter;
    }
    (simple.replace("::::", "::").trim_end_matches("::").to_owned()
        + if !operator.is_empty() && path.ends_with("::") { "::" } else { "" }
        + operator)
        .into()
}

/// Brackets stop pairing up at a C++ operator's name.
fn operator_start(name: &str) -> usize {
    let is_operator = |&at: &usize| {
        (at == 0 || name[..at].ends_with("::"))
            && name[at + "operator".len()..]
                .starts_with(|next: char| !next.is_alphanumeric() && !"_:.".contains(next))
    };
    name.match_indices("operator").map(|(at, _)| at).find(is_operator).unwrap_or(name.len())
}

/// The name, and what is left of it after each separator outside brackets: `a::b::c`, `b::c`, `c`.
pub(crate) fn tails(name: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut previous) = (0usize, 0);
    let starts = name.bytes().take(operator_start(name)).enumerate().filter_map(move |(at, byte)| {
        match byte {
            b'<' | b'[' | b'(' => depth += 1,
            b'>' if previous == b'-' => {}
            b'>' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_separator = matches!((previous, byte), (b':', b':') | (_, b'.' | b'/'));
        previous = byte;
        (depth == 0 && is_separator).then_some(at + 1)
    });
    std::iter::once(0).chain(starts).map(|start| &name[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readable_names_lose_parameters_hashes_and_suffixes() {
        for (raw, expected) in [
            ("handle.constprop.0.isra.0", "handle"),
            ("handle.part.1.cold", "handle"),
            ("_ZN3app6handleEi.cold", "app::handle"),
            ("_ZN3app6handle17h0123456789abcdefE.llvm.123", "app::handle"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_Znot_mangled", "_Znot_mangled"),
        ] {
            assert_eq!(readable(raw), expected);
        }
    }

    #[test]
    fn simplified_names_lose_their_brackets() {
        for (name, expected) in [
            ("ns::max<std::pair<int, int> >", "ns::max"),
            ("<app::Server<T> as core::ops::Drop>::drop", "app::Server::drop"),
            ("<app::Server>::run::<fn() -> u8>", "app::Server::run"),
            ("main.(*List[...]).Push", "main.List.Push"),
            ("Vec<int>::operator<<", "Vec::operator<<"),
            ("name[abi:cxx11]", "name"),
        ] {
            assert_eq!(simplified(name), expected);
        }
    }

    #[test]
    fn tails_do_not_start_inside_brackets() {
        assert_eq!(tails("a::f<b::c>").collect::<Vec<_>>(), ["a::f<b::c>", "f<b::c>"]);
        assert_eq!(
            tails("net/http.(*T).m").collect::<Vec<_>>(),
            ["net/http.(*T).m", "http.(*T).m", "(*T).m", "m"]
        );
    }
}
