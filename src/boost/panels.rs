//! Searching the histograms of two sibling leaves. Each panel is merged, subtracted and scanned
//! while it is in cache.

use fearless_simd::Simd;

use super::Params;
use super::binning::Group;
use super::histogram::Cell;
use super::scan::{Candidate, Scan};
use super::shards::{LEAST_SHARED_WORK, Setting, Shards};
use crate::error::Result;
use crate::lanes::dispatch;
use crate::memory::prefetch;

/// Each panel's best splits of the leaf just summed and of its sibling, whose histogram is still
/// their parent's. A leaf that may be split has a scan, and perhaps is `allowed` only some columns.
pub fn search(
    shards: &Shards,
    leaves: &mut [(usize, Vec<Cell>)],
    scans: &[Option<Scan>; 2],
    allowed: [Option<&[bool]>; 2],
    params: &Params,
) -> Result<Vec<[Option<Candidate>; 2]>> {
    let (Setting { binning, job, .. }, (summed, parent)) = (shards.setting, leaves.split_at_mut(1));
    let parent = parent.first_mut().map_or(&mut [][..], |parent| &mut parent.1);
    let parts = binning.parts(&mut summed[0].1).zip(binning.parts(parent)).zip(&binning.panels);
    job.map_if(binning.cells >= LEAST_SHARED_WORK, parts, |(cells, group)| {
        let (mut scans, rules) = (scans.clone(), (allowed, params));
        dispatch!(simd => scan_panel(simd, shards, group, cells, &mut scans, rules));
        Ok(scans.map(|scan| scan?.best))
    })
}

#[inline(always)]
fn scan_panel<S: Simd>(
    simd: S,
    shards: &Shards,
    group: &Group,
    (own, sibling): (&mut [Cell], &mut [Cell]),
    scans: &mut [Option<Scan>; 2],
    (allowed, params): ([Option<&[bool]>; 2], &Params),
) {
    let columns = &shards.setting.binning.columns[group.columns.clone()];
    let first = columns[0].cells.start;
    for (at, column) in group.columns.clone().zip(columns) {
        let cells = column.cells.start - first..column.cells.end - first;
        let own = &mut own[cells.clone()];
        for other in &shards.others {
            let pairs = own.iter_mut().zip(&other[column.cells.clone()]);
            pairs.for_each(|(own, other)| *own = *own + *other);
        }
        // The next column arrives from memory while this one is scanned.
        for ahead in (cells.end..cells.end + cells.len()).step_by(4) {
            prefetch(sibling.as_ptr().wrapping_add(ahead));
            prefetch(own.as_ptr().wrapping_add(ahead - cells.start));
        }
        let sibling = sibling.get_mut(cells).unwrap_or_default();
        sibling.iter_mut().zip(&*own).for_each(|(cell, own)| *cell = *cell - *own);
        for ((scan, allowed), cells) in scans.iter_mut().zip(allowed).zip([own, sibling]) {
            if let Some(scan) = scan
                && allowed.is_none_or(|allowed| allowed[column.rank])
            {
                scan.column(simd, (at, column), cells, params.direction(column.position));
            }
        }
    }
}
