//! Judges progress from samples of the live thread.

pub mod holder;
pub mod jobs;
mod plan;
mod progress;
pub mod series;
pub mod slow;
mod unnamed;
mod variables;
mod words;

pub use plan::{FIRST_STRETCH, Stretch, last_stretch, naming_time};
pub use progress::is_clearly_advancing;

use crate::model::{Activity, Evidence, FormerPlace, Frame, Judgement, LiveEvidence, Verdict};

/// Adds the holder, its variables and `progress`. The verdict stays as it is.
pub fn complete(judgement: &mut Judgement, evidence: &Evidence) {
    if !matches!(evidence.activity, Activity::Running | Activity::Napping) {
        return;
    }
    let machine_place = evidence.replica.as_ref().and_then(|replica| replica.names.machine_place.clone());
    let is_interpreters = machine_place.is_some() && judgement.place.is_some();
    judgement.former_place =
        machine_place.filter(|_| is_interpreters).map(|place| FormerPlace { place, is_named: false });
    if let Some(live) = &evidence.live {
        if !is_interpreters {
            name_holder(judgement, live);
        }
        let own = variables::of(live);
        if !own.is_empty() && evidence.markers.is_none() {
            judgement.variables = own;
        }
    }
    progress::judge(judgement, evidence);
}

/// A replica or a marker names a loop in native code exactly, so samples name only what those could not.
fn name_holder(judgement: &mut Judgement, live: &LiveEvidence) {
    let Some(holder) = live.holder.as_ref().filter(|_| judgement.verdict != Verdict::Blocked) else { return };
    let is_named = |place: &Frame| {
        place.function.is_some() && (place.module.is_none() || place.module != live.runtime_module)
    };
    // The fault lies with whoever asked for the match.
    let asker = judgement.stack.iter().find(|frame| frame.module.is_none() && !frame.is_standard_library());
    let place = asker
        .filter(|_| live.regex.is_some())
        .map_or(holder.place.clone(), |asker| Frame { locals: Vec::new(), ..asker.clone() });
    let is_better = match &judgement.place {
        None => true,
        Some(_) if live.regex.is_some() && !judgement.verdict.is_loop() => true,
        Some(_) if !holder.is_managed => false,
        Some(place) => !holder.is_still || place.is_generated(),
    };
    if is_better {
        let former = judgement.place.replace(place).or_else(|| judgement.stack.first().cloned());
        judgement.former_place = former.map(|place| FormerPlace { is_named: is_named(&place), place });
    }
}
