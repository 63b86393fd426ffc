//! The rows of a CSV or JSON Lines file, and the requests and commands that are made of them.

use crate::request::{encode, pair};
use crate::{Error, Request, Value};

const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];

/// What `1,5` means in a file whose cells are not separated by commas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commas {
    Decimal,
    Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub line: usize,
    /// A record.
    pub value: Value,
}

pub fn read_rows(bytes: &[u8], commas: Option<Commas>) -> Result<Vec<Row>, Error> {
    let text = crate::decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let rows =
        if text.trim_start().starts_with(['{', '[']) { json_lines(&text) } else { table(&text, commas) }?;
    if rows.is_empty() {
        Err(Error::new(1, "there are no rows; a CSV file's first line names its columns"))
    } else {
        Ok(rows)
    }
}

fn json_lines(text: &str) -> Result<Vec<Row>, Error> {
    let row = |(line, text): (usize, &str)| match serde_json::from_str(text) {
        Ok(object @ serde_json::Value::Object(_)) => Ok(Row { line, value: (&object).into() }),
        Ok(_) => Err(Error::new(line, "each line must be one JSON object")),
        Err(error) if error.is_eof() => Err(Error::new(line, "each line must be one whole JSON object")),
        Err(error) => Err(Error::in_json(&error, line)),
    };
    (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()).map(row).collect()
}

fn table(text: &str, commas: Option<Commas>) -> Result<Vec<Row>, Error> {
    let header = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let unquoted: String = header.split('"').step_by(2).collect();
    let uses = |separator: &u8| unquoted.bytes().filter(|byte| byte == separator).count();
    let separator = SEPARATORS.into_iter().max_by_key(uses).expect("there are some");
    if text.matches('"').count() % 2 == 1 {
        let line = text.lines().position(|line| line.matches('"').count() % 2 == 1);
        return Err(Error::new(line.unwrap_or(0) + 1, "a quote is never closed"));
    }
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut names, mut rows) = (Vec::new(), Vec::new());
    let (mut line, mut counted) = (1, 0);
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record.map_err(|error| Error::new(line, error))?;
        // The reader's own line is that of the empty ones before the record.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[start..].trim_start_matches('\n').len();
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        let filled = record
            .iter()
            .collect::<Vec<_>>()
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1);
        // Excel's hint at the separator.
        if filled == 0 || names.is_empty() && record[0].starts_with("sep=") {
            continue;
        }
        if names.is_empty() {
            names = column_names(record.iter().take(filled)).map_err(|why| Error::new(line, why))?;
            continue;
        }
        if filled > names.len() || record.len() < names.len() {
            let (cells, header) = (record.len(), names.join("`, `"));
            return Err(Error::new(
                line,
                format!("it has {cells} cells, but the first line names the columns `{header}`"),
            ));
        }
        let cell = |(name, text): (&String, &str)| {
            Ok((name.clone(), cell(text, commas).map_err(|why| Error::new(line, why))?))
        };
        rows.push(Row {
            line,
            value: Value::Record(names.iter().zip(&record).map(cell).collect::<Result<_, _>>()?),
        });
    }
    Ok(rows)
}

fn column_names<'a>(cells: impl Iterator<Item = &'a str>) -> Result<Vec<String>, String> {
    let mut names: Vec<String> = Vec::new();
    for name in cells {
        if name.is_empty() {
            return Err(format!("column {} has no name", names.len() + 1));
        } else if name.starts_with(|first: char| first.is_ascii_digit() || first == '-')
            && name.parse::<f64>().is_ok()
        {
            return Err(format!("`{name}` is a number; the first line must name the columns"));
        } else if names.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            return Err(format!("two columns are called `{name}`"));
        }
        names.push(name.into());
    }
    Ok(names)
}

/// A number only where it would be written back the same, so that `007` stays as it is.
fn cell(text: &str, commas: Option<Commas>) -> Result<Value, String> {
    let pointed = text.replace(',', ".");
    let text = match commas {
        _ if pointed == text || pointed.parse::<f64>().is_err() => text,
        Some(Commas::Decimal) => &pointed,
        Some(Commas::Text) => text,
        None => {
            return Err(format!(
                "`{text}` may be a number with a decimal comma; give --commas decimal or --commas text"
            ));
        }
    };
    let readings = [
        text.parse().ok().map(Value::Integer),
        text.parse().ok().map(Value::Float),
        text.parse().ok().map(Value::Bool),
    ];
    Ok(readings
        .into_iter()
        .flatten()
        .find(|value| value.plain() == text)
        .unwrap_or_else(|| Value::text(text)))
}

impl Row {
    /// Puts each `{column}` of a command's argument in place. Other braces stay.
    pub fn fill(&self, template: &str) -> String {
        self.substitute(template, str::to_owned, &mut Vec::new())
    }

    /// The columns that `url` does not name go into its query or, for a method with a body, into JSON.
    pub fn request(&self, method: &str, url: &str) -> Result<Request, Error> {
        let mut used = Vec::new();
        let mut request = Request::new(method, self.substitute(url, encode, &mut used));
        if let Some((_, rest)) = request.url.split_once('{') {
            let names: Vec<_> = self.value.members().iter().map(|(name, _)| name.as_str()).collect();
            let wanted = rest.split('}').next().unwrap_or_default();
            return Err(Error::new(
                self.line,
                format!("the URL has `{{{wanted}}}`, but the row has only `{}`", names.join("`, `")),
            ));
        }
        let rest = used.iter().fold(self.value.clone(), |rest, name| rest.with(name, None));
        if ["POST", "PUT", "PATCH"].contains(&request.method.as_str()) {
            request.set_body("application/json", rest.to_string());
        } else {
            for (name, value) in rest.members() {
                value.items().iter().for_each(|item| request.add_to_query(&pair(name, &item.plain())));
            }
        }
        Ok(request)
    }

    fn substitute(&self, template: &str, escape: fn(&str) -> String, used: &mut Vec<String>) -> String {
        let mut pieces = template.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_once('}').and_then(|(wanted, rest)| {
                let members = || self.value.members().iter();
                let exact = members().find(|(name, _)| name == wanted);
                Some((exact.or_else(|| members().find(|(name, _)| name.eq_ignore_ascii_case(wanted)))?, rest))
            });
            used.extend(found.map(|((name, _), _)| name.clone()));
            filled += &found.map_or(format!("{{{piece}"), |((_, value), rest)| escape(&value.plain()) + rest);
        }
        filled
    }
}
