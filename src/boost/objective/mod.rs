//! The losses that boosting minimises. Each is one file that implements [`Objective`], and one line
//! in `losses!` below. No code outside this folder asks which loss it has.

mod absolute_error;
mod block;
mod custom;
mod huber;
mod interface;
mod log_loss;
mod quantile;
mod quick_math;
mod squared_error;
mod summaries;
mod tweedie;

pub use block::{RowBlock, Terms};
pub use custom::{Callback, call_and_scale};
use fearless_simd::Simd;
pub use interface::{Objective, RootStatistics, Scale, TargetDomain};
use serde::{Deserialize, Serialize};
pub use summaries::{Measure, Summaries};

/// Declares [`Loss`], with a variant for each objective.
macro_rules! losses {
    ($($module:ident::$name:ident,)*) => {
        /// Any objective. In JSON it is its name in snake case with its fields, such as
        /// `{"huber": {"quantile": 0.9}}`.
        #[derive(Clone, Copy, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Loss {
            $($name($module::$name),)*
        }

        impl std::ops::Deref for Loss {
            type Target = dyn Objective;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name(objective) => objective,)*
                }
            }
        }

        // The vector kernels are chosen once per block, so each loop over rows is monomorphic.
        impl Loss {
            /// See [`Objective::evaluate`].
            #[inline(always)]
            pub fn evaluate<S: Simd>(&self, simd: S, scale: &Scale, block: &mut RowBlock<S>) {
                match self {
                    $(Self::$name(objective) => objective.evaluate(simd, scale, block),)*
                }
            }

            /// See [`Objective::differentiate_output`].
            #[inline(always)]
            pub fn differentiate_output<S: Simd>(&self, output: usize, block: &mut RowBlock<S>) {
                match self {
                    $(Self::$name(objective) => objective.differentiate_output(output, block),)*
                }
            }
        }
    };
}

losses! {
    absolute_error::AbsoluteError,
    custom::Custom,
    huber::Huber,
    log_loss::LogLoss,
    quantile::Quantile,
    squared_error::SquaredError,
    tweedie::Tweedie,
}
