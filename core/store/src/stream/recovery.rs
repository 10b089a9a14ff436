//! Finding the streams at boot. Of each segment only the start is read, and of the last also what
//! follows its last mark.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::chunk::Kind;
use super::commit::Scribe;
use super::intake::Intake;
use super::segment::{self, CHUNKS, Mark, SegmentFiles, UNBORN};
use super::shelf::{Segment, Shelf};
use super::{Context, StreamLog};
use crate::StoreError;
use crate::disk::Access;
use crate::error::AtPath;

pub(super) fn recover_all(
    context: &Arc<Context>,
) -> Result<BTreeMap<u64, Arc<StreamLog>>, StoreError> {
    let (disk, dir) = (&context.files.disk, segment::dir(&context.files));
    disk.create_dir(&dir).at(&dir)?;
    let mut found = BTreeMap::<u64, Vec<u64>>::new();
    for name in disk.list(&dir).at(&dir)? {
        match segment::parse_name(&name) {
            Some((stream, number, CHUNKS)) => found.entry(stream).or_default().push(number),
            Some((_, _, UNBORN)) => disk.remove(&dir.join(&name)).at(&dir)?,
            _ => {}
        }
    }
    // A process that was killed may have left names that are not on disk yet.
    segment::sync_dir(&context.files)?;
    found.into_iter().map(|(id, numbers)| Ok((id, recover(context, id, numbers)?))).collect()
}

fn recover(
    context: &Arc<Context>,
    stream: u64,
    mut numbers: Vec<u64>,
) -> Result<Arc<StreamLog>, StoreError> {
    numbers.sort_unstable();
    let (mut shelf, mut scribe) = (Shelf::default(), Scribe::default());
    for number in numbers.iter().copied() {
        let files = SegmentFiles { files: &context.files, stream, number };
        let mut scanner = files.scan(Access::Direct, 0, None)?;
        let mut segment = Segment { number, start: scanner.read_start()?, len: scanner.end };
        if Some(&number) == numbers.last() {
            segment.len = replay(files, segment.start, &mut scribe)?;
            scribe.segment = Some(segment);
        }
        shelf.put(segment);
    }
    let Scribe { next_offset, timestamp_ms, .. } = scribe;
    (shelf.next_offset, shelf.timestamp_ms) = (next_offset, timestamp_ms);
    shelf.last_chunk = scribe.tracking.last_chunk;
    let tracking = scribe.tracking.clone();
    let intake = Intake { next_offset, timestamp_ms, tracking, ..Intake::default() };
    Ok(StreamLog::new(stream, context, (scribe, intake, shelf)))
}

/// Follows the last segment to its last whole chunk, cuts it there, and returns its length.
fn replay(files: SegmentFiles<'_>, start: Mark, scribe: &mut Scribe) -> Result<u64, StoreError> {
    let mut marks = files.read_marks()?;
    let from = marks.last().unwrap_or(&start).position;
    let mut scanner = files.scan(Access::Direct, from, None)?;
    let (mut position, indexed) = (from, marks.len());
    while let chunks = scanner.next_chunks()?
        && !chunks.is_empty()
    {
        for chunk in chunks {
            let changes = chunk.tracking().ok_or_else(|| scanner.damage())?;
            if chunk.is(Kind::Snapshot) {
                scribe.tracking.last_chunk = changes.last_chunk;
                scribe.note_snapshot(&chunk, position);
                marks.extend((position > from).then(|| Mark::of(&chunk, position)));
            }
            scribe.follow(&chunk, &changes);
            position += chunk.stored().len() as u64;
        }
    }
    if position == from {
        // A mark points only at what was synced, so this is no torn write.
        return Err(scanner.damage());
    } else if !scanner.is_at_end()? {
        let (path, bytes) = (scanner.path.display(), scanner.end - position);
        tracing::warn!("{path}: dropping {bytes} bytes that were not written whole");
    }
    scribe.unfinished_page = scanner.truncate()?;
    if marks.len() > indexed {
        files.write_marks(indexed, &marks[indexed..])?;
    }
    scribe.indexed = marks.len();
    Ok(position)
}
