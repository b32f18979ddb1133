//! Monotone constraints. A split on a constrained column must put its children's values in order,
//! and the value between them then bounds everything below each.

/// The least and greatest value that a node may have.
pub type Bounds = [f64; 2];

pub const UNBOUNDED: Bounds = [f64::NEG_INFINITY, f64::INFINITY];

/// What a cut's sides must keep to, in a node's own scale.
#[derive(Clone, Copy)]
pub struct Constraint {
    /// 1 if the right side's value must be the greater, and -1 if the left's.
    pub direction: f64,
    pub bounds: Bounds,
    /// How far rounding may have moved a value.
    pub slack: f64,
}

impl Constraint {
    #[inline(always)]
    pub fn allows(&self, left: f64, right: f64) -> bool {
        ((right - left) * self.direction >= -self.slack)
            & (left.min(right) >= self.bounds[0] - self.slack)
            & (left.max(right) <= self.bounds[1] + self.slack)
    }
}

/// The children's bounds, if a split that is monotone in `direction` gives them these `values`.
pub fn divide([low, high]: Bounds, values: [f64; 2], direction: i8) -> [Bounds; 2] {
    let middle = (values[0] / 2.0 + values[1] / 2.0).clamp(low, high);
    match direction {
        0 => [[low, high]; 2],
        1.. => [[low, middle], [middle, high]],
        _ => [[middle, high], [low, middle]],
    }
}
