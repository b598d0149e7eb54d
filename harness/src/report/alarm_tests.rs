use std::fs;

use serde_json::json;

use super::{finish, sample, summary};
use crate::results::rows::{MetricRow, TrialRow};

#[test]
fn summary_and_page_lead_with_work_that_mostly_failed() {
    type Fill = fn(&mut TrialRow, u64);
    let kinds: [(&str, Fill); 4] = [
        ("requests", |row, failed| {
            (row.requests, row.requests_failed) = (Some(10), Some(failed))
        }),
        ("publishes", |row, failed| {
            (row.records_published, row.records_acked) = (Some(10), Some(10 - failed))
        }),
        ("replays", |row, failed| {
            (row.replay_median_ms, row.replays_failed) = (Some(1.0), Some(failed))
        }),
        ("jobs", |row, failed| {
            (row.jobs_submitted, row.jobs_completed) = (Some(10), Some(10 - failed))
        }),
    ];
    for (noun, fill) in kinds {
        let folder = |failed| {
            let mut manifest = sample::manifest(&[], 2);
            manifest.scenario = json!({"history": {"replays": 10}});
            sample::folder(manifest, |_, row, _| fill(row, failed))
        };
        assert!(!summary(folder(5).path()).unwrap().contains("Most"));
        let dir = folder(6);
        let alarm = format!("Most {noun} failed: 12 of 20.");
        assert!(finish(dir.path()).unwrap().starts_with(&alarm), "{noun}");
        let page = fs::read_to_string(dir.path().join("report.html")).unwrap();
        assert!(page.find(&alarm).unwrap() < page.find("<div").unwrap());
    }
}

#[test]
fn good_cells_do_not_hide_one_that_mostly_failed() {
    let manifest = sample::manifest(&[("vars.loss", &["0%", "1%", "90%"])], 1);
    let dir = sample::folder(manifest, |values, row, _| {
        sample::views(row, "scm", 5.0, 4);
        row.requests_failed = Some(if values[0] == "90%" { 9 } else { 0 });
    });
    let text = summary(dir.path()).unwrap();
    assert!(
        text.starts_with("Most requests failed in 1 of 3 cells (loss 90%): 9 of 10."),
        "{text}"
    );
}

#[test]
fn opposite_trends_of_two_sources_are_two_lines() {
    let manifest = sample::manifest(&[("vars.share", &["10", "50", "90"])], 1);
    let dir = sample::folder(manifest, |values, row, files| {
        let share: f64 = values[0].parse().unwrap();
        for (process, value) in [("<up>", share), ("down", 100.0 - share)] {
            let (host, process, metric) = ("a".into(), process.into(), "mbit".into());
            let sample = MetricRow {
                trial: row.trial,
                host,
                process,
                metric,
                value,
                at_ms: 0.0,
            };
            files.write(&sample).unwrap();
        }
    });
    finish(dir.path()).unwrap();
    let svg = fs::read_to_string(dir.path().join("figures/metric-1.svg")).unwrap();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    for name in ["<up> on a", "down on a"] {
        assert!(
            svg.descendants()
                .any(|node| node.text().map(str::trim) == Some(name))
        );
    }
    let slope = |points: &str| {
        let heights = points
            .split_whitespace()
            .map(|point| point.split_once(',')?.1.parse().ok());
        match heights.collect::<Option<Vec<f64>>>()?[..] {
            [first, _, last] if first != last => Some(first > last),
            _ => None,
        }
    };
    let lines = svg
        .descendants()
        .filter(|node| node.has_tag_name("polyline"));
    let rises: Vec<_> = lines
        .filter_map(|line| slope(line.attribute("points")?))
        .collect();
    assert_eq!(rises, [true, false]);
}
