//! How many labs the machine has room for, and how far apart their trials start. It does no I/O.

use std::time::Duration;

use skewlab_lab::runner::MachineLoad;

use crate::scenario::tables::Parallel;

/// Labs may keep this share of the cores busy. Beyond it their programs often wait.
const CORES_SHARE: f64 = 0.5;

/// Labs may take this share of the memory that was available without them.
const MEMORY_SHARE: f64 = 0.5;

/// Even idle labs wake now and then, and each has a shaper that must not wait.
const MOST_PER_CORE: f64 = 8.0;

/// The time between the starts of two trials. Their first programs must not wait for each other.
const SPACING: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

/// A wave is bad if more than this share of its trials must be run again.
const MOST_DISTORTED: f64 = 1.0 / 3.0;

/// The slowest rate at which good waves win back a lab.
const LEAST_GROWTH: f64 = 1.0 / 64.0;

pub struct Room {
    cores: f64,
    /// Summed over the present wave.
    wave: Cost,
    /// Of a recent trial. The first trial runs alone, and shows what it costs.
    trial: Option<Cost>,
    /// The memory that was available before the wave, and the most that a lab has taken of it.
    memory: f64,
    memory_per_lab: f64,
    /// The most labs that the verdicts allow.
    window: f64,
    /// By how much a good wave widens the window.
    growth: f64,
}

/// For how many seconds trials measured, and for how many seconds cores were busy meanwhile.
#[derive(Clone, Copy, Default)]
struct Cost {
    length: f64,
    cpu: f64,
}

impl Room {
    pub fn new(cores: usize) -> Self {
        Self {
            cores: cores as f64,
            wave: Cost::default(),
            trial: None,
            memory: 0.0,
            memory_per_lab: 0.0,
            window: MOST_PER_CORE * cores as f64,
            growth: 1.0,
        }
    }

    /// Takes a reading of a time in which so many `labs` existed, and so many were `measuring`.
    pub fn observe(&mut self, load: MachineLoad, labs: usize, measuring: usize) {
        let (available, seconds) = (load.available_bytes as f64, load.elapsed.as_secs_f64());
        if labs == 0 {
            self.memory = available;
            return;
        }
        let memory_per_lab = (self.memory - available) / labs as f64;
        self.memory_per_lab = self.memory_per_lab.max(memory_per_lab);
        if measuring > 0 {
            self.wave.cpu += load.busy_cores * seconds;
            self.wave.length += measuring as f64 * seconds;
        }
    }

    /// Takes the verdicts of a wave. Waves grow by a `group` of labs at a time.
    pub fn learn(&mut self, labs: usize, distorted: usize, group: usize) {
        let (labs, wave) = (labs as f64, std::mem::take(&mut self.wave));
        let (length, cpu) = (wave.length / labs, wave.cpu / labs);
        let earlier = self.trial.unwrap_or(Cost { length, cpu });
        self.trial = Some(Cost {
            length: length.midpoint(earlier.length),
            cpu: cpu.midpoint(earlier.cpu),
        });
        let is_bad = distorted as f64 > MOST_DISTORTED * labs;
        // A trial that is distorted alone says nothing of how labs get on together.
        if labs > 1.0 {
            let factor = if is_bad { 0.25 } else { 2.0 };
            self.growth = (factor * self.growth).clamp(LEAST_GROWTH, 1.0);
        }
        if is_bad && labs > 1.0 {
            self.window = (labs / 2.0).ceil();
        } else if distorted == 0 && labs + group as f64 > self.window {
            self.window = (self.window + self.growth).min(MOST_PER_CORE * self.cores);
        }
    }

    /// The time from one trial's start to that of the next. Trials of one scenario are busy at the
    /// same points, so it grows with their work.
    pub fn spacing(&self) -> Duration {
        let cpu = self.trial.unwrap_or_default().cpu.max(0.0);
        Duration::from_secs_f64(cpu / (2.0 * self.cores)).clamp(SPACING[0], SPACING[1])
    }

    /// The size of the next wave under `auto`.
    pub fn labs(&self) -> usize {
        let Some(trial) = self.trial else { return 1 };
        let by_cores = CORES_SHARE * self.cores * trial.length / trial.cpu.max(f64::MIN_POSITIVE);
        let by_memory = MEMORY_SHARE * self.memory / self.memory_per_lab.max(1.0);
        (self.window.min(by_cores).min(by_memory) as usize).clamp(1, Parallel::MOST)
    }

    /// Whether the cores left room to build a further lab.
    pub fn has_free_core(&self, load: MachineLoad) -> bool {
        self.cores - load.busy_cores >= 0.75
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// The sizes of 100 waves on 4 cores and 16 GiB, of labs that each take so many `cores` and
    /// `bytes`. More than `harmless` labs distort each other.
    fn waves(cores: f64, bytes: u64, harmless: usize) -> Vec<usize> {
        let mut room = Room::new(4);
        let load = |labs: usize| MachineLoad {
            elapsed: Duration::from_secs(1),
            busy_cores: cores * labs as f64,
            available_bytes: 16 * GIB - bytes * labs as u64,
        };
        let wave = |_| {
            let labs = room.labs();
            room.observe(load(0), 0, 0);
            room.observe(load(labs), labs, labs);
            room.learn(labs, if labs > harmless { labs } else { 0 }, 1);
            labs
        };
        (0..100).map(wave).collect()
    }

    #[test]
    fn the_first_trial_runs_alone_and_the_rest_fill_half_of_the_cores_or_the_memory() {
        assert_eq!(waves(0.01, 0, 99)[..3], [1, 32, 32]);
        assert_eq!(waves(0.25, 0, 99)[..3], [1, 8, 8]);
        assert_eq!(waves(0.01, 2 * GIB, 99)[..3], [1, 4, 4]);
        assert_eq!(waves(1.5, 0, 99), [1; 100]);
    }

    #[test]
    fn a_distorted_wave_halves_the_next_and_more_labs_are_tried_ever_more_rarely() {
        let sizes = waves(0.01, 0, 1);
        assert_eq!(sizes[..7], [1, 32, 16, 8, 4, 2, 1]);
        assert_eq!(sizes[7..].iter().filter(|&&labs| labs > 1).count(), 1);
        assert!(waves(0.01, 0, 5)[10..].contains(&5));
    }
}
