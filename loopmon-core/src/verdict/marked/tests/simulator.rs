//! Runs a look against a made-up thread, with the costs of real probes.

use std::time::Duration;

use crate::model::{Burst, BurstPlan, Frame, Hit, Judgement, Marker, MarkerEvidence, NumberType, Rule};
use crate::verdict::marked::{judge, next_burst};

const HIT_COST: Duration = Duration::from_nanos(1500);
const DISARMING: Duration = Duration::from_millis(60);
const MOST_HITS: usize = 65536;

pub const U8: NumberType = NumberType::Unsigned { bytes: 1 };
pub const U16: NumberType = NumberType::Unsigned { bytes: 2 };
pub const I32: NumberType = NumberType::Signed { bytes: 4 };
pub const U32: NumberType = NumberType::Unsigned { bytes: 4 };
pub const I64: NumberType = NumberType::Signed { bytes: 8 };
pub const U64: NumberType = NumberType::Unsigned { bytes: 8 };
pub const F32: NumberType = NumberType::Float { bytes: 4 };
pub const F64: NumberType = NumberType::Float { bytes: 8 };

/// A marked loop. Its values are a function of its iteration, so that it can skip ahead when unprobed.
pub struct Simulated {
    markers: Vec<Marker>,
    variables: Vec<SimulatedVariable>,
    pace: Duration,
}

struct SimulatedVariable {
    /// Its markers, which take turns.
    copies: Vec<usize>,
    /// It is hit in the iterations that are a multiple of this.
    every: u64,
    depth: u64,
    values: Box<dyn Fn(u64) -> (u64, u64)>,
}

impl Simulated {
    /// `pace` is the time that an unprobed iteration takes.
    pub fn new(pace: Duration) -> Self {
        Self { markers: Vec::new(), variables: Vec::new(), pace }
    }

    pub fn hot() -> Self {
        Self::new(Duration::from_nanos(2))
    }

    /// Adds a marker such as `x != 3` on the next line. `values` maps a hit's number to both operands' bits.
    pub fn mixed(
        mut self,
        text: &str,
        (variable_type, bound_type): (NumberType, NumberType),
        values: impl Fn(u64) -> (u64, u64) + 'static,
    ) -> Self {
        let words: Vec<String> = text.split(' ').map(Into::into).collect();
        let [variable, comparison, bound] = words.try_into().unwrap();
        let line = Some(self.markers.len() as u32 + 1);
        let place = Frame { file: Some("service.c".into()), line, ..Frame::default() };
        let copies = vec![self.markers.len()];
        self.variables.push(SimulatedVariable { copies, every: 1, depth: 0, values: Box::new(values) });
        self.markers.push(Marker { variable, variable_type, comparison, bound, bound_type, place });
        self
    }

    /// The text's bound is a number.
    pub fn integer(self, text: &str, of_type: NumberType, value: impl Fn(i64) -> i64 + 'static) -> Self {
        let bound: i64 = text.rsplit(' ').next().unwrap().parse().unwrap();
        self.mixed(text, (of_type, of_type), move |hit| (value(hit as i64) as u64, bound as u64))
    }

    /// The text's bound is a number.
    pub fn double(self, text: &str, value: impl Fn(f64) -> f64 + 'static) -> Self {
        let bound: f64 = text.rsplit(' ').next().unwrap().parse().unwrap();
        self.mixed(text, (F64, F64), move |hit| (value(hit as f64).to_bits(), bound.to_bits()))
    }

    /// Makes the last marker an outer loop's, which is hit once in so many iterations.
    pub fn every(mut self, iterations: u64) -> Self {
        self.variables.last_mut().unwrap().every = iterations;
        self
    }

    pub fn never_hit(self) -> Self {
        self.every(u64::MAX)
    }

    pub fn in_callee(mut self) -> Self {
        self.variables.last_mut().unwrap().depth = 64;
        self
    }

    pub fn unrolled(mut self) -> Self {
        let mut copy = self.markers.last().unwrap().clone();
        copy.place.offset = Some(format!("{:#x}", self.markers.len()));
        self.variables.last_mut().unwrap().copies.push(self.markers.len());
        self.markers.push(copy);
        self
    }

    pub fn look(&self) -> MarkerEvidence {
        let mut evidence = MarkerEvidence { markers: self.markers.clone(), bursts: Vec::new() };
        let mut thread = Thread { program: self, iteration: 1, now: Duration::ZERO };
        while let Some(plan) = next_burst(&evidence) {
            evidence.bursts.push(thread.burst(&plan));
        }
        assert!(thread.now < Duration::from_millis(3200), "the look took {:?}", thread.now);
        evidence
    }

    pub fn judge(&self) -> Judgement {
        judge(&self.look(), Rule::Exit).unwrap()
    }
}

struct Thread<'a> {
    program: &'a Simulated,
    iteration: u64,
    now: Duration,
}

impl Thread<'_> {
    fn run(&mut self, iterations: u64) {
        self.iteration += iterations;
        self.now += Duration::from_nanos(self.program.pace.as_nanos() as u64 * iterations);
    }

    fn iterations_until(&self, time: Duration) -> u64 {
        time.saturating_sub(self.now).as_nanos().div_ceil(self.program.pace.as_nanos()) as u64
    }

    fn burst(&mut self, plan: &BurstPlan) -> Burst {
        self.run(self.iterations_until(self.now + plan.delay));
        let mut burst = Burst { armed: plan.markers.clone(), started: self.now, ..Burst::default() };
        let variables = self.program.variables.iter();
        let armed: Vec<_> = variables.filter(|each| plan.markers.contains(&each.copies[0])).collect();
        let mut counts = vec![0; self.program.markers.len()];
        let mut closes = self.now + plan.longest;
        loop {
            let next = armed.iter().map(|each| self.iteration.next_multiple_of(each.every)).min().unwrap();
            self.run((next - self.iteration).min(self.iterations_until(closes + DISARMING)));
            if self.now >= closes + DISARMING {
                burst.ended = self.now;
                return burst;
            }
            for variable in armed.iter().filter(|each| next.is_multiple_of(each.every)) {
                let number = next / variable.every;
                let marker = variable.copies[number as usize % variable.copies.len()];
                let (variable_bits, bound_bits) = (variable.values)(number);
                let hit =
                    Hit { marker, time: self.now, stack_depth: variable.depth, variable_bits, bound_bits };
                burst.last_hits.retain(|last| last.marker != marker);
                burst.last_hits.push(hit);
                if self.now < closes {
                    burst.hits.push(hit);
                    counts[marker] += 1;
                    if counts[marker] == plan.enough_hits || burst.hits.len() == MOST_HITS {
                        closes = self.now;
                    }
                }
                self.now += HIT_COST;
            }
            self.run(1);
        }
    }
}

/// Runs through the values again and again.
pub fn again<T: Copy>(values: Vec<T>) -> impl Fn(i64) -> T {
    move |hit| values[hit as usize % values.len()]
}
