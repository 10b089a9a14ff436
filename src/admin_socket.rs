//! The admin socket in the data directory. A connection carries one request and its answer, as
//! JSON. Whoever can open it is the owner, and needs no login.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::ctl::{Answer, Node, Verb};

const NAME: &str = "admin.sock";
const MAX_REQUEST_BYTES: u64 = 1 << 20;

/// How long to rest after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The node's end. Dropping it removes the socket.
pub struct AdminSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl AdminSocket {
    /// The caller holds the directory's lock, so a socket that is there was left by a crash.
    pub fn bind(data_dir: &Path) -> Result<Self, String> {
        let path = data_dir.join(NAME);
        fs::remove_file(&path).ok();
        match within(data_dir, || UnixListener::bind(NAME)) {
            Ok(listener) => Ok(Self { listener, path }),
            Err(error) => Err(format!("cannot listen on {}: {error}", path.display())),
        }
    }

    pub fn spawn(&self, node: Arc<Node>) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(self.listener.try_clone()?)?;
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(answer(stream, node.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(())
    }
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

async fn answer(mut stream: tokio::net::UnixStream, node: Arc<Node>) -> io::Result<()> {
    let mut request = Vec::new();
    (&mut stream).take(MAX_REQUEST_BYTES).read_to_end(&mut request).await?;
    let answer = node.execute(serde_json::from_slice(&request)?).await;
    stream.write_all(&serde_json::to_vec(&answer)?).await
}

/// Has the node in `data_dir` carry out a verb.
pub fn ask(data_dir: &Path, verb: &Verb) -> io::Result<Answer> {
    let mut stream = within(data_dir, || UnixStream::connect(NAME))?;
    stream.write_all(&serde_json::to_vec(verb)?)?;
    stream.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

/// A socket's address holds about a hundred bytes, and a data directory's path may be longer. This
/// changes the working directory, so no other thread may be running.
fn within<T>(dir: &Path, open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = env::current_dir();
    env::set_current_dir(dir)?;
    let opened = open();
    // A service may be started in a directory that it cannot enter, and then it needs none.
    before.and_then(env::set_current_dir).ok();
    opened
}
