//! The makespan that the formulas give for a run without faults.
//!
//! Placement is followed job by job. Rebalancing is a formula, which takes work to be divisible.

use std::time::Duration;

use skewlab_contract::{CnId, JobPolicy, JobSettings, MoveRule, Start, Submission};
use skewlab_net::units::millis;

/// Jobs on a cluster. Times are milliseconds from the first submission.
pub struct Batch<'a> {
    pub settings: &'a JobSettings,
    /// One way. Rows are senders.
    pub delays: Vec<Vec<Duration>>,
    pub pcn: CnId,
    /// Each with its time, in order.
    pub jobs: &'a [(f64, Submission)],
}

struct Worker {
    cn: CnId,
    speed: f64,
    /// When it ends each of the jobs that were placed on it.
    job_ends: Vec<f64>,
    ends: f64,
    /// When the PCN expects it to end, from the estimates.
    expected: f64,
}

impl Batch<'_> {
    /// What no schedule can beat: the total work over the SCNs' total speed, or the longest job on
    /// the fastest SCN. With arrivals, the same holds of the jobs from any arrival on.
    pub fn ideal(&self) -> f64 {
        let speeds = Vec::from_iter(self.workers().iter().map(|worker| worker.speed));
        let (total, fastest) = (
            speeds.iter().sum::<f64>(),
            speeds.iter().copied().fold(0.0, f64::max),
        );
        let (mut later_work, mut bound) = (0.0, 0.0_f64);
        for (at, submission) in self.jobs.iter().rev() {
            let cost = millis(submission.job.cost);
            later_work += cost;
            bound = bound.max(at + (later_work / total).max(cost / fastest));
        }
        bound
    }

    pub fn predicted(&self) -> f64 {
        let mut workers = self.place();
        match (self.settings.policy, self.settings.rule) {
            (JobPolicy::Threshold, MoveRule::Paper) => self.halve(&mut workers),
            (JobPolicy::Threshold, MoveRule::Repaired) => self.level(&mut workers),
            _ => {}
        }
        workers
            .iter()
            .map(|worker| worker.ends)
            .fold(self.ideal(), f64::max)
    }

    /// The SCNs, or a PCN that is alone.
    fn workers(&self) -> Vec<Worker> {
        let speeds = &self.settings.speeds;
        let cns = (0..speeds.len() as u16)
            .map(CnId)
            .filter(|&cn| cn != self.pcn || speeds.len() == 1);
        cns.map(|cn| Worker {
            cn,
            speed: speeds[cn.index()],
            job_ends: Vec::new(),
            ends: 0.0,
            expected: 0.0,
        })
        .collect()
    }

    fn delay(&self, from: CnId, to: CnId) -> f64 {
        millis(self.delays[from.index()][to.index()])
    }

    fn place(&self) -> Vec<Worker> {
        let mut workers = self.workers();
        let mut dealt = 0;
        let mut now = 0.0;
        // Of jobs that come together, those that start on an SCN are there before any is placed.
        let is_placed = |start| start == Start::Placed || start == Start::On(self.pcn);
        let mut jobs = self.jobs.to_vec();
        jobs.sort_by(|a, b| {
            a.0.total_cmp(&b.0)
                .then(is_placed(a.1.start).cmp(&is_placed(b.1.start)))
        });
        for (at, Submission { job, start }) in jobs {
            if at > now {
                now = at;
                // Between two arrivals, load reports correct what the PCN expects.
                workers
                    .iter_mut()
                    .for_each(|worker| worker.expected = worker.ends);
            }
            let arrives = |worker: &Worker| at + self.delay(self.pcn, worker.cn);
            let expected = |worker: &Worker| {
                worker.expected.max(arrives(worker)) + millis(job.estimate) / worker.speed
            };
            let home = workers
                .iter()
                .position(|worker| start == Start::On(worker.cn));
            let chosen = home.unwrap_or_else(|| {
                dealt += 1;
                let best = (0..workers.len())
                    .min_by(|&a, &b| expected(&workers[a]).total_cmp(&expected(&workers[b])));
                best.filter(|_| self.settings.policy != JobPolicy::Static)
                    .unwrap_or((dealt - 1) % workers.len())
            });
            let worker = &mut workers[chosen];
            let ready = if home.is_some() { at } else { arrives(worker) };
            worker.expected = worker.expected.max(ready) + millis(job.estimate) / worker.speed;
            worker.ends = worker.ends.max(ready) + millis(job.cost) / worker.speed;
            worker.job_ends.push(worker.ends);
        }
        workers
    }

    /// The paper's t + Δ + (t_P − t)/2, for each CN that finds a helper at its checkpoint t. Δ is
    /// their round trip: the handshake takes one and a half, but the giver works on through it.
    fn halve(&self, workers: &mut [Worker]) {
        let checkpoint = |worker: &Worker| {
            let done = (self.settings.checkpoint * worker.job_ends.len() as f64).ceil() as usize;
            done.checked_sub(1)
                .map_or(0.0, |last| worker.job_ends[last])
        };
        let mut givers = Vec::from_iter(workers.iter().map(checkpoint).enumerate());
        givers.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (giver, checkpoint) in givers {
            let (cn, speed, ends) = (workers[giver].cn, workers[giver].speed, workers[giver].ends);
            if ends - checkpoint <= millis(self.settings.high) {
                continue;
            }
            let mut others = Vec::from_iter(workers.iter_mut().filter(|other| other.cn != cn));
            let round_trip = |other: CnId| self.delay(cn, other) + self.delay(other, cn);
            others.sort_by(|a, b| round_trip(a.cn).total_cmp(&round_trip(b.cn)));
            let mut granted = checkpoint;
            for helper in others {
                let (there, back) = (self.delay(cn, helper.cn), self.delay(helper.cn, cn));
                let is_idle = helper.ends - (granted + there) <= millis(self.settings.low);
                granted += there + back;
                if is_idle && granted < ends {
                    let half = (ends - granted) / 2.0;
                    helper.ends = helper.ends.max(granted + there) + half * speed / helper.speed;
                    workers[giver].ends = granted + half;
                    break;
                }
            }
        }
    }

    /// Again and again, the CN that ends first shares the work of the one that ends last, if any is
    /// left when a transfer can arrive.
    fn level(&self, workers: &mut [Worker]) {
        let (low, high) = (millis(self.settings.low), millis(self.settings.high));
        let last_arrival = self.jobs.last().map_or(0.0, |(at, _)| *at);
        let mut active = Vec::from_iter(workers.iter_mut());
        // Every step moves at least one job.
        for _ in 0..self.jobs.len() + active.len() {
            active.sort_by(|a, b| a.ends.total_cmp(&b.ends));
            let [helper, .., giver] = &mut active[..] else {
                return;
            };
            let (there, back) = (
                self.delay(giver.cn, helper.cn),
                self.delay(helper.cn, giver.cn),
            );
            // A helper that had work must first say that it is idle.
            let asked = if helper.ends > 0.0 {
                helper.ends - low + back
            } else {
                0.0
            };
            let arrives = helper
                .ends
                .max(asked.max(last_arrival) + 2.0 * there + back);
            let left = giver.ends - arrives;
            if left <= high.max(f64::EPSILON) {
                active.remove(0);
                continue;
            }
            giver.ends = arrives + left * giver.speed / (giver.speed + helper.speed);
            helper.ends = giver.ends;
        }
    }
}

#[cfg(test)]
mod tests {

    use skewlab_contract::{Job, JobId};

    use super::*;

    /// The prediction and the ideal for jobs of 10 ms, with CN 0 the PCN and every delay `delay_ms`.
    fn makespans(
        policy: JobPolicy,
        rule: MoveRule,
        speeds: &[f64],
        delay_ms: u64,
        starts: &[(usize, Start)],
    ) -> (f64, f64) {
        let cost = Duration::from_millis(10);
        let settings = JobSettings {
            policy,
            rule,
            speeds: speeds.to_vec(),
            prior_cost: cost,
            low: Duration::ZERO,
            high: cost,
            checkpoint: 0.5,
            cooldown: cost,
            max_moves: 8,
        };
        let job = Job {
            id: JobId(0),
            estimate: cost,
            cost,
        };
        let jobs = starts
            .iter()
            .flat_map(|&(count, start)| vec![(0.0, Submission { job, start }); count]);
        let delays = vec![vec![Duration::from_millis(delay_ms); speeds.len()]; speeds.len()];
        let batch = Batch {
            settings: &settings,
            delays,
            pcn: CnId(0),
            jobs: &Vec::from_iter(jobs),
        };
        (batch.predicted(), batch.ideal())
    }

    const ON_ONE: Start = Start::On(CnId(1));

    #[test]
    fn static_dealing_ignores_speed_and_feedback_does_not() {
        let with = |policy| {
            makespans(
                policy,
                MoveRule::Repaired,
                &[1.0, 1.0, 4.0],
                5,
                &[(100, Start::Placed)],
            )
        };
        assert_eq!(with(JobPolicy::Static), (505.0, 200.0));
        assert_eq!(with(JobPolicy::Feedback), (205.0, 200.0));
    }

    #[test]
    fn one_idle_helper_gives_the_papers_formula() {
        let (t, delta, t_p) = (500.0, 40.0, 1000.0);
        let (predicted, _) = makespans(
            JobPolicy::Threshold,
            MoveRule::Paper,
            &[1.0; 3],
            20,
            &[(100, ON_ONE)],
        );
        assert_eq!(predicted, t + delta + (t_p - t) / 2.0);
    }

    #[test]
    fn a_second_overloaded_cn_that_finds_no_helper_sets_the_makespan() {
        let starts = [(100, ON_ONE), (102, Start::On(CnId(2)))];
        assert_eq!(
            makespans(JobPolicy::Threshold, MoveRule::Paper, &[1.0; 4], 1, &starts).0,
            1020.0
        );
    }

    #[test]
    fn the_repaired_rule_pays_until_the_handshake_outlasts_the_work() {
        let with = |delay| {
            makespans(
                JobPolicy::Threshold,
                MoveRule::Repaired,
                &[1.0; 3],
                delay,
                &[(100, ON_ONE)],
            )
            .0
        };
        assert_eq!([0, 100, 400].map(with), [500.0, 650.0, 1000.0]);
    }
}
