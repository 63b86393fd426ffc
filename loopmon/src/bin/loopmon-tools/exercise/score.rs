//! Zhang's reliability: the weighted share of valid inputs that are answered and faulty ones that are refused.

use loopmon_inputs::Class;

use super::Weights;

/// Each is a sum of weights.
pub struct Score {
    weights: Weights,
    planned: f64,
    sent: f64,
    failed: f64,
}

impl Score {
    pub fn new(weights: Weights, planned: impl Iterator<Item = Class>) -> Self {
        Self { weights, planned: planned.map(|class| weight(weights, class)).sum(), sent: 0.0, failed: 0.0 }
    }

    pub fn add(&mut self, class: Class, has_passed: bool) {
        self.sent += weight(self.weights, class);
        self.failed += if has_passed { 0.0 } else { weight(self.weights, class) };
    }

    pub fn skip(&mut self, class: Class) {
        self.planned -= weight(self.weights, class);
    }

    pub fn value(&self) -> Option<f64> {
        (self.sent > 0.0).then(|| 1.0 - self.failed / self.sent)
    }

    /// If every input that is left passes.
    pub fn best_possible(&self) -> f64 {
        if self.failed > 0.0 { 1.0 - self.failed / self.planned } else { 1.0 }
    }
}

fn weight(weights: Weights, class: Class) -> f64 {
    match class {
        Class::Valid => weights.valid,
        Class::Uncertain => 0.0,
        Class::Faulty => weights.faulty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_input_weighs_what_it_is_given_and_an_uncertain_one_nothing() {
        let classes = [Class::Valid, Class::Faulty, Class::Uncertain, Class::Valid];
        let mut score = Score::new(Weights { valid: 1.0, faulty: 3.0 }, classes.into_iter());
        assert_eq!((score.value(), score.best_possible()), (None, 1.0));
        classes
            .into_iter()
            .zip([true, false, false])
            .for_each(|(class, has_passed)| score.add(class, has_passed));
        assert_eq!((score.value(), score.best_possible()), (Some(0.25), 0.4));
    }
}
