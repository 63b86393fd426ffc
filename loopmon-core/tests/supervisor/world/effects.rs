//! Plays the supervisor's effects on the simulated programs, and brings back their news.

use super::*;

impl World {
    pub(super) fn after(&mut self, time: Duration, pending: Pending) {
        let key = (self.now + time, self.number());
        self.pending.insert(key, pending);
    }

    fn pick(&mut self, range: impl FnOnce(&Weather) -> &RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.random.u64(range(&self.weather).clone()))
    }

    pub(super) fn poll(&mut self) {
        while let Some(effect) = self.supervisor.poll(clocks(self.now)) {
            self.trace(&effect);
            let (time, pending) = match effect {
                Effect::Look(look) => self.start_look(look),
                Effect::Signal(permit) => {
                    let program = self.owners[&permit.process()];
                    self.revoked.retain(|&id| id != permit.process());
                    self.oracle.permitted(&permit, &self.spec, &self.settings, &self.store, self.now);
                    (self.pick(|weather| &weather.check), Pending::Check(program, permit))
                }
                Effect::Store { incident, .. } => {
                    assert!(
                        !self.pending.values().any(|pending| matches!(pending, Pending::Write(_))),
                        "two writes at once"
                    );
                    (self.pick(|weather| &weather.write), Pending::Write(incident))
                }
                Effect::RunHook(run) => (self.pick(|weather| &weather.hook), Pending::Hook(run)),
                effect => {
                    self.apply(effect);
                    continue;
                }
            };
            self.after(time, pending);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Revoke(id) => self.revoked.push(id),
            Effect::Event(event) => self.events.push((self.now, event)),
            Effect::Answer(order, answer) => {
                self.oracle.note_answer(order);
                assert!(
                    matches!(self.answers.insert(order, Some(answer)), Some(None)),
                    "an order got two answers"
                );
            }
            Effect::Track(id, tracked) => self.programs[self.owners[&id]].tracked = tracked,
            Effect::Learn(place, length) => self.learned.push((place, length)),
            Effect::Measure(id) => self.measure(id),
            _ => {}
        }
    }

    /// It reports what was true at its start, which is the stalest that it can be.
    fn start_look(&mut self, look: Box<Look>) -> (Duration, Pending) {
        let is_spoilt = self.random.u8(..100) < self.weather.spoilt_looks;
        let verdict =
            self.random.choice([Verdict::Unknown, Verdict::Busy, Verdict::Infinite]).filter(|_| is_spoilt);
        let index = self.owners[&look.process];
        let (program, tid) = (&self.programs[index], look.tid);
        let found = Box::new(program.observe(&look, verdict));
        let cost = seconds(0.03)
            + if found.report.judgement.verdict == Verdict::Busy {
                look.effort.search_time
            } else {
                seconds(0.1)
            };
        let (on_stack, gone) =
            look.calls.iter().cloned().partition(|call| call.started == program.thread(tid).since);
        let time = cost.div_f64(program.share) + self.pick(|weather| &weather.look);
        self.input(Input::Process(look.process, News::Located(look.id, Presence { tid, on_stack, gone })));
        self.programs[index].has_logged = false;
        (time, Pending::Look { program: index, look, found, began: self.now, cost })
    }

    pub(super) fn finish(&mut self, pending: Pending) {
        match pending {
            Pending::Sample => {
                (0..self.programs.len()).for_each(|program| self.sample(program));
                self.after(SAMPLE_INTERVAL, Pending::Sample);
            }
            Pending::Look { program, look, found, began, cost } => {
                let found = self.programs[program].is_alive.then_some(found);
                found.iter().for_each(|found| self.oracle.note_look(&look, Seen::of(found, began, self.now)));
                self.costs.push((self.now, cost));
                self.measure(look.process);
                self.input(Input::Process(look.process, News::Looked { look: look.id, found, cost }));
            }
            Pending::Check(program, permit) => {
                let checked = self.check(program, &permit);
                self.measure(permit.process());
                self.input(Input::Process(permit.process(), News::Checked(checked)));
            }
            Pending::Write(mut incident) => {
                if incident.id == 0 {
                    incident.id = self.store.len() as u64 + 1;
                }
                Oracle::check_write(&incident, &self.store);
                let id = incident.id;
                self.store.insert(id, *incident);
                self.input(Input::Stored { id });
            }
            Pending::Hook(run) => {
                self.hooks.push((run.moment, run.incident.id));
                self.oracle.note_hook(&run, self.now);
                self.input(Input::HookEnded { hook: run.id, failure: None });
            }
            Pending::Unwind(program, thread) => self.set(program, thread, Doing::Nothing),
            Pending::Exit(program) => self.exit(program),
        }
    }

    pub(super) fn sample(&mut self, index: usize) {
        let (now, program) = (self.now, &mut self.programs[index]);
        let Some(id) = program.id else { return };
        program.run_for(SAMPLE_INTERVAL);
        let mut news = vec![News::Cpu(program.cpu(now))];
        let bound = BOUND.min(self.spec.policy.limit.unwrap_or(BOUND));
        for place in 0..if program.has_timed_calls { program.threads.len() } else { 0 } {
            let program = &mut self.programs[index];
            let (call, thread) = (program.call_of(&program.threads[place]), &mut program.threads[place]);
            if thread.doing != Doing::Nothing
                && now >= thread.since + bound
                && thread.overdue.replace(call.clone()).is_none()
            {
                news.push(News::Overdue { call, bound, usual: None });
            }
        }
        news.extend(self.programs[index].sample(now).map(News::Sample));
        news.extend(self.programs[index].busy_goroutine());
        news.push(self.programs[index].requests());
        news.extend(self.programs[index].deadlocked());
        news.into_iter().for_each(|news| self.input(Input::Process(id, news)));
    }

    fn check(&mut self, index: usize, permit: &Permit) -> Checked {
        let (program, check) = (&self.programs[index], permit.last_check());
        let thread = program.thread(check.tid);
        let is_there = (check.waits.is_empty() || thread.doing == Doing::Deadlocked)
            && check.frame.as_ref().is_none_or(|frame| frame.frame_end == thread.episode)
            && check.call.as_ref().is_none_or(|call| call.started == thread.since);
        match () {
            () if !program.is_alive => return Checked::Gone,
            () if !is_there || program.is_stopped => return Checked::Left,
            () if self.revoked.contains(&permit.process()) => return Checked::Revoked,
            () if self.now >= permit.expires() || self.random.u8(..100) < self.weather.failed_checks => {
                return Checked::Unsure("it did not stop".into());
            }
            () if permit.step() == Step::Cancel && !program.can_be_cancelled => {
                return Checked::CannotCancel("it is native".into());
            }
            () => self.oracle.signalled(permit, program, &self.spec, &self.settings, self.now),
        }
        let (Step::SignalProcess(signal) | Step::SignalThread(signal)) = permit.step() else {
            if !program.catches_everything {
                let thread = program.threads.iter().position(|thread| thread.tid == check.tid).unwrap();
                self.after(seconds(0.001), Pending::Unwind(index, thread));
            }
            return Checked::Sent;
        };
        match signal {
            Signal::SIGSTOP => self.programs[index].is_stopped = true,
            Signal::SIGKILL => self.after(seconds(0.001), Pending::Exit(index)),
            Signal::SIGTERM if !program.ignores_sigterm => self.after(seconds(0.05), Pending::Exit(index)),
            _ => self.programs[index].has_logged = true,
        }
        Checked::Sent
    }
}
