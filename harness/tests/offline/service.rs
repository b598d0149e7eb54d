//! A made-up service with sources, labels and a counter, whose samples a test can spoil.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use skewlab_experiment::results::MetricDeclaration;
use skewlab_experiment::results::rows::{Ending, Loss, LostRow, MetricRow, ProcessRow};
use tempfile::TempDir;

use crate::sample;

pub const HOSTS: [&str; 3] = ["near", "mid", "far"];
const DURATION_MS: f64 = 3000.0;

/// Trials in which each host gives so many samples of each of the `metrics`, at even intervals.
/// They take 10, 20 and 40 by host, and their labels alternate between `op=get` and `op=put`.
///
/// `spoil` gets the repeat and the trial's samples. A sample that it makes infinite is lost.
pub fn folder(
    metrics: &[&str],
    [trials, samples]: [u32; 2],
    seed: u64,
    spoil: impl Fn(u32, &mut Vec<MetricRow>),
) -> TempDir {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut manifest = sample::manifest(&[], trials);
    manifest.metrics.push(MetricDeclaration {
        name: "errors".into(),
        is_counter: true,
        lower_is_better: Some(false),
        ..MetricDeclaration::default()
    });
    sample::folder(manifest, |_, row, files| {
        row.duration_ms = DURATION_MS;
        let mut rows = Vec::new();
        for (host, value) in HOSTS.into_iter().zip([10.0, 20.0, 40.0]) {
            for (metric, at) in metrics
                .iter()
                .flat_map(|it| (0..samples).map(move |at| (it, at)))
            {
                rows.push(MetricRow {
                    trial: row.trial,
                    host: host.into(),
                    process: "load".into(),
                    metric: metric.to_string(),
                    value: value * random.random_range(0.995..1.005),
                    at_ms: (f64::from(at) + 0.5) * DURATION_MS / f64::from(samples),
                    labels: Some(["op=get", "op=put"][at as usize % 2].into()),
                    ..MetricRow::default()
                });
            }
            let run = ProcessRow {
                trial: row.trial,
                host: host.into(),
                process: "load".into(),
                start: 1,
                started_ms: 0.0,
                duration_ms: DURATION_MS,
                ending: Ending::Exited,
                exit_status: Some(0),
                signal: None,
                cpu_ms: 0.0,
                peak_memory_bytes: None,
            };
            files.write(&run).unwrap();
        }
        spoil(row.repeat, &mut rows);
        for sample in rows {
            if sample.value.is_finite() {
                files.write(&sample).unwrap();
                continue;
            }
            let lost = LostRow {
                trial: row.trial,
                host: sample.host,
                process: sample.process,
                metric: Some(sample.metric),
                samples: 1,
                cause: Loss::Unreadable,
                at_ms: sample.at_ms,
                phase: None,
            };
            files.write(&lost).unwrap();
        }
    })
}
