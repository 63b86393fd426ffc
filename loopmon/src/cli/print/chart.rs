//! A process's CPU around an incident, as a small bar chart.

use super::words;
use crate::model::CpuPoint;

const WIDTH: usize = 48;
const HEIGHT: usize = 3;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// No lines for fewer than two points, which show no change.
pub fn cpu_chart(history: &[CpuPoint]) -> Vec<String> {
    let [first, second, ..] = history else { return Vec::new() };
    // A point marks the end of its interval. The first is taken to be as long as the second.
    let start = first.at_ms - (second.at_ms - first.at_ms);
    let end = history[history.len() - 1].at_ms;
    if end <= start {
        return Vec::new();
    }
    let step = (end - start) / WIDTH as f64;
    let edge = |column: usize| start + step * column as f64;
    let bars: Vec<_> =
        (0..WIDTH).map(|column| mean(history, start, edge(column), edge(column + 1))).collect();
    // Whole cores, and sampling noise just above one does not halve the bars.
    let top = (bars.iter().copied().fold(0.0, f64::max) / 100.0 - 0.1).ceil().max(1.0) * 100.0;

    let mut lines = Vec::new();
    for row in (0..HEIGHT).rev() {
        let cell = |percent: &f64| {
            let eighths = (percent / top * (HEIGHT * 8) as f64).round() as usize;
            EIGHTHS[eighths.saturating_sub(row * 8).min(8)]
        };
        let label = if row == HEIGHT - 1 { format!("{top:.0}%") } else { String::new() };
        let cells: String = bars.iter().map(cell).collect();
        lines.push(format!("{label:>5} │{}", cells.trim_end()));
    }
    let opening = (start..=end).contains(&0.0).then(|| ((-start / step) as usize).min(WIDTH - 1));
    let axis: String = (0..WIDTH).map(|column| if Some(column) == opening { '┴' } else { '─' }).collect();
    lines.push(format!("   0% └{axis}"));
    let legend = if opening.is_some() { "(tick: first verdict)" } else { "" };
    let (from, to) = (words::millis(start), words::millis(end));
    lines.push(format!(
        "       {from:side$}{legend:^middle$}{to:>side$}",
        side = WIDTH / 4,
        middle = WIDTH / 2
    ));
    lines
}

/// Weighted by time, because the points of a long incident need not be evenly spaced.
fn mean(history: &[CpuPoint], mut start: f64, from: f64, to: f64) -> f64 {
    let mut sum = 0.0;
    for point in history {
        sum += point.percent * (point.at_ms.min(to) - start.max(from)).max(0.0);
        start = point.at_ms;
    }
    sum / (to - from)
}
