//! A stream for a client that deals in chunks and keeps its own place.

use std::sync::Arc;

use warren_store::Position;

use super::{Appender, Extent, Member, Reader, Selector, Start, Stream, Watch};
use crate::{ErrorKind, Result};

/// The longest name of a publisher, a stored offset or a group.
pub const MAX_REFERENCE_BYTES: usize = 255;

/// A stream that a session may read.
pub struct StreamHandle(pub(crate) Arc<Stream>);

/// A session's way to append to one stream.
pub struct Publisher {
    stream: Arc<Stream>,
    pub(crate) stream_name: Arc<str>,
    /// A publisher with a name has its duplicates dropped.
    name: Option<Arc<str>>,
    /// When the right to write was last checked.
    pub(crate) grant_generation: u64,
}

impl StreamHandle {
    /// Starts a reader.
    pub fn read(&self, start: Start, selector: Selector) -> Reader {
        self.0.log.read(start, selector)
    }

    /// Starts to watch for the stream's deletion.
    pub fn watch(&self) -> Watch {
        self.0.log.watch()
    }

    /// What there is to read.
    pub fn extent(&self) -> Extent {
        self.0.log.extent()
    }

    /// Joins the single active consumers of that name. `partition` is the stream's place in the
    /// super stream that they read.
    pub fn join(&self, name: &str, partition: Option<usize>) -> Result<Member> {
        if name.is_empty() {
            return Err(
                ErrorKind::PreconditionFailed.because("a single active consumer needs a name")
            );
        }
        Member::join(&self.0, checked(name)?, partition).ok_or_else(|| {
            let text = format!("the consumers named '{name}' disagree on their super stream");
            ErrorKind::PreconditionFailed.because(text)
        })
    }

    /// Stores an offset under a name.
    pub fn store_offset(&self, name: &str, offset: u64) -> Result<()> {
        self.0.log.store_offset(self.0.now_ms(), &checked(name)?.into(), offset);
        Ok(())
    }

    /// The offset that was last stored under a name, once that is on disk.
    pub async fn stored_offset(&self, name: &str) -> Result<Option<u64>> {
        self.when_committed(self.0.log.stored_offset(name)).await
    }

    /// The highest publishing id of the publishers of that name, once that is on disk.
    pub async fn sequence(&self, name: &str) -> Result<Option<u64>> {
        self.when_committed(self.0.log.sequence(name)).await
    }

    async fn when_committed<T>(&self, (value, position): (T, Position)) -> Result<T> {
        self.0.services.store.committed(position).await?;
        Ok(value)
    }
}

impl Publisher {
    pub(crate) fn new(
        stream: Arc<Stream>,
        stream_name: &str,
        name: &str,
        grant_generation: u64,
    ) -> Result<Self> {
        let name = Some(checked(name)?).filter(|name| !name.is_empty()).map(Arc::from);
        Ok(Self { stream, stream_name: stream_name.into(), name, grant_generation })
    }

    /// The name of its stream.
    pub fn stream(&self) -> &Arc<str> {
        &self.stream_name
    }

    /// Its own name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Starts to watch for the stream's deletion.
    pub fn watch(&self) -> Watch {
        self.stream.log.watch()
    }

    pub(crate) fn append(&self, bytes: usize, fill: impl FnOnce(&mut Appender<'_>)) -> Position {
        self.stream.log.append(self.stream.now_ms(), self.name.as_ref(), bytes, fill)
    }
}

fn checked(name: &str) -> Result<&str> {
    if name.len() <= MAX_REFERENCE_BYTES {
        return Ok(name);
    }
    let text = format!(
        "a reference is {} bytes long, over the limit of {MAX_REFERENCE_BYTES}",
        name.len()
    );
    Err(ErrorKind::PreconditionFailed.because(text))
}
