//! A wait that doubles each time.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(32);

#[derive(Debug, Default)]
pub struct BackOff(Duration);

impl BackOff {
    pub fn next_wait(&mut self) -> Duration {
        self.0 = (2 * self.0).clamp(FIRST, LONGEST);
        self.0
    }
}
