//! An exponential and a logarithm for gradients and losses, in half the time of those in
//! [`crate::lanes`]. They are good to 11 digits, and gradients are stored to 7.
//!
//! Each polynomial interpolates its function at the Chebyshev points of its range. It is evaluated by
//! Estrin's scheme, which has shorter chains of dependent steps than Horner's.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::lanes::ROUNDER;

/// `e^x`, for `x ≤ 0`. It is at least `e^-700`.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    /// `(e^r - 1) / r`, for `|r| ≤ ln 2 / 2`.
    const C: [f64; 8] = [
        0.9999999999955093,
        0.4999999999995516,
        0.16666666786303375,
        0.04166666678623017,
        0.008333283539772456,
        0.001388883911644585,
        0.000199075687478496,
        2.4867867340637677e-05,
    ];
    // x = k ln 2 + r
    let x = x.max(-700.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * std::f64::consts::LN_2;
    let square = r * r;
    let low = (r * C[1] + C[0]) + (r * C[3] + C[2]) * square;
    let high = (r * C[5] + C[4]) + (r * C[7] + C[6]) * square;
    let exp_r = (low + high * (square * square)) * r + 1.0;
    f64x8::from_bits(exp_r.to_bits() + (shifted.to_bits() << 52))
}

/// `ln(1 + x)`, for `x` from 0 to 1.
#[inline(always)]
pub fn ln_1p_of_fraction<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    /// `2 atanh(z) / z`, in `z²`, for `z ≤ 1 / 3`.
    const C: [f64; 7] = [
        2.0000000000048668,
        0.666666662378994,
        0.40000061423023553,
        0.2856814569766273,
        0.22305128379158284,
        0.17122528767844514,
        0.21860592449164482,
    ];
    let z = x / (x + 2.0);
    // Squares of less than this add nothing, and their powers would be slow subnormal numbers.
    let s = (z * z).max(1e-20);
    let square = s * s;
    let low = (s * C[1] + C[0]) + (s * C[3] + C[2]) * square;
    let high = (s * C[5] + C[4]) + square * C[6];
    z * (low + high * (square * square))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::dispatch;
    use crate::random::Random;

    #[test]
    fn both_are_good_to_eleven_digits() {
        let mut random = Random::new(0, 0);
        for _ in 0..10_000 {
            let x = -700.0 * random.unit().powi(6);
            let exp = dispatch!(simd => exp_of_negative(f64x8::splat(simd, x))[0]);
            assert!((exp / x.exp() - 1.0).abs() < 1e-11, "{x}");
            let ln = dispatch!(simd => ln_1p_of_fraction(f64x8::splat(simd, exp))[0]);
            assert!((ln / exp.ln_1p() - 1.0).abs() < 1e-11, "{exp}");
        }
        assert_eq!(dispatch!(simd => exp_of_negative(f64x8::splat(simd, 0.0))[0]), 1.0);
    }
}
