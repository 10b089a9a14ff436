//! The checkpoint's database: facts, and a row for each block in a segment.

use std::io;
use std::path::Path;

use redb::{BackendError, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::block::{Block, Places};
use crate::disk::{Access, File};
use crate::error::AtPath;
use crate::files::{Files, Kind};
use crate::index::Key;
use crate::log::record::FactChange;
use crate::payload::Summary;
use crate::recovery::Fact;
use crate::{FORMAT_VERSION, Lane, StoreError};

const FILE_NAME: &str = "checkpoint.redb";
const CACHE_BYTES: usize = 1 << 20;

const HEADER: TableDefinition<&str, u64> = TableDefinition::new("header");
const FACTS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("facts");
const BLOCKS: TableDefinition<(u64, u64, u64), &[u8]> = TableDefinition::new("blocks");

/// A block in a segment, as postcard encodes it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
    pub(crate) checksum: u32,
    pub(crate) summary: Summary,
    pub(crate) live: Places,
}

impl Row {
    pub(crate) fn of(Block { extent, live }: &Block) -> Self {
        let (segment, offset) = (extent.file.number, extent.offset);
        Self {
            segment,
            offset,
            checksum: extent.checksum,
            summary: extent.summary,
            live: live.clone(),
        }
    }
}

pub(crate) struct Header {
    pub(crate) salt: u64,
    pub(crate) generation: u64,
}

pub(crate) struct Database(redb::Database);

impl Database {
    /// Opens the database, or makes one for a data directory that holds no messages.
    pub(crate) fn open(files: &Files) -> Result<(Self, Header), StoreError> {
        let path = files.root.join(FILE_NAME);
        let file = match files.disk.open(&path, Access::Cached) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Self::create(files, &path);
            }
            opened => opened.at(&path)?,
        };
        let database = Self::on(file)?;
        let header = database.header(&path)?;
        Ok((database, header))
    }

    pub(crate) fn for_each_row(&self, mut visit: impl FnMut(Key, Row)) -> Result<(), StoreError> {
        let blocks = self.0.begin_read().or_fault()?.open_table(BLOCKS).or_fault()?;
        for entry in blocks.iter().or_fault()? {
            let (key, row) = entry.or_fault()?;
            let (queue, part, base) = key.value();
            visit((Lane { queue, part }, base), postcard::from_bytes(row.value()).or_fault()?);
        }
        Ok(())
    }

    /// All facts, ordered by key.
    pub(crate) fn facts(&self) -> Result<Vec<Fact>, StoreError> {
        let facts = self.0.begin_read().or_fault()?.open_table(FACTS).or_fault()?;
        let entries = facts.iter().or_fault()?.map(|entry| {
            entry.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())).or_fault()
        });
        entries.collect()
    }

    /// Durably records that the logs up to `generation` are replaced by these changes.
    pub(crate) fn commit<'a>(
        &self,
        generation: u64,
        rows: &[(Key, Option<Row>)],
        changes: impl Iterator<Item = FactChange<'a>>,
    ) -> Result<(), StoreError> {
        let transaction = self.0.begin_write().or_fault()?;
        transaction.open_table(HEADER).or_fault()?.insert("generation", generation).or_fault()?;

        let mut blocks = transaction.open_table(BLOCKS).or_fault()?;
        for ((lane, base), row) in rows {
            let key = (lane.queue, lane.part, *base);
            match row {
                Some(row) => blocks.insert(key, &*postcard::to_stdvec(row).or_fault()?),
                None => blocks.remove(key),
            }
            .or_fault()?;
        }

        let mut facts = transaction.open_table(FACTS).or_fault()?;
        for change in changes {
            match change {
                FactChange::Put { key, value } => facts.insert(key, value).map(drop),
                FactChange::Remove { key } => facts.remove(key).map(drop),
                FactChange::RemovePrefix { prefix } => match first_key_after(prefix) {
                    Some(end) => facts.retain_in(prefix..&end[..], |_, _| false),
                    None => facts.retain_in(prefix.., |_, _| false),
                },
            }
            .or_fault()?;
        }
        drop((blocks, facts));
        transaction.commit().or_fault()
    }

    /// Builds the file under another name, so that a crash leaves a whole database or none.
    fn create(files: &Files, path: &Path) -> Result<(Self, Header), StoreError> {
        if !files.list(Kind::Log)?.is_empty() || !files.list(Kind::Segment)?.is_empty() {
            return Err(StoreError::Missing { path: path.to_owned() });
        }
        let unfinished = path.with_extension("new");
        let database = Self::on(files.disk.create(&unfinished, Access::Cached).at(&unfinished)?)?;
        let header = Header { salt: rand::random(), generation: 0 };
        let transaction = database.0.begin_write().or_fault()?;
        let mut table = transaction.open_table(HEADER).or_fault()?;
        for (name, value) in
            [("format", FORMAT_VERSION.into()), ("salt", header.salt), ("generation", 0)]
        {
            table.insert(name, value).or_fault()?;
        }
        drop(table);
        transaction.open_table(FACTS).or_fault()?;
        transaction.open_table(BLOCKS).or_fault()?;
        transaction.commit().or_fault()?;
        files.disk.rename(&unfinished, path).at(path)?;
        files.disk.sync_dir(&files.root).at(&files.root)?;
        Ok((database, header))
    }

    fn on(file: Box<dyn File>) -> Result<Self, StoreError> {
        let mut builder = redb::Database::builder();
        builder.set_cache_size(CACHE_BYTES).create_with_backend(Backend(file)).or_fault().map(Self)
    }

    fn header(&self, path: &Path) -> Result<Header, StoreError> {
        let table = self.0.begin_read().or_fault()?.open_table(HEADER).or_fault()?;
        let get = |name: &str| {
            let value = table.get(name).or_fault()?.map(|value| value.value());
            value.ok_or_else(|| StoreError::Database(format!("its header lacks `{name}`")))
        };
        match get("format")? as u32 {
            FORMAT_VERSION => Ok(Header { salt: get("salt")?, generation: get("generation")? }),
            found => Err(StoreError::NewerFormat { path: path.to_owned(), found }),
        }
    }
}

/// The lowest key above all that start with `prefix`.
fn first_key_after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

trait OrFault<T> {
    fn or_fault(self) -> Result<T, StoreError>;
}

impl<T, E: std::error::Error> OrFault<T> for Result<T, E> {
    fn or_fault(self) -> Result<T, StoreError> {
        self.map_err(|error| StoreError::Database(error.to_string()))
    }
}

/// Puts redb on the store's own disk trait.
#[derive(Debug)]
struct Backend(Box<dyn File>);

impl redb::StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if self.0.read_at(offset, out)? < out.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.resize(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.0.write_at(offset, data)?)
    }
}
