//! As much of FastCGI as a client of PHP-FPM needs.

use std::path::Path;

const BEGIN: u8 = 1;
const VARIABLES: u8 = 4;
const INPUT: u8 = 5;
const OUTPUT: u8 = 6;

pub fn request(target: &str, script: &Path) -> Vec<u8> {
    let record = |kind, body: &[u8]| {
        [&[1, kind, 0, 1][..], &(body.len() as u16).to_be_bytes(), &[0, 0], body].concat()
    };
    let length = |text: &str| (text.len() as u32 | 1 << 31).to_be_bytes();
    let variables = [
        ("REQUEST_METHOD", "GET"),
        ("REQUEST_URI", target),
        ("QUERY_STRING", target.split_once('?').unwrap_or_default().1),
        ("SCRIPT_FILENAME", script.to_str().unwrap()),
    ];
    let variables = variables
        .map(|(name, value)| [&length(name), &length(value), name.as_bytes(), value.as_bytes()].concat());
    let as_responder = [0, 1, 0, 0, 0, 0, 0, 0];
    [
        record(BEGIN, &as_responder),
        record(VARIABLES, &variables.concat()),
        record(VARIABLES, &[]),
        record(INPUT, &[]),
    ]
    .concat()
}

/// `None` unless the answer is in FastCGI.
pub fn as_http(mut answer: &[u8]) -> Option<String> {
    let mut output = String::new();
    while let Some((&[1, kind, _, _, high, low, padding, _], rest)) = answer.split_first_chunk() {
        let (body, rest) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        output += &String::from_utf8_lossy(if kind == OUTPUT { body } else { &[] });
        answer = rest.get(padding.into()..)?;
    }
    let status = output.strip_prefix("Status: ").map_or("200", |rest| &rest[..3]);
    (!output.is_empty()).then(|| format!("HTTP/1.0 {status} -\r\n{output}"))
}
