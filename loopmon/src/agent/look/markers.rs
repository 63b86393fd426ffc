//! Samples the marked variables of the functions on a suspect's stack.

use std::path::Path;
use std::sync::Arc;

use loopmon_symbols::VariableMarker;

use super::LookJob;
use crate::agent::tracker::Surveyed;
use crate::inspect::{self, DeferredStop, Stack};
use crate::model::{Frame, Marker, MarkerEvidence};
use crate::process::{Modules, Thread};
use crate::verdict;

const MOST_MARKERS: usize = 256;

impl LookJob {
    pub(super) fn sample_markers(
        &self,
        thread: Thread,
        stack: &Stack,
        modules: &Modules,
    ) -> Option<MarkerEvidence> {
        let sampler = self.instruments.sampler.as_ref()?;
        let on_stack = self.markers_on(stack, modules);
        let addresses: Vec<u64> = on_stack.iter().map(|(_, _, address)| *address).collect();
        let places = inspect::name_addresses(&addresses, modules, &self.instruments.symbols);
        let markers = on_stack.iter().zip(places).map(|((_, marker, _), place)| describe(marker, &place));
        let mut evidence = MarkerEvidence { markers: markers.collect(), ..MarkerEvidence::default() };

        let armable: Vec<_> = on_stack.iter().map(|(file, marker, _)| (&file.module, marker)).collect();
        while let Some(plan) = verdict::marked::next_burst(&evidence) {
            std::thread::sleep(plan.delay);
            let _no_ctrl_z = DeferredStop::new();
            // Without a burst that was asked for, the rest could mislead.
            evidence.bursts.push(sampler.burst(thread, &armable, &plan, self.started).ok()?);
        }
        (!evidence.bursts.is_empty()).then_some(evidence)
    }

    /// A loop that the thread is stuck in belongs to a function on its stack. Arming only those spares
    /// the hot loops of other threads.
    fn markers_on(&self, stack: &Stack, modules: &Modules) -> Vec<(Arc<Surveyed>, VariableMarker, u64)> {
        let mut found = Vec::new();
        for mapping in &modules.code {
            let offsets = stack.instructions().filter(|address| mapping.addresses.contains(address));
            let offsets: Vec<_> = offsets.filter_map(|address| Some(modules.at(address)?.1)).collect();
            let Some(file) = offsets.first().and_then(|_| self.catalogue.survey(&mapping.module).ok()) else {
                continue;
            };
            for marker in file.survey.iter().flat_map(|survey| &survey.variables) {
                let code = &marker.function_code;
                if code.is_empty()
                    || code.iter().any(|code| offsets.iter().any(|offset| code.contains(offset)))
                {
                    let address = (mapping.addresses.start + marker.offset.0).wrapping_sub(mapping.offset.0);
                    found.push((file.clone(), marker.clone(), address));
                }
            }
        }
        found.truncate(MOST_MARKERS);
        found
    }
}

fn describe(marker: &VariableMarker, frames: &[Frame]) -> Marker {
    // In Rust, the innermost frames are those of the marker's own inlined code.
    let file_name = |path: &str| Path::new(path).file_name().map(ToOwned::to_owned);
    let is_users = |frame: &&Frame| frame.file.as_deref().and_then(file_name) == file_name(&marker.file);
    let place = frames.iter().find(is_users).unwrap_or(&frames[frames.len() - 1]);
    Marker {
        variable: marker.variable.name.clone(),
        variable_type: marker.variable.number_type,
        comparison: marker.comparison.clone(),
        bound: marker.bound.name.clone(),
        bound_type: marker.bound.number_type,
        place: Frame { file: Some(marker.file.clone()), line: Some(marker.line), ..place.clone() },
    }
}
