//! Arms `LOOPMON_IV` markers for a moment. Every thread that runs an armed marker pays for the trap,
//! so they are disarmed as soon as the suspect has given enough.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, ensure};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use bytemuck::Zeroable;
use loopmon_common::{BURST_SLOTS, BurstControl, MarkerHit, Pairing, Site, burst_slot, marker_id};
use loopmon_symbols::VariableMarker;

use super::object::Object;
use super::uprobes::VARIABLE_HIT;
use super::{Attachment, LeasedModule, Plain, Uprobes};
use crate::model::{Burst, BurstPlan, Hit};
use crate::process::{Thread, monotonic_now};

const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub type ArmedMarker<'a> = (&'a LeasedModule, &'a VariableMarker);

pub struct Sampler {
    uprobes: Arc<Uprobes>,
    maps: Mutex<BurstMaps>,
    slot_freed: Condvar,
}

struct BurstMaps {
    controls: Array<MapData, Plain<BurstControl>>,
    last_hits: HashMap<MapData, u32, Plain<MarkerHit>>,
    /// The ring of hits is mapped only while it is drained, which keeps an idle watch small.
    object: Arc<Object>,
    /// The hits drained so far, for each slot in use.
    slots: Vec<Option<Vec<MarkerHit>>>,
}

impl Sampler {
    pub(super) fn new(object: Arc<Object>, uprobes: Arc<Uprobes>) -> Result<Self> {
        let (controls, last_hits) = (object.map("BURSTS")?, object.map("LAST_HITS")?);
        let maps = BurstMaps { controls, last_hits, object, slots: vec![None; BURST_SLOTS as usize] };
        Ok(Self { uprobes, maps: Mutex::new(maps), slot_freed: Condvar::new() })
    }

    /// `plan` indexes `markers`. The burst's times count from `origin`, on the monotonic clock.
    pub fn burst(
        &self,
        thread: Thread,
        markers: &[ArmedMarker],
        plan: &BurstPlan,
        origin: Duration,
    ) -> Result<Burst> {
        let slot = self.take_slot();
        let ids: Vec<u32> = plan.markers.iter().map(|&marker| marker_id(slot, marker as u16)).collect();
        let window = self.sample(slot, &ids, thread, markers, plan);
        let (hits, last_hits) = self.free_slot(slot, &ids)?;
        let (started, ended) = window?;

        let hit = |record: MarkerHit| Hit {
            marker: usize::from(record.marker as u16),
            time: Duration::from_nanos(record.time).saturating_sub(origin),
            stack_depth: !record.stack_pointer,
            variable_bits: record.variable,
            bound_bits: record.bound,
        };
        Ok(Burst {
            armed: plan.markers.clone(),
            started: started - origin,
            ended: ended - origin,
            hits: hits.into_iter().map(hit).collect(),
            last_hits: last_hits.into_iter().map(hit).collect(),
        })
    }

    fn sample(
        &self,
        slot: u32,
        ids: &[u32],
        thread: Thread,
        markers: &[ArmedMarker],
        plan: &BurstPlan,
    ) -> Result<(Duration, Duration)> {
        let mut by_file: Vec<(&LeasedModule, Vec<_>)> = Vec::new();
        for (&index, &id) in plan.markers.iter().zip(ids) {
            let (module, marker) = markers[index];
            let operands = [marker.variable.register.0, marker.bound.register.0];
            let point = (marker.offset, Site::new(id, Pairing::StackPointer, 0, operands));
            match by_file.iter_mut().find(|(known, _)| std::ptr::eq(*known, module)) {
                Some((_, points)) => points.push(point),
                None => by_file.push((module, vec![point])),
            }
            self.maps().last_hits.insert(id, Plain(MarkerHit::zeroed()), 0)?;
        }
        let anchor = thread.process.live_thread()?;
        let attach = |(module, points)| self.uprobes.attach(anchor, VARIABLE_HIT, module, points);
        let attachments = by_file.into_iter().map(attach).collect::<Result<Vec<_>>>()?;

        // Opened only now, so that no marker misses a hit that another records.
        let tid = thread.tid.0.cast_unsigned();
        let control = BurstControl { tid, is_open: 1, enough_hits: plan.enough_hits, total_hits: 0 };
        let started = monotonic_now();
        self.maps().controls.set(slot, Plain(control), 0)?;
        while self.maps().controls.get(&slot, 0)?.0.is_open != 0
            && monotonic_now() < started + plan.longest
            && !thread.process.has_exited()
        {
            std::thread::sleep(POLL_INTERVAL);
        }
        // Closed before the first marker goes, for the same reason.
        self.maps().controls.set(slot, Plain(BurstControl { is_open: 0, enough_hits: 0, ..control }), 0)?;
        attachments.into_iter().for_each(Attachment::detach_now);
        // A marker that went early would seem never to have been reached.
        ensure!(
            !markers.iter().any(|(module, _)| module.is_broken()),
            "a marked file was opened for writing"
        );
        Ok((started, monotonic_now()))
    }

    fn take_slot(&self) -> u32 {
        let mut maps = self.maps();
        loop {
            if let Some(slot) = maps.slots.iter().position(Option::is_none) {
                maps.slots[slot] = Some(Vec::new());
                return slot as u32;
            }
            maps = self.slot_freed.wait(maps).expect("sampling does not panic");
        }
    }

    /// Returns the slot's hits, and the last of each marker.
    fn free_slot(&self, slot: u32, ids: &[u32]) -> Result<(Vec<MarkerHit>, Vec<MarkerHit>)> {
        let maps = &mut *self.maps();
        let drained = maps.close_and_drain(slot);
        let mut last_hits = Vec::new();
        for id in ids {
            last_hits.extend(maps.last_hits.get(id, 0).ok().map(|hit| hit.0).filter(|hit| hit.time != 0));
            let _ = maps.last_hits.remove(id);
        }
        self.slot_freed.notify_one();
        let hits = maps.slots[slot as usize].take().unwrap_or_default();
        drained.map(|()| (hits, last_hits))
    }

    fn maps(&self) -> MutexGuard<'_, BurstMaps> {
        self.maps.lock().expect("sampling does not panic")
    }
}

impl BurstMaps {
    fn close_and_drain(&mut self, slot: u32) -> Result<()> {
        self.controls.set(slot, Plain(BurstControl::zeroed()), 0)?;
        let mut ring: RingBuf<MapData> = self.object.map("HITS")?;
        while let Some(bytes) = ring.next() {
            let hit: MarkerHit = bytemuck::pod_read_unaligned(&bytes);
            if let Some(Some(hits)) = self.slots.get_mut(burst_slot(hit.marker) as usize) {
                hits.push(hit);
            }
        }
        Ok(())
    }
}
