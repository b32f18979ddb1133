//! The answers that shards give: how each merges, and how it is sent.

use std::ops::Add;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::cell::Cell;
use super::request::{Answer, Context};
use super::scratch::Histogram;
use super::sparse_sums::Entry;
use super::wire::{encode, garbled, take};
use crate::error::Result;
use crate::memory::{collect, with_capacity};
use crate::validation::outliers::Extremes;

pub fn add_to<T: Copy + Add<Output = T>>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + term);
}

fn read_array<T: Pod>(bytes: &[u8]) -> Result<Vec<T>> {
    collect(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned))
}

impl Answer for () {
    fn merge(&mut self, _: Self, _: Context) -> Result<()> {
        Ok(())
    }

    fn into_bytes(self, _: Context) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn from_bytes(_: &[u8], _: Context) -> Result<Self> {
        Ok(())
    }
}

/// Arrays of integer sums add element by element.
impl<T: Pod + Send + Add<Output = T>> Answer for Vec<T> {
    fn merge(&mut self, other: Self, _: Context) -> Result<()> {
        add_to(self, &other);
        Ok(())
    }

    fn into_bytes(self, _: Context) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self).to_vec())
    }

    fn from_bytes(bytes: &[u8], _: Context) -> Result<Self> {
        read_array(bytes)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct TargetSummary {
    pub extremes: Extremes,
    /// The rows in each class. Numeric targets count as one class.
    pub class_counts: Vec<u64>,
}

impl Answer for TargetSummary {
    fn merge(&mut self, other: Self, _: Context) -> Result<()> {
        add_to(&mut self.class_counts, &other.class_counts);
        self.extremes = std::mem::take(&mut self.extremes).merge(other.extremes);
        Ok(())
    }

    fn into_bytes(self, _: Context) -> Result<Vec<u8>> {
        encode(Vec::new(), &self)
    }

    fn from_bytes(mut bytes: &[u8], _: Context) -> Result<Self> {
        take(&mut bytes)
    }
}

/// A histogram for each leaf that was asked for.
#[derive(Default)]
pub struct Histograms(pub SmallVec<Histogram, 1>);

impl Answer for Histograms {
    fn merge(&mut self, other: Self, _: Context) -> Result<()> {
        self.0.iter_mut().zip(other.0).for_each(|(sums, other)| add_to(sums, &other));
        Ok(())
    }

    fn into_bytes(self, Context { binning, .. }: Context) -> Result<Vec<u8>> {
        let mut bytes = with_capacity(self.0.len() * binning.cells * size_of::<Cell>())?;
        self.0.iter().for_each(|cells| bytes.extend_from_slice(bytemuck::cast_slice(cells)));
        Ok(bytes)
    }

    fn from_bytes(bytes: &[u8], Context { binning, scratch, .. }: Context) -> Result<Self> {
        let read = |bytes: &[u8]| {
            let mut histogram = scratch.histogram(binning)?;
            bytemuck::cast_slice_mut(&mut histogram).copy_from_slice(bytes);
            Ok(histogram)
        };
        let each = bytes.chunks_exact(binning.cells * size_of::<Cell>());
        each.map(read).collect::<Result<_>>().map(Self)
    }
}

/// A list of entries for each sparse group and leaf that was asked for.
#[derive(Default)]
pub struct SparseLists(pub Vec<SparseList>);

pub struct SparseList {
    pub entries: Vec<Entry>,
    /// Whether merging may have left several entries for one cell.
    pub has_repeats: bool,
}

impl Answer for SparseLists {
    fn merge(&mut self, other: Self, _: Context) -> Result<()> {
        for (list, SparseList { entries, .. }) in self.0.iter_mut().zip(other.0) {
            list.entries.try_reserve(entries.len())?;
            list.entries.extend(entries);
            list.has_repeats = true;
        }
        Ok(())
    }

    /// Each cell is sent once, so that traffic does not grow with a worker's number of shards.
    fn into_bytes(self, Context { binning, job, scratch, .. }: Context) -> Result<Vec<u8>> {
        let groups = 0..binning.sparse_groups.len();
        let cells = groups.map(|group| binning.sparse_cells(group)).max().unwrap_or(0);
        let lists = job.map(self.0, |SparseList { entries, has_repeats }| match has_repeats {
            true => scratch.compactors.with(|own| own.compact_list(&entries, cells)),
            false => Ok(entries),
        })?;
        let mut bytes = encode(Vec::new(), &Vec::from_iter(lists.iter().map(Vec::len)))?;
        bytes.try_reserve_exact(lists.iter().map(|list| size_of_val(&list[..])).sum())?;
        lists.iter().for_each(|list| bytes.extend_from_slice(bytemuck::cast_slice(list)));
        Ok(bytes)
    }

    fn from_bytes(mut bytes: &[u8], _: Context) -> Result<Self> {
        let lengths: Vec<usize> = take(&mut bytes)?;
        let read = |len: usize| {
            let own = bytes.split_off(..len * size_of::<Entry>()).ok_or_else(garbled)?;
            Ok(SparseList { entries: read_array(own)?, has_repeats: false })
        };
        lengths.into_iter().map(read).collect::<Result<_>>().map(Self)
    }
}
