//! Wrong endings against the time to catch a hang, as SVG.

use super::score::{Methods, Score};
use super::trial::HORIZON;

const LEFT: f64 = 60.0;
const WIDTH: f64 = 700.0;
const BOTTOM: f64 = 270.0;
const HEIGHT: f64 = 220.0;

pub fn draw(methods: &Methods) -> String {
    let x = |seconds: f64| LEFT + WIDTH * seconds / HORIZON.as_secs_f64();
    let y = |share: f64| BOTTOM - HEIGHT * share;
    let point =
        |score: &Score| (x(score.median_seconds), y(score.wrongly_ended as f64 / methods.healthy as f64));
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
    };
    let mut svg = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 790 325' font-family='sans-serif' font-size='13' \
                   fill='#444'>\n<rect width='790' height='325' fill='white'/>\n"
        .to_owned();
    svg += &text(
        LEFT,
        24.0,
        "font-size='15' font-weight='bold'",
        "Slow healthy requests that are ended by mistake",
    );
    svg += &text(x(15.0), BOTTOM + 44.0, "text-anchor='middle'", "Median time to end a hang");
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        svg += &format!("<path d='M{LEFT} {} h{WIDTH}' stroke='#ddd'/>\n", y(share));
        svg += &text(LEFT - 8.0, y(share) + 4.0, "text-anchor='end'", &format!("{}%", 100.0 * share));
    }
    for seconds in (0..=HORIZON.as_secs()).step_by(5) {
        svg += &text(x(seconds as f64), BOTTOM + 22.0, "text-anchor='middle'", &format!("{seconds} s"));
    }
    let curves = [
        (&methods.fixed, "#c2410c", "One fixed timeout"),
        (&methods.learned, "#15803d", "A timeout learned for each route"),
    ];
    for (row, (scores, colour, label)) in curves.into_iter().enumerate() {
        let points: Vec<_> = scores.iter().map(point).map(|(x, y)| format!("{x:.0},{y:.0}")).collect();
        svg += &format!(
            "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>\n",
            points.join(" ")
        );
        svg += &text(x(20.0), y(0.85) + 20.0 * row as f64, &format!("fill='{colour}'"), label);
    }
    let (across, down) = point(&methods.loopmon);
    svg += &format!("<circle cx='{across:.0}' cy='{down:.0}' r='6' fill='#1d4ed8'/>\n");
    svg + &text(across - 10.0, down - 8.0, "fill='#1d4ed8' font-weight='bold' text-anchor='end'", "loopmon")
        + "</svg>\n"
}
