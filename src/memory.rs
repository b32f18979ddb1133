//! Allocation that fails with an error. Rust's own aborts the process, so whatever grows with the
//! input is allocated here or with `try_reserve`.

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// Pages that are never written cost nothing, so a buffer may be sized for its worst case.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::Memory)
}

pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len)?;
    Ok(items)
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = with_capacity(items.len())?;
    all.extend(items);
    Ok(all)
}

#[inline]
pub fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    items.try_reserve(1)?;
    items.push(item);
    Ok(())
}

/// Makes a scratch buffer at least `len` long. If it has to grow, its contents become zeros.
#[inline]
pub fn provide<T: Zeroable>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    if buffer.len() < len {
        *buffer = Vec::new();
        *buffer = zeroed(len)?;
    }
    Ok(())
}
