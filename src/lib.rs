//! The core of treers: decision trees and their ensembles.
//!
//! Data flows one way: a [`data::Table`] is ranked once, a grower ([`cart`], under [`ensemble`])
//! makes a [`model::Model`] of it, and [`predict`] and the file format read only the model.

pub mod boost;
pub mod cart;
pub mod data;
pub mod ensemble;
pub mod error;
pub mod impurity;
pub mod information;
pub mod job;
mod lanes;
mod memory;
pub mod model;
pub mod predict;
#[cfg(feature = "python")]
mod python;
mod random;
mod split;
