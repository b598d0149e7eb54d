//! Hosts that lose their power.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;

use skewlab_lab::tokio::net::TcpListener;
use skewlab_lab::{Command, Result, isolate};

use crate::{eventually, ms, pair};

#[test]
fn a_crash_ends_programs_and_tasks_without_a_word_to_their_peers() -> Result<()> {
    isolate(|| {
        let lab = pair("delay=1ms")?;
        let listener = lab.block_on("b", TcpListener::bind("b:80"))??;
        let task = lab.spawn_task("b", async move {
            let _connection = listener.accept().await;
            std::future::pending::<()>().await
        })?;
        let mut supervised = lab.spawn("b", Command::new("sleep").arg("600"))?;
        let mut plain = lab.command("b", "sleep")?.arg("600").spawn()?;
        let mut peer = lab.enter("a", || TcpStream::connect("b:80"))??;

        lab.crash("b")?;
        eventually(|| task.is_finished());
        assert_eq!(
            [supervised.wait()?, plain.wait()?].map(|it| it.signal()),
            [Some(9); 2]
        );
        assert!(lab.command("b", "true").is_err() && lab.spawn_task("b", async {}).is_err());
        lab.restart("b")?;
        peer.set_read_timeout(Some(ms(600)))?;
        assert_eq!(
            peer.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        peer.set_read_timeout(None)?;
        peer.write_all(b"x")?;
        assert_eq!(
            peer.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
        lab.block_on("b", TcpListener::bind("b:80"))??;
        Ok(())
    })
}
