//! Takes a file's functions to the survey, and lists those that do not parse.

use std::collections::{BTreeMap, BTreeSet};

use crate::loops::Survey;
use crate::macros::Macros;
use crate::mask::{Masked, is_loop_keyword, words};
use crate::outline::{self, Unit};
use crate::preprocess::Configurations;
use crate::repair::Repair;
use crate::syntax::{self, File, Lines, Syntax};
use crate::{Error, Language, Unparsed, errors};

/// Each reaches the loops of at least one more branch of every `#if`.
const MOST_CONFIGURATIONS: usize = 16;

pub struct Reader<'a> {
    source: &'a [u8],
    language: Language,
    macros: &'a Macros,
    by_hand: &'a [usize],
    lines: Lines,
    survey: Survey,
    /// By line.
    unparsed: BTreeMap<usize, Unparsed>,
    /// The first error that no macro explains.
    mistake: Option<Error>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a [u8], language: Language, macros: &'a Macros, by_hand: &'a [usize]) -> Self {
        let (survey, unparsed, mistake) = Default::default();
        Self { source, language, macros, by_hand, lines: Lines::of(source), survey, unparsed, mistake }
    }

    /// It fails only if the file has a mistake, and not one loop that parses.
    pub fn read(mut self, masked: &Masked) -> Result<(Survey, Vec<Unparsed>), Error> {
        if self.language == Language::Rust { self.read_rust(masked) } else { self.read_c(masked) }?;
        match self.mistake {
            Some(mistake) if self.survey.loops.is_empty() => Err(mistake),
            _ => Ok((self.survey, self.unparsed.into_values().collect())),
        }
    }

    fn file<'f>(&self, text: &'f [u8], written: &'f [u8], owner: Option<&'f str>) -> File<'f>
    where
        'a: 'f,
    {
        let Self { source, language, macros, by_hand, .. } = *self;
        File { text, written, source, language, macros, by_hand, owner }
    }

    fn read_rust(&mut self, Masked { text, .. }: &Masked) -> Result<(), Error> {
        let (tree, file) = (syntax::parse(text, Language::Rust), self.file(text, text, None));
        let root = file.root(&tree)?;
        for mistake in errors::mistakes(root) {
            let function =
                Syntax { node: mistake, ..root }.ancestors().find(|outer| outer.kind() == "function_item");
            let name = function.and_then(|function| function.field("name")).map(Syntax::text);
            self.list_mistake(text, mistake.start_byte(), name);
        }
        self.survey.add(root);
        Ok(())
    }

    fn read_c(&mut self, masked: &Masked) -> Result<(), Error> {
        let configurations = Configurations::of(masked, self.macros);
        let written = &configurations.written;
        let keywords = words(&written.code).filter(|(_, word)| is_loop_keyword(word, self.language));
        let mut unread: BTreeSet<usize> = keywords.map(|(at, _)| at).collect();
        for round in 0..MOST_CONFIGURATIONS {
            let Masked { mut text, code } = configurations.reaching(&unread);
            let units = outline::units(&code, self.language);
            for unit in units.map_err(|at| Error::TooDeep { line: self.lines.number(at) })? {
                let keywords: Vec<_> =
                    unread.extract_if(unit.range.clone(), |&at| code[at] != b' ').collect();
                if !keywords.is_empty() || !unit.is_closed && round == 0 {
                    self.read_unit(&unit, &keywords, &mut text, &code, &written.text);
                }
            }
            if unread.is_empty() {
                break;
            }
        }
        for at in unread {
            self.list(at, None, format!("its `#if` has more than {MOST_CONFIGURATIONS} branches with loops"));
        }
        Ok(())
    }

    /// `keywords` are the offsets of those of its loops that are new.
    fn read_unit(&mut self, unit: &Unit, keywords: &[usize], text: &mut [u8], code: &[u8], written: &[u8]) {
        let (language, macros, range) = (self.language, self.macros, unit.range.clone());
        let tree = Repair { text, code, range, language, macros, lines: &self.lines }.parse();
        let file = self.file(text, written, unit.owner.as_deref());
        let Ok(root) = file.root(&tree) else {
            let at = keywords.first().unwrap_or(&unit.range.end);
            return self.list(*at, unit.name(code), "it is nested too deep".into());
        };
        if let Some(mistake) = errors::mistakes(root).first() {
            return self.list_mistake(written, mistake.start_byte(), unit.name(code));
        }
        // Where the function's own braces are in doubt, a block inside it could be taken for a function.
        if !root.children().iter().any(|top| top.node.is_error() && top.bytes().contains(&b'{')) {
            self.survey.add(root);
        }
        if let Some(&lost) = keywords.iter().find(|at| !self.survey.keywords.contains(at)) {
            let at = errors::spots(root.node).first().map_or(lost, |spot| spot.start_byte());
            self.list(
                at,
                unit.name(code),
                format!("it does not parse without macros near `{}`", errors::quote(written, at)),
            );
        }
    }

    fn list_mistake(&mut self, written: &[u8], at: usize, function: Option<String>) {
        if self.unparsed.contains_key(&self.lines.number(at)) {
            return;
        }
        let near = errors::quote(written, at);
        self.list(at, function, format!("it does not parse near `{near}`"));
        self.mistake.get_or_insert(Error::Syntax { line: self.lines.number(at), near });
    }

    fn list(&mut self, at: usize, function: Option<String>, reason: String) {
        let line = self.lines.number(at);
        self.unparsed.entry(line).or_insert(Unparsed { line, function, reason });
    }
}
