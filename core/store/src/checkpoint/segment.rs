//! Writes one segment: the payloads of any number of lanes, packed end to end.

use std::sync::Arc;

use foldhash::HashMap;

use super::plan::Move;
use crate::StoreError;
use crate::block::{Extent, Places};
use crate::disk::{AlignedBuf, PAGE};
use crate::error::AtPath;
use crate::files::{CONTENTS_START, DataFile, Files, Kind};
use crate::payload::{self, PayloadBuf};

/// How much is read, and held in memory, at a time.
const STEP_BYTES: usize = 2 << 20;

/// Writes and syncs the live messages of each move, and returns where each move's payload lies.
pub(super) fn write(
    files: &Files,
    segment: &Arc<DataFile>,
    moves: &[Move],
) -> Result<Vec<Arc<Extent>>, StoreError> {
    let path = files.path(Kind::Segment, segment.number);
    let file = files.create(Kind::Segment, &path)?;
    let (distinct, copy_of_move) = distinct(moves);
    let mut copies = Vec::with_capacity(distinct.len());
    let (mut unwritten, mut offset) = (AlignedBuf::default(), CONTENTS_START);
    let mut rest = &distinct[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let in_step = rest.iter().take_while(|moved| {
            bytes += moved.source_bytes;
            bytes <= STEP_BYTES
        });
        let step;
        (step, rest) = rest.split_at(in_step.count().max(1));
        for PayloadBuf { bytes, summary } in gather(files, step)? {
            let at = offset + unwritten.len() as u64;
            copies.push(Extent::new(segment, at, crc32fast::hash(&bytes), summary));
            unwritten.extend_from_slice(&bytes);
        }
        if rest.is_empty() {
            unwritten.pad_to_page();
        }
        let whole_pages = unwritten.len() / PAGE * PAGE;
        file.write_at(offset, &unwritten[..whole_pages]).at(&path)?;
        unwritten.advance(whole_pages);
        offset += whole_pages as u64;
    }
    file.sync().at(&path)?;
    files.sync_dir(Kind::Segment)?;
    Ok(copy_of_move.into_iter().map(|copy| copies[copy].clone()).collect())
}

/// The moves that give different payloads, and for each of `moves` which of those it equals.
fn distinct(moves: &[Move]) -> (Vec<&Move>, Vec<usize>) {
    let mut distinct = Vec::new();
    let mut seen: HashMap<Vec<(*const Extent, u64, &Places)>, usize> = HashMap::default();
    let copy_of_move = moves.iter().map(|moved| {
        let mut copy = distinct.len();
        if moved.shared {
            let recipe = moved.sources.iter().map(|(base, block)| {
                (Arc::as_ptr(&block.extent), base - moved.base(), &block.live)
            });
            copy = *seen.entry(recipe.collect()).or_insert(copy);
        }
        if copy == distinct.len() {
            distinct.push(moved);
        }
        copy
    });
    let copy_of_move = copy_of_move.collect();
    (distinct, copy_of_move)
}

fn gather(files: &Files, moves: &[&Move]) -> Result<Vec<PayloadBuf>, StoreError> {
    let mut payloads: Vec<_> =
        moves.iter().map(|moved| PayloadBuf::with_capacity(moved.source_bytes)).collect();
    let mut sources = Vec::new();
    for (target, moved) in moves.iter().enumerate() {
        let shifted = moved.sources.iter().map(|(base, block)| (base - moved.base(), block));
        sources.extend(shifted.map(|(shift, block)| (target, shift as u16, block)));
    }
    let extents: Vec<_> = sources.iter().map(|(_, _, block)| &*block.extent).collect();
    files.read(&extents, |source, bytes| {
        let (target, shift, block) = sources[source];
        let alive = payload::entries(bytes).filter(|(place, _)| block.live.contains(*place));
        alive.for_each(|(place, stored)| payloads[target].push(place + shift, stored));
        Some(())
    })?;
    Ok(payloads)
}
