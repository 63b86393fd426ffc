//! The findings that call for a policy's action.

use crate::model::{Judgement, Progress, Verdict};

const LOOPS: [Verdict; 3] = [Verdict::Infinite, Verdict::Repeating, Verdict::Runaway];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActOn {
    verdicts: Vec<Verdict>,
    pub stalls: bool,
}

impl Default for ActOn {
    fn default() -> Self {
        Self { verdicts: LOOPS.into(), stalls: false }
    }
}

impl ActOn {
    /// Reads one name of the list.
    pub fn parse(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let mut verdicts = LOOPS.into_iter().chain([Verdict::Polling, Verdict::Deadlocked]);
        match (name.as_str(), verdicts.find(|verdict| name == verdict.to_string())) {
            (_, Some(verdict)) => Ok(Self { verdicts: vec![verdict], stalls: false }),
            ("stalled", _) => Ok(Self { verdicts: Vec::new(), stalls: true }),
            ("stuck", _) => {
                Ok(Self { verdicts: [&LOOPS[..], &[Verdict::Deadlocked]].concat(), stalls: true })
            }
            _ => Err(
                "only infinite, repeating, runaway, polling, deadlocked, stalled and stuck can be acted on"
                    .into(),
            ),
        }
    }

    pub fn contains(&self, verdict: &Verdict) -> bool {
        self.verdicts.contains(verdict)
    }

    /// Whether the action will fall due if this lasts. A loop is stalled too, but goes by its verdict.
    pub fn covers(&self, judgement: &Judgement) -> bool {
        self.contains(&judgement.verdict)
            || self.stalls && !judgement.verdict.is_loop() && judgement.progress == Some(Progress::Stalled)
    }

    pub fn names(&self) -> Vec<String> {
        self.verdicts.iter().map(Verdict::to_string).chain(self.stalls.then(|| "stalled".into())).collect()
    }
}

impl FromIterator<Self> for ActOn {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self { verdicts: Vec::new(), stalls: false }, |all, part| Self {
            verdicts: [all.verdicts, part.verdicts].concat(),
            stalls: all.stalls || part.stalls,
        })
    }
}
