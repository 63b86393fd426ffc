//! Notices when loopmon itself was held up: stopped, frozen, or stuck on a disk.

use std::time::Duration;

/// The event loop comes round ten times a second.
const LONGEST_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Vigil {
    last_awake: Duration,
    unbroken_since: Duration,
}

impl Vigil {
    pub fn note_awake(&mut self, now: Duration) {
        if now.saturating_sub(std::mem::replace(&mut self.last_awake, now)) > LONGEST_GAP {
            self.unbroken_since = now;
        }
    }

    /// If not, what was seen at `time` may be long past.
    pub fn is_unbroken_since(&mut self, time: Duration, now: Duration) -> bool {
        self.note_awake(now);
        time >= self.unbroken_since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_look_is_fresh_unless_loopmon_was_held_up_meanwhile() {
        let (mut vigil, at) = (Vigil::default(), Duration::from_secs);
        (100..110).for_each(|now| vigil.note_awake(at(now)));
        assert!(vigil.is_unbroken_since(at(100), at(110)));
        assert!(!vigil.is_unbroken_since(at(110), at(170)));
        assert!(!vigil.is_unbroken_since(at(110), at(171)));
        assert!(vigil.is_unbroken_since(at(170), at(172)));
    }
}
