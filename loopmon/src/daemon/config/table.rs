//! Reads TOML as settings, and knows where each stands, so that every mistake has its line.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Of a name that is worth suggesting.
const LEAST_LIKENESS: f64 = 0.8;

#[derive(Debug)]
pub struct Mistake {
    offset: usize,
    pub message: String,
}

impl Mistake {
    pub fn line(&self, text: &str) -> usize {
        1 + text.bytes().take(self.offset).filter(|&byte| byte == b'\n').count()
    }
}

pub fn parse(text: &str) -> Result<Spanned<DeTable<'_>>, Mistake> {
    DeTable::parse(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().into(),
    })
}

pub struct Table<'a> {
    entries: &'a DeTable<'a>,
    offset: usize,
}

pub struct Setting<'a> {
    pub name: &'static str,
    value: &'a Spanned<DeValue<'a>>,
    offset: usize,
}

impl<'a> Table<'a> {
    pub fn of(document: &'a Spanned<DeTable<'a>>) -> Self {
        Self { entries: document.get_ref(), offset: 0 }
    }

    /// In the file's order. A name may be in any case, and have hyphens as the flags do.
    pub fn settings(&self, known: &[&'static str]) -> Result<Vec<Setting<'a>>, Mistake> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut settings: Vec<Setting> = Vec::new();
        for (key, value) in entries {
            let (given, offset) = (key.get_ref().to_lowercase().replace('-', "_"), key.span().start);
            let name = known.iter().find(|name| **name == given);
            let name = name.ok_or_else(|| Mistake { offset, message: unknown(&given, known) })?;
            if settings.iter().any(|earlier| earlier.name == *name) {
                return Err(Mistake {
                    offset,
                    message: format!("`{name}` is given twice, in two spellings"),
                });
            }
            settings.push(Setting { name, value, offset });
        }
        Ok(settings)
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake { offset: self.offset, message: message.into() }
    }
}

fn unknown(given: &str, known: &[&str]) -> String {
    let likeness = |name: &&&str| strsim::jaro_winkler(name, given);
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|name| likeness(name) >= LEAST_LIKENESS)
    {
        Some(near) => format!("there is no setting `{given}` here; did you mean `{near}`?"),
        None => format!("there is no setting `{given}` here, only {}", known.join(", ")),
    }
}

impl<'a> Setting<'a> {
    pub fn mistake(&self, why: impl std::fmt::Display) -> Mistake {
        Mistake { offset: self.offset, message: format!("`{}`: {why}", self.name) }
    }

    /// A list of strings, or one by itself.
    pub fn texts(&self) -> Result<Vec<String>, Mistake> {
        let text = |value: &Spanned<DeValue>| match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Boolean(is_true) => Ok(is_true.to_string()),
            other => Err(self.mistake(format!("expected text in quotes, and found a {}", other.type_str()))),
        };
        self.items().iter().map(text).collect()
    }

    pub fn parse<T>(&self, parser: fn(&str) -> Result<T, String>) -> Result<T, Mistake> {
        match &self.texts()?[..] {
            [text] => parser(text.trim()).map_err(|why| self.mistake(why)),
            _ => Err(self.mistake("expected one value, and not a list")),
        }
    }

    pub fn is_true(&self) -> Result<bool, Mistake> {
        self.value.get_ref().as_bool().ok_or_else(|| self.mistake("expected true or false, with no quotes"))
    }

    pub fn table(&self) -> Result<Table<'a>, Mistake> {
        as_table(self.value)
            .ok_or_else(|| self.mistake(format!("expected a section, headed [{}]", self.name)))
    }

    pub fn tables(&self) -> Result<Vec<Table<'a>>, Mistake> {
        let tables = self.items().iter().map(as_table).collect::<Option<_>>();
        tables.ok_or_else(|| self.mistake(format!("expected sections, each headed [[{}]]", self.name)))
    }

    fn items(&self) -> &'a [Spanned<DeValue<'a>>] {
        self.value.get_ref().as_array().map_or(std::slice::from_ref(self.value), |array| &array[..])
    }
}

fn as_table<'a>(value: &'a Spanned<DeValue<'a>>) -> Option<Table<'a>> {
    Some(Table { entries: value.get_ref().as_table()?, offset: value.span().start })
}
