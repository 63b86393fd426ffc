//! Turns the paths that clients choose into a bounded number of routes, such as `GET /items/{}`.
//!
//! A route has only letters, digits and a few marks, so it is harmless wherever it is shown.

use foldhash::HashMap;

use crate::{Request, Subject};

const VARYING: &str = "{}";
const MOST_ROUTES: usize = 500;
const MOST_SEGMENTS: usize = 8;
const LONGEST_SEGMENT: usize = 40;
/// Past this many names after one prefix, the segment holds something such as a user's name.
const MOST_NAMES: u16 = 24;
const MOST_FIRST_NAMES: u16 = 128;

/// The routes of one service, each with a value of the caller's.
pub struct Routes<T> {
    routes: HashMap<String, T>,
    /// The start of every route's path, and how many names follow it.
    prefixes: HashMap<String, u16>,
}

impl<T> Default for Routes<T> {
    fn default() -> Self {
        Self { routes: HashMap::default(), prefixes: HashMap::default() }
    }
}

impl<T> Routes<T> {
    /// Writes its route over `name`. It adds nothing, so that a scan for paths that do not exist leaves no trace.
    pub fn name(&self, request: &Request, name: &mut String) {
        name.clear();
        let protocol = match &request.subject {
            Subject::Path { method, target } => return self.name_path(method, target, name),
            Subject::Stream(_) => "HTTP/2 on ",
            Subject::Turn => "",
        };
        *name += protocol;
        match request.port {
            0 => *name += "a Unix socket",
            port => *name += &format!("port {port}"),
        }
    }

    fn name_path(&self, method: &str, target: &str, name: &mut String) {
        name.extend([method, " "]);
        let (start, path) = (name.len(), target.split(['?', '#', ';']).next().unwrap_or_default());
        // A proxy is given the whole address.
        let path =
            path.split_once("://").map_or(path, |(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        for segment in path.strip_prefix('/').unwrap_or(path).split('/').take(MOST_SEGMENTS) {
            let end = name.len();
            name.extend(["/", segment]);
            let most = if end == start { MOST_FIRST_NAMES } else { MOST_NAMES };
            let is_crowded = || self.prefixes.get(&name[start..end]).is_some_and(|&names| names >= most);
            if varies(segment) || !self.prefixes.contains_key(&name[start..]) && is_crowded() {
                name.replace_range(end + 1.., VARYING);
            }
        }
        if self.routes.len() >= MOST_ROUTES && !self.routes.contains_key(name) {
            name.replace_range(start.., VARYING);
        }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.routes.get(name)
    }

    /// For a name that [`Self::name`] gave, now or in an earlier run.
    pub fn add(&mut self, name: &str, value: T) {
        let path = name.split_once(' ').map(|(_, path)| path).filter(|path| path.starts_with('/'));
        if let Some(path) = path {
            let ends: Vec<usize> = path.match_indices('/').map(|(at, _)| at).chain([path.len()]).collect();
            for &[parent, end] in ends.array_windows() {
                if !self.prefixes.contains_key(&path[..end]) {
                    self.prefixes.insert(path[..end].into(), 0);
                    *self.prefixes.entry(path[..parent].into()).or_default() += 1;
                }
            }
        }
        self.routes.insert(name.into(), value);
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &T)> {
        self.routes.iter().map(|(name, value)| (name.as_str(), value))
    }
}

/// Whether it looks like a number, an id, a token or free text, and not like a word of the service's own.
fn varies(segment: &str) -> bool {
    let count = |is_of_kind: fn(&u8) -> bool| segment.bytes().filter(is_of_kind).count();
    // Such as `v2`, `oauth2` or `base64`.
    let is_word =
        |stem: &str| !stem.is_empty() && segment.len() - stem.len() <= 2 && !stem.ends_with(['-', '_']);
    let stem = segment.trim_end_matches(|letter: char| letter.is_ascii_digit());
    segment.len() > LONGEST_SEGMENT
        || !segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        || count(u8::is_ascii_digit) > 0 && (!is_word(stem) || stem.bytes().any(|byte| byte.is_ascii_digit()))
        || segment.len() >= 10 && 4 * count(u8::is_ascii_uppercase) > segment.len()
}
