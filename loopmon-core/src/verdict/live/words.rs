//! Says what the samples showed, in the program's terms.

use nix::errno::Errno;

use crate::model::{CaughtCall, Measure, Regex, Series, Trend};

/// To two digits: `9.1 million`.
pub fn amount(value: f64) -> String {
    let (size, unit) = [(1e12, " trillion"), (1e9, " billion"), (1e6, " million")]
        .into_iter()
        .find(|&(size, _)| value.abs() >= size)
        .unwrap_or((1.0, ""));
    let rounded: f64 = format!("{:.1e}", value.abs() / size).parse().unwrap_or(0.0);
    if (1e-4..1e6).contains(&rounded) { format!("{rounded}{unit}") } else { format!("{:.1e}", value.abs()) }
}

pub fn bytes(count: f64) -> String {
    let (size, unit) = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
        .into_iter()
        .find(|&(size, _)| count >= size)
        .unwrap_or((1.0, "bytes"));
    format!("{} {unit}", amount(count / size))
}

fn subject(series: &Series) -> String {
    match (series.measure, series.name.as_str()) {
        (Measure::Position, "") => "its iterator".into(),
        (Measure::ReadPointer | Measure::FillPointer, _) => "a pointer".into(),
        (_, "") => "a counter".into(),
        (Measure::Length, name) => format!("the length of `{name}`"),
        (Measure::Position, name) => format!("its position in `{name}`"),
        (Measure::Bits, name) => format!("the number of bits in `{name}`"),
        (_, name) => format!("`{name}`"),
    }
}

/// "`j` rises by 9 million a second"
pub fn motion(series: &Series) -> String {
    let verb = if series.trend == Trend::Falling { "falls" } else { "rises" };
    format!("{} {verb} by {} a second", subject(series), amount(series.rate))
}

pub fn closing(series: &Series, percent: Option<f64>) -> String {
    let Some(bound) = &series.bound else { return motion(series) };
    let whole = if bound.name.is_empty() { &series.name } else { &bound.name };
    match percent {
        Some(percent) if bound.is_length && !whole.is_empty() => {
            format!("it is {percent:.0}% through `{whole}`")
        }
        Some(percent) if bound.is_length => format!("it is {percent:.0}% through the items of its loop"),
        _ if bound.name.is_empty() => format!("{}, toward {}", motion(series), bound.value),
        _ => format!("{}, toward `{}`", motion(series), bound.name),
    }
}

pub fn failing(call: &CaughtCall) -> String {
    match call.error {
        Some(error) => format!("{} keeps failing with {:?}", call.name, Errno::from_raw(error)),
        None => format!("{} keeps returning 0, end of file", call.name),
    }
}

pub fn regex(regex: &Regex) -> String {
    let subject =
        regex.subject_length.map(|length| format!(" on a text of length {length}")).unwrap_or_default();
    format!("it stays in one match of a regular expression{subject}, as one that backtracks does")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_amount_has_two_digits() {
        let amounts = [0.25, 7.0, 1234.0, -9_120_000.0, 3e20].map(super::amount);
        assert_eq!(amounts, ["0.25", "7", "1200", "9.1 million", "3.0e20"]);
    }
}
