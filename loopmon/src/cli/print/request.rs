//! The request that a stuck worker is serving, in a sentence.

use super::words;
use crate::model::{Request, Serving};

const MOST_SHOWN: usize = 6;

pub fn lines(serving: &Serving) -> Vec<String> {
    let count = serving.possible_requests.len();
    let heading = (count > 0).then(|| format!("It is serving one of these {count} requests:"));
    let indent = if count > 0 { "  " } else { "" };
    let each = serving.all().take(MOST_SHOWN).map(|request| format!("{indent}{}", sentence(request)));
    heading.into_iter().chain(each).collect()
}

fn sentence(request: &Request) -> String {
    let path = request.target.as_ref().unwrap_or(&request.route);
    let name =
        request.method.as_ref().map_or(format!("A request on {path}"), |method| format!("{method} {path}"));
    let history = match request.longest_ms {
        Some(longest) => format!("the longest of {} took {}", grouped(request.calls), words::millis(longest)),
        None => "none like it has been answered yet".into(),
    };
    let client = if request.client_gone { " Its client has gone." } else { "" };
    format!("{name} has run for {}; {history}.{client}", words::millis(request.elapsed_ms))
}

fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_says_how_unusual_the_request_is() {
        let request = Request {
            method: Some("GET".into()),
            route: "/invoices/{}".into(),
            elapsed_ms: 2100.0,
            client_gone: true,
            calls: 41_203,
            longest_ms: Some(80.0),
            ..Request::default()
        };
        let expected =
            "GET /invoices/{} has run for 2.1 s; the longest of 41,203 took 80 ms. Its client has gone.";
        assert_eq!(lines(&Serving::of(vec![request])), [expected]);
    }
}
