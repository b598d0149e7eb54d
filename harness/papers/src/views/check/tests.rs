use skewlab_contract::{Algorithm, Granularity};
use skewlab_experiment::results::rows::TrialId;

use super::*;

const TRIAL: TrialId = TrialId(1);

fn request(number: u64, issued_ms: f64, version: (u64, u64), view: u64) -> RequestRow {
    RequestRow {
        latency_ms: Some(50.0),
        pcn: Some("cn1".into()),
        epoch: Some(version.0),
        round: Some(version.1),
        accepted_ms: Some(issued_ms + 10.0),
        sampled_ms: Some(issued_ms + 20.0),
        view: Some(view),
        fresh: true,
        outcome: Outcome::Ok,
        ..RequestRow::unanswered(
            TRIAL,
            number,
            Algorithm::Scvca,
            "cn2".into(),
            Granularity::Device,
            issued_ms,
        )
    }
}

fn part(view: u64, sequence: u64, down: &str) -> ViewRow {
    ViewRow {
        trial: TRIAL,
        view,
        router: "r1".into(),
        reachable: true,
        incarnation: 1,
        sequence,
        down: down.into(),
    }
}

fn lease(host: &str, epoch: u64, from_ms: f64, until_ms: f64) -> LeaseRow {
    LeaseRow {
        trial: TRIAL,
        host: host.into(),
        epoch,
        from_ms,
        until_ms,
    }
}

struct Rows {
    requests: Vec<RequestRow>,
    views: Vec<ViewRow>,
    carriers: Vec<CarrierRow>,
    leases: Vec<LeaseRow>,
}

impl Rows {
    fn check(self) -> Vec<Violation> {
        let mut history = History {
            views: self.views,
            carriers: self.carriers,
            leases: self.leases,
            ..History::default()
        };
        self.requests.iter().for_each(|row| history.add(row));
        check(&history)
    }
}

/// A link goes down between two requests, and the PCN changes too.
fn good_history() -> Rows {
    Rows {
        requests: vec![request(1, 0.0, (1, 1), 1), request(2, 200.0, (2, 1), 2)],
        views: vec![part(1, 1, ""), part(2, 2, "r2")],
        carriers: vec![CarrierRow {
            trial: TRIAL,
            at_ms: 100.0,
            router: "r1".into(),
            down: "r2".into(),
        }],
        leases: vec![lease("cn1", 1, -10.0, 90.0), lease("cn3", 2, 90.0, 300.0)],
    }
}

fn violated_after(change: impl FnOnce(&mut Rows)) -> Vec<&'static str> {
    let mut history = good_history();
    change(&mut history);
    history
        .check()
        .iter()
        .map(|violation| violation.property)
        .collect()
}

const NONE: [&str; 0] = [];

#[test]
fn a_good_history_passes() {
    assert_eq!(violated_after(|_| {}), NONE);
}

#[test]
fn two_contents_under_one_version_violate_c1() {
    assert_eq!(
        violated_after(|history| history.requests[1].epoch = Some(1)),
        ["C1"]
    );
}

#[test]
fn a_version_that_goes_back_violates_c2() {
    let violated = violated_after(|history| history.requests.push(request(3, 400.0, (1, 1), 1)));
    assert_eq!(violated, ["C2"]);
}

#[test]
fn an_acceptance_that_was_not_recorded_may_lie_anywhere_before_the_answer() {
    let slow = || RequestRow {
        latency_ms: Some(300.0),
        ..request(3, -30.0, (2, 1), 2)
    };
    assert_eq!(
        violated_after(|history| history.requests.push(slow())),
        ["C2"]
    );
    let unrecorded = RequestRow {
        accepted_ms: None,
        ..slow()
    };
    assert_eq!(
        violated_after(|history| history.requests.push(unrecorded)),
        NONE
    );
}

#[test]
fn an_older_stamp_under_a_higher_version_violates_c3() {
    assert_eq!(
        violated_after(|history| history.requests.push(request(3, 400.0, (2, 2), 1))),
        ["C3"]
    );
}

#[test]
fn an_unreachable_router_may_keep_an_older_stamp() {
    let violated = violated_after(|history| {
        history.requests.push(request(3, 400.0, (2, 2), 3));
        history.views.push(ViewRow {
            reachable: false,
            ..part(3, 1, "")
        });
    });
    assert_eq!(violated, NONE);
}

#[test]
fn a_part_from_before_the_request_violates_c4_only_where_freshness_is_promised() {
    let stale = |fresh| {
        violated_after(|history| {
            history.requests[1].sampled_ms = Some(199.0);
            history.requests[1].fresh = fresh;
        })
    };
    assert_eq!(stale(true), ["C4"]);
    assert_eq!(stale(false), NONE);
}

#[test]
fn overlapping_leases_violate_c5() {
    assert_eq!(
        violated_after(|history| history.leases[0].until_ms = 90.001),
        ["C5"]
    );
}

#[test]
fn two_pcns_of_one_epoch_violate_c5() {
    assert_eq!(
        violated_after(|history| history.leases[1].epoch = 1),
        ["C5"]
    );
}

#[test]
fn a_state_that_never_was_violates_c6() {
    assert_eq!(
        violated_after(|history| history.views[1].down = "r3".into()),
        ["C6"]
    );
}

#[test]
fn a_state_that_is_shown_before_it_came_about_violates_c6() {
    assert_eq!(
        violated_after(|history| history.carriers[0].at_ms = 251.0),
        ["C6"]
    );
}

#[test]
fn a_new_stamp_on_a_past_state_violates_c6() {
    let violated = violated_after(|history| {
        history.requests.push(request(3, 400.0, (2, 2), 3));
        history.views.push(part(3, 3, ""));
    });
    assert_eq!(violated, ["C6"]);
}

#[test]
fn a_violation_names_the_requests_that_show_it() {
    let mut history = good_history();
    history.requests.push(request(3, 400.0, (1, 1), 1));
    let text = history.check()[0].to_string();
    assert!(
        text.contains("request 2 of cn2") && text.contains("request 3 of cn2"),
        "{text}"
    );
    assert!(!text.contains("request 1 "), "{text}");
}
