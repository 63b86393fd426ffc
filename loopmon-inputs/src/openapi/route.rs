//! Puts an operation's input into a request.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::body::Body;
use super::style::Style;
use crate::schema::Schema;
use crate::{Request, Value};

const NOT_IN_A_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'<').add(b'>').add(b'`');

pub struct Route {
    method: String,
    path: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
}

pub struct Parameter {
    pub name: String,
    /// Its name in an input, which differs where two places have a parameter of one name.
    pub field: String,
    pub location: Location,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

impl Parameter {
    pub fn can_carry(&self, value: &Value) -> bool {
        match self.location {
            Location::Path => !["", ".", ".."].contains(&self.style.segment(&self.name, value).as_str()),
            Location::Header | Location::Cookie => {
                let text = self.style.header(value);
                text.trim() == text && text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
            }
            Location::Query => !value.items().is_empty() && !value.items().contains(&Value::Null),
        }
    }
}

impl Route {
    pub fn new(method: &str, path: &str) -> Self {
        Self { method: method.into(), path: path.into(), parameters: Vec::new(), body: None }
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.path.split('{').skip(1).filter_map(|rest| rest.split('}').next())
    }

    /// Whether the service would get this very input, at this route.
    pub fn can_carry(&self, input: &Value) -> bool {
        self.parameters.iter().all(|parameter| {
            input
                .get(&parameter.field)
                .map_or(parameter.location != Location::Path, |value| parameter.can_carry(value))
        })
    }

    pub fn request(&self, url: &str, schema: &Schema, input: &Value) -> Request {
        let mut path = self.path.clone();
        let (mut query, mut headers, mut cookies) = (Vec::new(), Vec::new(), Vec::new());
        for Parameter { name, field, location, style } in &self.parameters {
            let Some(value) = input.get(field) else { continue };
            match location {
                Location::Path => path = path.replace(&format!("{{{name}}}"), &style.segment(name, value)),
                Location::Query => query.extend(style.pairs(name, value)),
                Location::Header => headers.push((name.clone(), style.header(value))),
                Location::Cookie => cookies.extend(style.pairs(name, value)),
            }
        }
        headers.extend((!cookies.is_empty()).then(|| ("Cookie".into(), cookies.join("; "))));

        let (base, own_query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let url =
            format!("{}{}{own_query}", base.trim_end_matches('/'), utf8_percent_encode(&path, NOT_IN_A_PATH));
        let mut request = Request { headers, ..Request::new(&self.method, url) };
        query.iter().for_each(|pair| request.add_to_query(pair));
        if let Some(body) = &self.body
            && let Some((field, value)) = schema.field(&body.field).zip(input.get(&body.field))
        {
            let (media_type, text) = body.write(&field.schema, value);
            request.set_body(&media_type, text);
        }
        request
    }
}
