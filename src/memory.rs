//! Allocation that fails with an error. Rust's own aborts the process, so whatever grows with the
//! input is allocated here or with `try_reserve`, and [`Cushioned`] covers the many small things.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// Address space that is set aside and never written, so that it takes no memory. It is less than
/// one of glibc's 64 MB arenas, or the first thread to run out would take all of it for itself.
const CUSHION: Layout = Layout::new::<[u8; 48 << 20]>();
static HELD: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static SHORTAGES: AtomicUsize = AtomicUsize::new(0);
static RELEASING: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, which gives up a cushion when memory runs out. Work then has room to
/// reach its next check, and to fail there.
pub struct Cushioned;

impl Cushioned {
    /// Sets the cushion aside again if need be, and counts the times that memory has run out.
    pub fn restore() -> usize {
        if HELD.load(SeqCst).is_null() {
            // SAFETY: the layout is not empty.
            Self::replace(unsafe { System.alloc(CUSHION) });
        }
        Self::shortages()
    }

    pub fn shortages() -> usize {
        SHORTAGES.load(SeqCst)
    }

    fn replace(cushion: *mut u8) {
        let old = HELD.swap(cushion, SeqCst);
        if !old.is_null() {
            // SAFETY: it came from `restore`, and the swap gave it to this thread alone.
            unsafe { System.dealloc(old, CUSHION) };
        }
    }

    #[inline]
    fn retry(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let first = allocate();
        if !first.is_null() || size > CUSHION.size() / 2 {
            return first;
        }
        SHORTAGES.fetch_add(1, SeqCst);
        RELEASING.fetch_add(1, SeqCst);
        Self::replace(std::ptr::null_mut());
        RELEASING.fetch_sub(1, SeqCst);
        // Threads run out together, and another may not yet have freed the cushion that it took.
        while RELEASING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
        allocate()
    }
}

// SAFETY: every call goes to the system's allocator as it came, and one that fails changes nothing.
unsafe impl GlobalAlloc for Cushioned {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        Self::retry(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        Self::retry(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        Self::retry(size, || unsafe { System.realloc(old, layout, size) })
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(old, layout) }
    }
}

/// Pages that are never written cost nothing, so a buffer may be sized for its worst case.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::Memory)
}

/// For a large table that is read at random. Huge pages spare it most misses of the TLB.
pub fn zeroed_in_huge_pages<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    zeroed(len).map(in_huge_pages)
}

/// Asks for huge pages for all of a list's room that is not yet written. They are also cheaper to
/// fill for the first time.
pub fn in_huge_pages<T>(items: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = items.as_ptr() as usize;
        let first = start.next_multiple_of(HUGE_PAGE);
        let end = start + items.capacity() * size_of::<T>();
        let bytes = end.saturating_sub(first) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies within `items`, and this advice does not change its contents.
            unsafe { libc::madvise(first as *mut _, bytes, libc::MADV_HUGEPAGE) };
        }
    }
    items
}

/// Fails unless there is room for `len` items in one piece. It keeps none.
pub fn check_room<T>(len: usize) -> Result<()> {
    std::hint::black_box(with_capacity::<T>(len)?);
    Ok(())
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

/// Starts fetching an address into cache. Any address will do, since nothing is read.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}
