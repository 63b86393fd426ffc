//! Puts an operation's input into a request.

use crate::request::{encode, pair};
use crate::schema::{Place, Schema};
use crate::{Request, Value};

const FORM: &str = "application/x-www-form-urlencoded";
const TEXT: &str = "text/plain";

pub struct Route {
    method: String,
    path: String,
    pub media_type: String,
}

impl Route {
    pub fn new(method: &str, path: &str) -> Self {
        Self { method: method.into(), path: path.into(), media_type: String::new() }
    }

    pub fn can_send(media_type: &str) -> bool {
        let essence = media_type.split(';').next().unwrap_or_default().trim();
        (essence.ends_with("json") || [FORM, TEXT].contains(&essence))
            && !media_type.contains(char::is_control)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.path.split('{').skip(1).filter_map(|rest| rest.split('}').next())
    }

    pub fn request(&self, url: &str, schema: &Schema, input: &Value) -> Request {
        let joined = |value: &Value, separator| {
            value.items().iter().map(Value::plain).collect::<Vec<_>>().join(separator)
        };
        let fill = |path: String, name: &str| {
            path.replace(
                &format!("{{{name}}}"),
                &encode(&input.get(name).map_or(String::new(), |value| joined(value, ","))),
            )
        };
        let path = self.placeholders().fold(self.path.replace(' ', "%20"), fill);
        let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let mut request = Request::new(&self.method, format!("{}{path}{query}", base.trim_end_matches('/')));
        let mut cookies = Vec::new();
        for (field, value) in
            schema.fields().iter().filter_map(|field| Some((field, input.get(&field.name)?)))
        {
            let name = &field.name;
            match field.place {
                Place::Query(Some(separator)) => request.add_query(name, &joined(value, separator)),
                Place::Query(None) => {
                    pairs(name, value).iter().for_each(|(name, text)| request.add_query(name, text))
                }
                Place::Header => request.headers.push((name.clone(), joined(value, ","))),
                Place::Cookie => cookies.push(pair(name, &joined(value, ","))),
                Place::Body => request.set_body(&self.media_type, self.body(value)),
                _ => {}
            }
        }
        request.headers.extend((!cookies.is_empty()).then(|| ("Cookie".into(), cookies.join("; "))));
        request
    }

    fn body(&self, value: &Value) -> String {
        if self.media_type.starts_with(FORM) {
            pairs("body", value).iter().map(|(name, text)| pair(name, text)).collect::<Vec<_>>().join("&")
        } else if self.media_type.starts_with(TEXT) {
            value.plain()
        } else {
            value.to_string()
        }
    }
}

/// OpenAPI's exploded form.
fn pairs<'a>(name: &'a str, value: &'a Value) -> Vec<(&'a str, String)> {
    match value {
        Value::Record(members) => members.iter().flat_map(|(name, member)| pairs(name, member)).collect(),
        _ => value.items().iter().map(|item| (name, item.plain())).collect(),
    }
}
