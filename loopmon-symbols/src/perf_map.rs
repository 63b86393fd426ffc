//! A perf map, in which a runtime names the code that it generates: lines of `START SIZE NAME`.

use std::os::fd::OwnedFd;

use crate::Place;

/// A map grows for as long as its runtime compiles. Only its newest part is read.
const MOST_BYTES: u64 = 64 << 20;
const MOST_NAME_BYTES: usize = 1024;

/// How V8 begins the name of a JavaScript function, and how it then marks the compiler that made the code.
const V8_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
const V8_TIERS: [char; 5] = ['~', '^', '+', '*', '\''];

pub(crate) fn places(file: &OwnedFd, size: u64, addresses: &[u64]) -> Result<Vec<Option<Place>>, String> {
    let length = size.min(MOST_BYTES);
    // SAFETY: the file's owner can change it under us. At worst that gives a wrong name for their code,
    // or kills this confined process, which the agent expects.
    let mapping = unsafe {
        memmap2::MmapOptions::new().offset(size - length).len(length as usize).map_copy_read_only(file)
    };
    let mapping = mapping.map_err(|error| format!("it cannot be mapped: {error}"))?;
    let cut_line = if length < size { mapping.iter().take_while(|&&byte| byte != b'\n').count() } else { 0 };
    Ok(search(&mapping[cut_line..], addresses))
}

/// Newest first, since the memory of discarded code is used again.
fn search(map: &[u8], addresses: &[u64]) -> Vec<Option<Place>> {
    let mut places = vec![None; addresses.len()];
    // What follows the last newline is still being written.
    for (start, size, name) in map.rsplit(|&byte| byte == b'\n').skip(1).filter_map(entry) {
        for (place, address) in places.iter_mut().zip(addresses) {
            if place.is_none() && address.checked_sub(start).is_some_and(|within| within < size) {
                *place = Some(place_named(&String::from_utf8_lossy(name)));
            }
        }
        if places.iter().all(Option::is_some) {
            break;
        }
    }
    places
}

fn entry(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let mut fields = line.splitn(3, |&byte| byte == b' ');
    let mut number =
        || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim_start_matches("0x"), 16).ok();
    let (start, size, name) = (number()?, number()?, fields.next()?);
    Some((start, size, &name[..name.len().min(MOST_NAME_BYTES)]))
}

/// Without whatever differs between two compilations of one function.
fn place_named(name: &str) -> Place {
    javascript(name).or_else(|| php(name)).or_else(|| java(name)).unwrap_or_else(|| function(name))
}

fn function(name: &str) -> Place {
    Place { function: Some(name.to_owned()), ..Place::default() }
}

/// `JS:*parse /srv/app.js:12:20`. Both the function's name and the path may hold spaces.
fn javascript(name: &str) -> Option<Place> {
    let (_, rest) = name.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
    let rest = rest.trim_start_matches(V8_TIERS);
    let gap = [" /", " file:"].iter().filter_map(|start| rest.find(start)).min().or_else(|| rest.rfind(' '));
    let (name, source) = rest.split_at(gap.unwrap_or(rest.len()));
    let (mut file, mut line) = (source.trim_start().trim_start_matches("file://"), None);
    for _column_then_line in 0..2 {
        if let Some((before, Ok(number))) = file.rsplit_once(':').map(|(before, end)| (before, end.parse())) {
            (file, line) = (before, Some(number));
        }
    }
    let file = (!file.is_empty()).then(|| file.to_owned());
    Some(Place { file, line, ..function(if name.is_empty() { "(anonymous)" } else { name }) })
}

/// `JIT$parse` or `TRACE-3$parse$12`. Code outside any function has its file's path for a name.
fn php(name: &str) -> Option<Place> {
    let (name, line) = match name.split_once('$')? {
        ("JIT", name) if !name.starts_with('$') => (name, None),
        (trace, rest) if trace.starts_with("TRACE-") => {
            rest.rsplit_once('$').map(|(name, line)| (name, line.parse().ok()))?
        }
        _ => return None,
    };
    let file = name.starts_with('/').then(|| name.to_owned());
    Some(Place { line, file: file.clone(), ..function(file.map_or(name, |_| "{main}")) })
}

/// `java.lang.Object java.util.HashMap.get(java.lang.Object)`
fn java(name: &str) -> Option<Place> {
    let (_result, method) = name.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
    let (class, method) = method.rsplit_once('.').filter(|_| !method.contains([' ', ':']))?;
    // A lambda's class is numbered, and has its address in its name.
    Some(function(&match class.split_once("$$Lambda") {
        Some((host, _)) => format!("{host}$$Lambda.{method}"),
        None => format!("{class}.{method}"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_names_are_read() {
        for (name, function, file, line) in [
            ("JS:*spin /srv/my app.js:2:14", "spin", Some("/srv/my app.js"), Some(2)),
            ("LazyCompile:~get size file:///a.mjs:7", "get size", Some("/a.mjs"), Some(7)),
            ("JS:^ node:internal/timers:5:1", "(anonymous)", Some("node:internal/timers"), Some(5)),
            ("RegExp:(a+)+$", "RegExp:(a+)+$", None, None),
            ("TRACE-4-2$App\\Cart::total$31", "App\\Cart::total", None, Some(31)),
            ("JIT$/srv/index.php", "{main}", Some("/srv/index.php"), None),
            ("JIT$$leave_function", "JIT$$leave_function", None, None),
            ("int java.util.HashMap.hash(java.lang.Object, int)", "java.util.HashMap.hash", None, None),
            ("void a.B$$Lambda$14/0x0000000800c03000.run()", "a.B$$Lambda.run", None, None),
            ("StubRoutines (1)", "StubRoutines (1)", None, None),
        ] {
            let place = place_named(name);
            assert_eq!((place.function.as_deref(), place.file.as_deref()), (Some(function), file));
            assert_eq!(place.line, line);
        }
    }

    #[test]
    fn the_newest_whole_line_wins() {
        let map = b"10 10 old\n\xff\nffffffffffffffff ff top\n0x18 0x8 new\n10 10 unfini";
        let names = search(map, &[0x10, 0x18, 0x20]).into_iter().map(|place| place?.function);
        assert_eq!(names.collect::<Vec<_>>(), [Some("old".into()), Some("new".into()), None]);
    }
}
