//! How a benchmark prints what it measured.

pub fn heading(title: &str, method: &str) {
    println!("\n{title}\n  method: {method}");
}

/// Repeated measurements of one thing.
pub struct Figure {
    sorted: Vec<f64>,
    unit: &'static str,
}

impl Figure {
    pub fn new(samples: impl IntoIterator<Item = f64>, unit: &'static str) -> Self {
        let mut sorted: Vec<_> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        Self { sorted, unit }
    }

    pub fn median(&self) -> f64 {
        let count = self.sorted.len();
        f64::midpoint(self.sorted[(count - 1) / 2], self.sorted[count / 2])
    }

    pub fn quantile(&self, share: f64) -> f64 {
        self.sorted[((self.sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn print(&self, label: &str) {
        println!("{}", self.line(label));
    }

    /// A miss is printed and is no error: the figures depend on the machine.
    pub fn print_against(&self, label: &str, target: f64) {
        self.print_outcome(label, self.median(), target);
    }

    /// For a target that every measurement has to meet.
    pub fn print_worst_against(&self, label: &str, target: f64) {
        self.print_outcome(label, self.sorted[self.sorted.len() - 1], target);
    }

    fn print_outcome(&self, label: &str, measured: f64, target: f64) {
        let met = if measured < target { "met" } else { "MISSED" };
        println!("{}  target under {target} {}: {met}", self.line(label), self.unit);
    }

    fn line(&self, label: &str) -> String {
        let count = self.sorted.len();
        let decimals = if self.median().abs() < 10.0 { 2 } else { 0 };
        format!(
            "  {label:<28}{:>8.decimals$} {}  (median of {count}, {:.decimals$} to {:.decimals$})",
            self.median(),
            self.unit,
            self.sorted[0],
            self.sorted[count - 1],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(Figure::new([9.0, 1.0, 2.0], "ms").median(), 2.0);
        assert_eq!(Figure::new([9.0, 1.0, 2.0, 4.0], "ms").median(), 3.0);
    }
}
