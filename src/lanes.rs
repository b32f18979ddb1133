//! Vector lanes: the instruction set, chosen at run time, and the arithmetic that kernels share.
//!
//! Nothing here fuses a multiply with an add, so every instruction set gives the same bits.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, f64x2, f64x8, i64x8, u32x8};

/// 64-bit lanes in the vectors that kernels are written over.
pub const LANES: usize = 8;
/// Buffers are this much longer than their contents, so that kernels work on whole vectors.
pub const PADDING: usize = 32;

/// The best instructions that this processor has, or fewer if `TREERS_SIMD` is `off` or `avx2`.
pub static LEVEL: LazyLock<Level> =
    LazyLock::new(|| match std::env::var("TREERS_SIMD").as_deref() {
        Ok("off") => Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
        _ => Level::new(),
    });

/// Runs a kernel with the instructions of [`LEVEL`]. Compiling kernels for each instruction set is
/// most of the build's time, so x86-64 has no copy for SSE4.2.
macro_rules! dispatch {
    ($simd:pat => $kernel:expr) => {
        match *$crate::lanes::LEVEL {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(token @ $simd) => $crate::lanes::out_of_line!(token, $kernel),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(token @ $simd) => $crate::lanes::out_of_line!(token, $kernel),
            _ => $crate::lanes::at_baseline!(token @ $simd => $crate::lanes::out_of_line!(token, $kernel)),
        }
    };
}

/// Runs a kernel in line, with the instructions that every processor of the architecture has.
macro_rules! at_baseline {
    ($simd:pat => $kernel:expr) => {{
        let level = fearless_simd::Level::baseline();
        #[cfg(target_arch = "x86_64")]
        let result = {
            let $simd = level.as_sse2().expect("x86-64 has SSE2");
            $kernel
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $kernel);
        result
    }};
}

/// Makes a kernel a function of its own, compiled once for the instruction set of `simd` however
/// many callers it has. Vector code that is not wrapped in this is copied into each of them.
macro_rules! out_of_line {
    ($simd:expr, $kernel:expr) => {{
        // It is declared at each use so that the modules' kernels compile in parallel.
        #[inline(never)]
        fn call<S: fearless_simd::Simd, R>(simd: S, kernel: impl FnOnce() -> R) -> R {
            simd.vectorize(kernel)
        }
        call(
            $simd,
            #[inline(always)]
            || $kernel,
        )
    }};
}

pub(crate) use {at_baseline, dispatch, out_of_line};

/// Floats near this one are spaced exactly 1 apart, so its low bits hold an integer.
pub const ROUNDER: f64 = (3u64 << 51) as f64;

/// The nearest integers to floats under 2^51 in size.
#[inline(always)]
pub fn round<S: Simd>(values: f64x8<S>) -> i64x8<S> {
    (values + ROUNDER).bitcast::<i64x8<S>>() - ROUNDER.to_bits() as i64
}

#[inline(always)]
pub fn widen<S: Simd>(simd: S, keys: &[u32; LANES]) -> i64x8<S> {
    let (low, high) = u32x8::load_array(simd, *keys).widen();
    low.combine(high).bitcast()
}

/// The sum of the lanes, in an order that is the same for every instruction set.
#[inline(always)]
pub fn total<S: Simd>(lanes: f64x8<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

/// The whole vectors that cover the first `len` items.
#[inline(always)]
pub fn vectors<T>(items: &mut [T], len: usize) -> std::slice::IterMut<'_, [T; LANES]> {
    items[..len.next_multiple_of(LANES)].as_chunks_mut().0.iter_mut()
}

/// The positions of a word's set bits, rising.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        at
    })
}

/// Converts integers under 2^51 in size. Before AVX-512, x86 has no instruction for it.
#[inline(always)]
pub fn to_floats<S: Simd>(integers: i64x8<S>) -> f64x8<S> {
    (integers + ROUNDER.to_bits() as i64).bitcast::<f64x8<S>>() - ROUNDER
}

/// The natural logarithm of positive, normal floats, to within about two units in the last place.
#[inline(always)]
pub fn ln_lanes<S: Simd, V: SimdFloat<S, Element = f64, Bits: SimdInt<S, Element = u64>>>(
    simd: S,
    x: V,
) -> V {
    // x = m 2^e with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
    let low = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits() + (1f64.to_bits() - low);
    let exponent = V::from_bits((shifted >> 52) + ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let mantissa = V::from_bits((shifted & ((1 << 52) - 1)) + low);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let square = z * z;
    // Alternate terms are summed side by side, which halves the chain.
    let (fourth, mut series) =
        (square * square, [V::splat(simd, 2.0 / 19.0), V::splat(simd, 2.0 / 21.0)]);
    for odd in [15.0, 11.0, 7.0, 3.0] {
        series = [series[0] * fourth + 2.0 / odd, series[1] * fourth + 2.0 / (odd + 2.0)];
    }
    exponent * std::f64::consts::LN_2 + z * ((series[0] + series[1] * square) * square + 2.0)
}

pub fn ln(x: f64) -> f64 {
    at_baseline!(simd => ln_lanes(simd, f64x2::splat(simd, x))[0])
}

pub fn log2(x: f64) -> f64 {
    ln(x) * std::f64::consts::LOG2_E
}

/// The exponential, to within about two units in the last place. Arguments are held to within 700
/// of zero, so that every result is a normal float.
#[inline(always)]
pub fn exp_lanes<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    // x = k ln 2 + r. The high part of ln 2 ends in zeros, so its product with k is exact.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let x = x.max(-700.0).min(700.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * LN_2[0] - (shifted - ROUNDER) * LN_2[1];
    // Taylor's series, with its even and odd terms summed side by side.
    let (square, mut factorial) = (r * r, 6_227_020_800.0);
    let (mut even, mut odd) =
        (f64x8::splat(simd, 13.0 / factorial), f64x8::splat(simd, 1.0 / factorial));
    for power in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        factorial /= (power + 1.0) * (power + 2.0);
        (even, odd) = (even * square + power / factorial, odd * square + 1.0 / factorial);
    }
    f64x8::from_bits((even + odd * r).to_bits() + (shifted.to_bits() << 52))
}

pub fn exp_each(values: &mut [f64]) {
    let (whole, rest) = values.as_chunks_mut();
    let mut last = std::array::from_fn(|at| *rest.get(at).unwrap_or(&0.0));
    dispatch!(simd => for values in whole.iter_mut().chain([&mut last]) {
        *values = *exp_lanes(simd, f64x8::load_array(simd, *values));
    });
    rest.copy_from_slice(&last[..rest.len()]);
}

pub fn exp(mut x: f64) -> f64 {
    exp_each(std::slice::from_mut(&mut x));
    x
}

/// The greatest power of two that is at most a positive, normal `x`. Scaling by one is exact.
pub fn power_of_two(x: f64) -> f64 {
    f64::from_bits(x.to_bits() >> 52 << 52)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn logarithm_and_exponential_match_the_standard_ones() {
        let mut random = Random::new(0, 0);
        for _ in 0..10_000 {
            let x = (0.5 + random.unit()) * 2f64.powi(random.below(120) as i32 - 60);
            assert!((ln(x) - x.ln()).abs() <= 6e-16 * x.ln().abs(), "{x}");
            let x = 1400.0 * (random.unit() - 0.5);
            assert!((exp(x) - x.exp()).abs() <= 6e-16 * x.exp(), "{x}");
        }
        assert_eq!((ln(1.0), exp(0.0)), (0.0, 1.0));
    }
}
