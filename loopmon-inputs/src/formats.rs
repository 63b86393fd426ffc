//! Text with a form of its own: values at the edges of each form, and just past them.

use crate::Class;

#[derive(Debug)]
pub struct Format {
    /// As OpenAPI and XML Schema call it.
    names: &'static [&'static str],
    /// The most ordinary comes first.
    pub valid: &'static [&'static str],
    pub faulty: &'static [&'static str],
}

const FORMATS: &[Format] = &[
    Format {
        names: &["date"],
        valid: &["2024-01-15", "2024-02-29", "2024-01-31", "1970-01-01", "0001-01-01", "9999-12-31"],
        faulty: &["2023-02-29", "2024-11-31", "2024-13-01"],
    },
    Format {
        names: &["date-time", "dateTime"],
        valid: &[
            "2024-01-15T12:00:00Z",
            "2024-02-29T23:59:59Z",
            "1970-01-01T00:00:00Z",
            "2038-01-19T03:14:08Z",
            "0001-01-01T00:00:00Z",
            "9999-12-31T23:59:59Z",
        ],
        faulty: &["2023-02-29T00:00:00Z", "2024-01-15T25:00:00Z"],
    },
    Format {
        names: &["time"],
        valid: &["12:00:00Z", "00:00:00Z", "23:59:59Z"],
        faulty: &["25:00:00Z", "12:60:00Z"],
    },
    Format { names: &["duration"], valid: &["P1D", "PT0S", "PT1S", "P9999Y"], faulty: &["P", "1D"] },
    Format { names: &["gYear"], valid: &["2024", "0001", "9999"], faulty: &["24"] },
    Format { names: &["gYearMonth"], valid: &["2024-01", "9999-12"], faulty: &["2024-13"] },
    Format { names: &["gMonthDay"], valid: &["--01-15", "--02-29"], faulty: &["--02-30", "--11-31"] },
    Format { names: &["gMonth"], valid: &["--01", "--12"], faulty: &["--00", "--13"] },
    Format { names: &["gDay"], valid: &["---01", "---31"], faulty: &["---00", "---32"] },
    Format {
        names: &["uuid", "uuid4"],
        valid: &["00000000-0000-4000-8000-000000000000", "ffffffff-ffff-4fff-bfff-ffffffffffff"],
        faulty: &["00000000-0000-4000-8000-00000000000"],
    },
    // A service may well use an address that it is given, so these lead nowhere.
    Format { names: &["email"], valid: &["user@example.com"], faulty: &["user@", "user"] },
    Format { names: &["uri", "url", "anyURI"], valid: &["https://example.invalid/"], faulty: &["%"] },
    Format { names: &["hostname"], valid: &["example.invalid"], faulty: &["-.-"] },
    Format { names: &["ipv4"], valid: &["192.0.2.1"], faulty: &["192.0.2.256"] },
    Format { names: &["ipv6"], valid: &["2001:db8::1"], faulty: &["2001:db8:::1"] },
    Format { names: &["byte", "base64Binary"], valid: &["YQ==", ""], faulty: &["Y"] },
    Format { names: &["hexBinary"], valid: &["00", "", "FF"], faulty: &["F", "GG"] },
    Format {
        names: &["QName", "NOTATION", "Name", "NCName", "ID", "IDREF", "language"],
        valid: &["en"],
        faulty: &["1 a"],
    },
];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.names.contains(&name))
    }

    pub fn class(&self, text: &str) -> Class {
        match (self.valid.contains(&text), self.faulty.contains(&text)) {
            (true, _) => Class::Valid,
            (_, true) => Class::Faulty,
            _ => Class::Uncertain,
        }
    }
}
