//! The CPU that a view costs a node: building parts, merging them, and the wire format.

use std::hint::black_box;
use std::net::Ipv4Addr;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use skewlab_contract::{Epoch, Granularity, RouterId, Stamp, Version};
use skewlab_node::driver::frame;
use skewlab_node::protocol::message::Packet;
use skewlab_node::protocol::report::{Interface, Records, Route, RouterState, Tables};
use skewlab_node::protocol::views::{Message, RouterView, View};

/// The paper's smallest and largest networks, and ten times the largest.
const ROUTERS: [u16; 3] = [8, 105, 1050];
const CNS: u16 = 12;
const INTERFACES: u32 = 3;
/// As in the largest network with a subnet for each link.
const ROUTES: u32 = 250;

fn router(id: u16) -> (RouterId, RouterState) {
    let address = |number: u32| Ipv4Addr::from(0x0a00_0000 + u32::from(id) * 4 + number * 8).into();
    let interface = |index| Interface {
        index,
        carrier: true,
        neighbours: vec![address(index)],
    };
    let route = |number| Route {
        destination: address(number),
        prefix: 32,
        gateway: Some(address(number % INTERFACES)),
        interface: number % INTERFACES,
    };
    let state = RouterState {
        interfaces: (0..INTERFACES).map(interface).collect(),
        tables: Tables {
            routes: (0..ROUTES).map(route).collect(),
            sockets: Vec::new(),
        },
    };
    (RouterId(id), state)
}

/// The routers in the order in which their domains' parts would come.
fn routers(count: u16) -> Vec<(RouterId, RouterState)> {
    let domains = (0..CNS).flat_map(|cn| (cn..count).step_by(CNS.into()));
    domains.map(router).collect()
}

fn build(states: &[(RouterId, RouterState)]) -> Vec<RouterView> {
    let view =
        |(id, state): &(_, _)| RouterView::new(*id, Stamp::default(), Some(&Records::from(state)));
    states.iter().map(view).collect()
}

fn join(parts: Vec<RouterView>) -> View {
    View::merge(Granularity::Protocol, parts.len(), parts.into_iter()).expect("a whole view")
}

fn merge(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("merge");
    for count in ROUTERS {
        let states = routers(count);
        let parts = build(&states);
        group.throughput(Throughput::Elements(count.into()));
        group.bench_function(BenchmarkId::new("parts", count), |bencher| {
            bencher.iter_batched(|| parts.clone(), join, BatchSize::LargeInput);
        });
        group.bench_function(BenchmarkId::new("kernel-states", count), |bencher| {
            bencher.iter(|| join(build(black_box(&states))));
        });
    }
    group.finish();
}

fn codec(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codec");
    for count in ROUTERS {
        let result = Message::Result {
            task: Version::default(),
            view: Ok(join(build(&routers(count)))),
        };
        let packet = Packet {
            epoch: Epoch(1),
            message: result.into(),
        };
        let bytes = frame::encode(&packet);
        group.throughput(Throughput::Bytes(bytes.len() as u64));
        group.bench_function(BenchmarkId::new("encode", count), |bencher| {
            bencher.iter(|| frame::encode(black_box(&packet)));
        });
        group.bench_function(BenchmarkId::new("decode", count), |bencher| {
            let body = &bytes[frame::HEADER..];
            bencher.iter(|| frame::decode::<Packet>(black_box(body)).expect("our own frame"));
        });
    }
    group.finish();
}

criterion_group!(benches, codec, merge);
criterion_main!(benches);
