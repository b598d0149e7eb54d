//! Tokio tasks in hosts.

use std::sync::Arc;
use std::time::Instant;

use skewlab_lab::tokio::io::{AsyncReadExt, AsyncWriteExt};
use skewlab_lab::tokio::net::{TcpListener, TcpStream};
use skewlab_lab::{Result, isolate, tokio};

use crate::{eventually, ms, pair};

#[test]
fn tasks_talk_over_the_link_by_name_and_can_change_it() -> Result<()> {
    isolate(|| {
        let lab = pair("delay=1ms")?;
        let listener = lab.block_on("b", TcpListener::bind("b:80"))??;
        let server = lab.spawn_task("b", async move {
            let (mut stream, peer) = listener.accept().await?;
            let byte = stream.read_u8().await?;
            stream.write_u8(byte + 1).await.map(|()| peer.ip())
        })?;
        lab.block_on("a", async {
            let mut stream = TcpStream::connect("b:80").await?;
            lab.set("a", "b", "delay=20ms")?;
            let asked = Instant::now();
            stream.write_u8(1).await?;
            assert_eq!(stream.read_u8().await?, 2);
            assert!(asked.elapsed() >= ms(40));
            assert_eq!(server.await.unwrap()?, lab.address("a")?);
            Ok(())
        })?
    })
}

#[test]
fn what_a_task_starts_stays_in_its_host_whoever_needed_the_thread_first() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        // Only b can bind its address.
        let bind = || std::net::UdpSocket::bind("b:0").is_ok();
        let of_b = lab.block_on("b", async { tokio::runtime::Handle::current() })?;
        let from_a = lab.block_on("a", async { of_b.spawn_blocking(bind).await })?;
        assert!(from_a.unwrap());
        for (host, can_bind) in [("a", false), ("b", true)] {
            let task = lab.spawn_task(host, async move {
                let nested = tokio::spawn(async move { bind() }).await.unwrap();
                [
                    bind(),
                    nested,
                    tokio::task::spawn_blocking(bind).await.unwrap(),
                ]
            })?;
            assert_eq!(lab.block_on("a", task)?.unwrap(), [can_bind; 3]);
        }
        Ok(())
    })
}

#[test]
fn a_task_that_never_ends_does_not_keep_its_lab() -> Result<()> {
    isolate(|| {
        for _ in 0..2 {
            let lab = pair("")?;
            let socket = lab.enter("a", || std::net::UdpSocket::bind("a:7"))??;
            let wait = move || socket.recv(&mut [0]);
            lab.block_on("a", async { drop(tokio::task::spawn_blocking(wait)) })?;
            lab.spawn_task("b", std::future::pending::<()>())?;
        }
        Ok(())
    })
}

#[test]
#[should_panic(expected = "a task in b panicked at harness/lab/tests/library/tasks.rs")]
fn a_panic_in_a_task_whose_handle_is_dropped_fails_the_test() {
    isolate(|| {
        let lab = Arc::new(pair("").unwrap());
        let (alive, ended) = std::sync::mpsc::channel::<()>();
        lab.spawn_task("b", async move { panic!("with {alive:?}") })
            .unwrap();
        ended.recv().unwrap_err();
        // A lab that a task shares is never dropped.
        let shared = lab.clone();
        let keep = async move { (std::future::pending::<()>().await, shared) };
        lab.spawn_task("a", keep).unwrap();
    });
}

#[test]
fn panics_are_noticed_in_all_that_a_task_starts_and_can_be_expected() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        lab.spawn_task("a", async {
            drop(tokio::spawn(async { panic!("nested") }))
        })?;
        lab.block_on("b", async {
            drop(tokio::task::spawn_blocking(|| panic!("blocking")));
        })?;
        let mut panics = Vec::new();
        eventually(|| {
            panics.extend(lab.take_panics());
            panics.len() == 2
        });
        panics.sort();
        assert!(panics[0].ends_with(": nested") && panics[1].ends_with(": blocking"));
        Ok(())
    })
}

#[test]
fn a_panic_is_noticed_after_the_test_has_replaced_the_panic_hook() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        lab.block_on("a", lab.spawn_task("a", async {})?)?.unwrap();
        drop(std::panic::take_hook());
        let task = lab.spawn_task("a", async { panic!() })?;
        lab.block_on("b", task)?.unwrap_err();
        assert_eq!(lab.take_panics(), ["a task in a panicked"]);
        Ok(())
    })
}

#[test]
fn a_panic_after_the_end_of_the_lab_does_not_count() -> Result<()> {
    isolate(|| {
        let lab = pair("")?;
        let [(go_on, held), (alive, ended)] = [(); 2].map(|()| std::sync::mpsc::channel());
        let task = move || {
            alive.send(()).unwrap();
            held.recv().unwrap();
        };
        lab.block_on("a", async { drop(tokio::task::spawn_blocking(task)) })?;
        ended.recv().unwrap();
        drop((lab, go_on));
        ended.recv().unwrap_err();
        Ok(())
    })
}
