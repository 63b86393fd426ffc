//! The flow file.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::check::Property;
use crate::scanner::{Mistake, Scanner, is_in_name};
use crate::{Error, Flow, Model, Name, unknown};

/// In the order of reading, since each refers to those before it.
const TABLES: [&str; 4] = ["flows", "times", "services", "properties"];
const LONGEST_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

type Value<'a> = Spanned<DeValue<'a>>;

struct Entry<'a> {
    name: String,
    /// The offset of its key.
    start: usize,
    value: &'a Value<'a>,
}

impl Model {
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.trim_start().starts_with('<') {
            let advice = "this is XML, and a flow file is TOML; `loopmon flow import` makes one from BPEL or extended WSDL";
            return Err(Error::at(text, 0, advice));
        }
        let document = DeTable::parse(text)
            .map_err(|error| Error::at(text, error.span().map_or(0, |span| span.start), error.message()))?;
        let mut tables = Vec::new();
        for (key, value) in document.get_ref() {
            let mistake = |message| Error::at(text, key.span().start, message);
            let DeValue::Table(entries) = value.get_ref() else {
                return Err(mistake(format!("`{key}` must stand in a table, such as [flows]")));
            };
            let rank = TABLES.iter().position(|table| table.eq_ignore_ascii_case(key.get_ref()));
            tables.push((rank.ok_or_else(|| mistake(unknown("table", key.get_ref(), TABLES)))?, entries));
        }
        tables.sort_by_key(|&(rank, _)| rank);

        let (mut model, mut names) = (Self::default(), BTreeSet::new());
        for (rank, entries) in tables {
            if rank > 0 && model.flows.is_empty() {
                break;
            }
            let mut seen = BTreeSet::new();
            for Entry { name, start, value } in flattened(entries) {
                let name: Name = name.as_str().into();
                let fault = match TABLES[rank] {
                    _ if !seen.insert(name.clone()) => format!("`{name}` is given twice"),
                    "flows" if name.is_empty() || !name.chars().all(is_in_name) => {
                        "a name holds only letters, digits and `_.:/-`".into()
                    }
                    "times" if !names.contains(&name) => unknown("flow or step", &name, &names),
                    table => {
                        model.add(table, name, value, text, &names)?;
                        continue;
                    }
                };
                return Err(Error::at(text, start, fault));
            }
            names = model.names();
        }
        if model.flows.is_empty() {
            Err(Error::at(text, 0, "it has no flow; write one under [flows]"))
        } else {
            Ok(model)
        }
    }

    fn add(
        &mut self,
        table: &str,
        name: Name,
        value: &Value,
        text: &str,
        names: &BTreeSet<Name>,
    ) -> Result<(), Error> {
        let mistake = |value: &Value, message: &str| Error::at(text, value.span().start, message);
        match table {
            "flows" => drop(self.flows.insert(name, scan(text, value, Flow::parse)?)),
            "times" => {
                let time = value
                    .get_ref()
                    .as_str()
                    .and_then(|time| humantime::parse_duration(&time.to_lowercase()).ok());
                let time = time.filter(|&time| time <= LONGEST_TIME);
                self.times.insert(
                    name,
                    time.ok_or_else(|| mistake(value, "expected a duration in quotes, such as \"250ms\""))?,
                );
            }
            "services" => {
                let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
                let provided = |item: &Value| {
                    let word = item
                        .get_ref()
                        .as_str()
                        .ok_or_else(|| mistake(item, "expected a list of names in quotes"))?;
                    names
                        .get(word)
                        .cloned()
                        .ok_or_else(|| mistake(item, &unknown("flow or step", word, names)))
                };
                self.services.insert(name, items.iter().map(provided).collect::<Result<_, _>>()?);
            }
            _ => {
                let property = scan(text, value, |scanner| Property::parse(scanner, self, names))?;
                self.properties.push((name.to_string(), property));
            }
        }
        Ok(())
    }

    /// Of its flows and steps.
    pub fn names(&self) -> BTreeSet<Name> {
        self.flows
            .iter()
            .flat_map(|(name, flow)| flow.steps().map(|(_, step)| step).chain([name]))
            .cloned()
            .collect()
    }
}

/// In the order of the text. TOML reads `db.query = …` as a table `db`, but here it is one name with a dot.
fn flattened<'a>(table: &'a DeTable<'a>) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (key, value) in table {
        match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => entries.extend(
                flattened(inner)
                    .into_iter()
                    .map(|entry| Entry { name: format!("{}.{}", key.get_ref(), entry.name), ..entry }),
            ),
            _ => entries.push(Entry { name: key.get_ref().to_string(), start: key.span().start, value }),
        }
    }
    entries.sort_by_key(|entry| entry.start);
    entries
}

/// A mistake's place is exact unless the string has escapes.
fn scan<T>(
    text: &str,
    value: &Value,
    parse: impl FnOnce(&mut Scanner) -> Result<T, Mistake>,
) -> Result<T, Error> {
    let (start, raw) = (value.span().start, &text[value.span()]);
    let Some(string) = value.get_ref().as_str() else {
        return Err(Error::at(text, start, "expected text in quotes"));
    };
    let quotes = if raw.starts_with("\"\"\"") || raw.starts_with("'''") { 3 } else { 1 };
    let inside = if raw.contains('\\') { string } else { &raw[quotes..raw.len() - quotes] };
    Scanner::read(inside, parse)
        .map_err(|mistake| Error::at(text, start + quotes + mistake.offset, mistake.message))
}

/// Its flows and times, as a file.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_bare =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let key = |name: &str| if is_bare(name) { name.to_owned() } else { format!("'{name}'") };
        writeln!(f, "[flows]")?;
        self.flows.iter().try_for_each(|(name, flow)| writeln!(f, "{} = \"{flow}\"", key(name)))?;
        if !self.times.is_empty() {
            writeln!(f, "\n[times]")?;
        }
        self.times.iter().try_for_each(|(name, &time)| {
            writeln!(f, "{} = \"{}\"", key(name), humantime::format_duration(time))
        })
    }
}
