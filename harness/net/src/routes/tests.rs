use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::addresses::Addresses;
use crate::addressing::Ip;
use crate::network::{Host, Link};
use crate::shape::Shape;

/// Each link is its ends and its delays in ms, there and back.
fn network(roles: &[Role], links: &[(usize, usize, u64, u64)]) -> Network {
    let mut network = Network::default();
    for (number, &role) in roles.iter().enumerate() {
        network.add_host(Host::new(format!("n{number}"), role));
    }
    for &(a, b, there, back) in links {
        let mut link = Link::new(HostId(a), HostId(b), Shape::default());
        link.shapes = [there, back].map(|ms| Shape::with_delay(Duration::from_millis(ms)));
        network.add_link(link);
    }
    network
}

fn delay_ms(network: &Network, routes: &Routes, from: usize, to: usize) -> Option<u64> {
    let path = routes.path(HostId(from), HostId(to))?;
    let delay: Duration = path.iter().map(|&d| network.shape(d).delay).sum();
    Some(delay.as_millis() as u64)
}

fn random_network(seed: u64) -> Network {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let kinds = [Role::Router, Role::Router, Role::Switch, Role::Host];
    let mut roles: Vec<_> = (0..14).map(|_| kinds[rng.random_range(0..4)]).collect();
    let mut links = Vec::new();
    for a in 0..roles.len() {
        for b in 0..a {
            if rng.random_bool(0.25) {
                links.push((a, b, rng.random_range(0..4), rng.random_range(0..4)));
            }
        }
    }
    // Leaves take their ways from their routers.
    for _ in 0..4 {
        links.push((roles.len(), rng.random_range(0..14), 1, 2));
        roles.push(Role::Host);
    }
    network(&roles, &links)
}

#[test]
fn every_path_is_as_short_as_floyd_and_warshall_find() {
    for network in (0..100).map(random_network) {
        let size = network.hosts.len();
        let mut best = vec![vec![None; size]; size];
        for direction in network.directions() {
            let (from, to) = network.ends(direction);
            best[from.0][to.0] = Some(network.shape(direction).delay.as_millis() as u64);
        }
        let pairs = || (0..size).flat_map(|a| (0..size).map(move |b| (a, b)));
        for via in (0..size).filter(|&via| network.hosts[via].role != Role::Host) {
            for (a, b) in pairs() {
                let through = best[a][via].zip(best[via][b]).map(|(x, y)| x + y);
                best[a][b] = best[a][b].into_iter().chain(through).min();
            }
        }
        let routes = Routes::new(&network);
        let has_address = |host: usize| network.hosts[host].role != Role::Switch;
        for (a, b) in pairs().filter(|&(a, b)| a != b && has_address(a) && has_address(b)) {
            assert_eq!(delay_ms(&network, &routes, a, b), best[a][b]);
        }
    }
}

#[test]
fn aggregated_tables_send_every_packet_along_its_path() {
    for mut network in (0..100).map(random_network) {
        network.addressing.ip = Ip::Dual;
        let (routes, addresses) = (Routes::new(&network), Addresses::assign(&network));
        for from in network.host_ids() {
            let table = routes.table(from, &addresses);
            for to in network.host_ids().filter(|&to| to != from) {
                for address in addresses.all_of(to) {
                    let matches = table.iter().filter(|route| route.0.contains(address));
                    let hop = match matches.max_by_key(|route| route.0.length) {
                        Some((_, Way::Via(hop))) => Some(hop.direction),
                        _ => None,
                    };
                    assert_eq!(hop, routes.path(from, to).map(|path| path[0]));
                }
            }
        }
    }
}

#[test]
fn routes_go_round_a_link_that_is_down() {
    let links = [(0, 1, 1, 1), (1, 2, 1, 1), (0, 2, 9, 9)];
    let network = network(&[Role::Router; 3], &links);
    let routes = Routes::avoiding(&network, &BTreeSet::from([LinkId(1)]));
    assert_eq!(delay_ms(&network, &routes, 0, 2), Some(9));
    assert_eq!(delay_ms(&network, &routes, 1, 2), Some(10));
}

/// Where a host's table sends the packets for another host.
fn next_hop(routes: &Routes, addresses: &Addresses, from: HostId, to: HostId) -> Option<NextHop> {
    let (table, address) = (routes.table(from, addresses), addresses.of(to)?);
    let matches = table.iter().filter(|route| route.0.contains(address));
    match matches.max_by_key(|route| route.0.length)?.1 {
        Way::Via(hop) => Some(hop),
        _ => None,
    }
}

#[test]
fn a_host_whose_own_links_are_up_keeps_its_routes_and_a_router_does_not() {
    let mut kept = 0;
    for network in (0..60).map(random_network) {
        let (planned, addresses) = (Routes::new(&network), Addresses::assign(&network));
        let down = BTreeSet::from_iter(network.link_ids().step_by(3));
        let (routes, exits) = (planned.after(&network, &down), network.exits());
        let hosts = || network.host_ids().filter(|&host| !network.is_switch(host));
        for (from, to) in hosts().flat_map(|from| hosts().map(move |to| (from, to))) {
            let [before, now] = [&planned, &routes].map(|it| next_hop(it, &addresses, from, to));
            let is_intact = exits[from.0].iter().all(|exit| !down.contains(&exit.link));
            match routes.path(from, to).as_deref() {
                Some([]) => {}
                Some([first, ..]) => assert_eq!(now.map(|hop| hop.direction), Some(*first)),
                None if network.host(from).role == Role::Router => assert_eq!(now, None),
                None if is_intact => {
                    assert_eq!(now, before);
                    kept += usize::from(now.is_some());
                }
                None => assert!(now.is_none_or(|hop| !down.contains(&hop.direction.link))),
            }
        }
    }
    assert!(kept > 100, "{kept}");
}

#[test]
fn a_host_that_has_lost_its_planned_link_turns_to_a_router_unless_that_would_chain_a_matrix() {
    let links = [(0, 1, 1, 1), (0, 2, 5, 5), (2, 1, 5, 5)];
    let mut network = network(&[Role::Host, Role::Host, Role::Router], &links);
    let gateway = |network: &Network, down: &[usize]| {
        let routes =
            Routes::new(network).after(network, &down.iter().map(|&it| LinkId(it)).collect());
        next_hop(&routes, &Addresses::assign(network), HostId(0), HostId(1))?.gateway
    };
    assert_eq!(gateway(&network, &[0, 2]), Some(HostId(2)));
    network.links.iter_mut().for_each(|it| it.measured = true);
    assert_eq!(gateway(&network, &[0]), None);
}

#[test]
fn a_matrix_is_neither_rerouted_nor_bypassed() {
    let matrix = [(0, 1, 10, 10), (1, 2, 10, 10), (0, 2, 100, 60)];
    let attached = [(3, 0, 1, 1), (4, 2, 1, 1), (5, 0, 20, 20), (5, 2, 20, 20)];
    let mut network = network(&[Role::Router; 6], &[&matrix[..], &attached].concat());
    for link in &mut network.links[..3] {
        link.measured = true;
    }
    let routes = Routes::new(&network);
    assert_eq!(delay_ms(&network, &routes, 0, 2), Some(100));
    assert_eq!(delay_ms(&network, &routes, 2, 0), Some(60));
    assert_eq!(delay_ms(&network, &routes, 3, 4), Some(102));
}

#[test]
fn a_line_needs_few_routes_for_each_router() {
    let links: Vec<_> = (1..200).map(|b| (b - 1, b, 1, 1)).collect();
    let network = network(&[Role::Router; 200], &links);
    let count = Routes::new(&network).count(&Addresses::assign(&network));
    assert!(count < 200 * 6, "{count}");
}
