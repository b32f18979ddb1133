//! The file format, which `docs/file-format.md` describes.
//!
//! The checksum catches accidents. Safety does not depend on it: every tree is rebuilt by a
//! [`Builder`], and nothing is allocated for a length that the file's size cannot back.

use std::sync::Arc;

use postcard::{DeserializerError, SerializerError};
use serde::{Deserialize, Serialize};

use super::builder::require;
use super::{Builder, Combine, Model, Schema, Tree};
use crate::error::{Error, Result};
use crate::impurity::Impurity;
use crate::job::Job;
use crate::memory::with_capacity;

const MAGIC: &[u8; 8] = b"\x89treers\n";
const VERSION: u32 = 1;
/// The magic, the version, then the body's length and CRC-32.
const HEADER: usize = 8 + 4 + 8 + 4;
const USUAL_NODE_BYTES: usize = 20;

impl<Pop, Finish> From<DeserializerError<Pop, Finish>> for Error {
    fn from(_: DeserializerError<Pop, Finish>) -> Self {
        Self::Damaged("a record is malformed")
    }
}

/// Writing to memory has no other way to fail.
impl<Push, Finish> From<SerializerError<Push, Finish>> for Error {
    fn from(_: SerializerError<Push, Finish>) -> Self {
        Self::Memory
    }
}

#[derive(Serialize, Deserialize)]
struct Contents {
    schema: Schema,
    impurity: Impurity,
    combine: Combine,
    /// The lengths in bytes of the attachments, then of the trees, which follow in that order.
    attachments: Vec<u64>,
    trees: Vec<u64>,
}

/// The pieces that, joined, are the file. `attachments` are the caller's own: names, parameters.
pub fn write(model: &Model, attachments: Vec<Vec<u8>>, job: &Job) -> Result<Vec<Vec<u8>>> {
    let trees = job.map(&model.trees, |tree| write_tree(tree))?;
    let lengths = |pieces: &[Vec<u8>]| pieces.iter().map(|piece| piece.len() as u64).collect();
    let contents = Contents {
        schema: Schema::clone(&model.schema),
        impurity: model.impurity,
        combine: model.combine.clone(),
        attachments: lengths(&attachments),
        trees: lengths(&trees),
    };
    let mut pieces = vec![Vec::new(), postcard::to_vec(&contents)?];
    pieces.extend(attachments.into_iter().chain(trees));
    let mut checksum = crc32fast::Hasher::new();
    pieces.iter().for_each(|piece| checksum.update(piece));
    let length = pieces.iter().map(|piece| piece.len() as u64).sum::<u64>().to_le_bytes();
    let checksum = checksum.finalize().to_le_bytes();
    pieces[0] = [&MAGIC[..], &VERSION.to_le_bytes(), &length, &checksum].concat();
    Ok(pieces)
}

fn write_tree(tree: &Tree) -> Result<Vec<u8>> {
    let mut bytes = with_capacity(USUAL_NODE_BYTES * tree.nodes().len())?;
    postcard::to_extend(&(tree.nodes().len() as u32, tree.gains()), &mut bytes)?;
    tree.steps().try_for_each(|(_, step)| postcard::to_extend(&step, &mut bytes))?;
    postcard::to_extend(&tree.summaries, &mut bytes)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// The model in a file, and its attachments.
pub fn read<'a>(file: &'a [u8], job: &Job) -> Result<(Model, Vec<&'a [u8]>)> {
    if !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
        return Err(Error::Input("this is not a treers model file".into()));
    }
    let (header, body) = file.split_at_checked(HEADER).ok_or(Error::Damaged("it is cut short"))?;
    let number = |range| -> u64 {
        let bytes: &[u8] = &header[range];
        bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    let (version, length, checksum) = (number(8..12), number(12..20), number(20..24));
    if version > u64::from(VERSION) {
        return Err(Error::Input(format!(
            "the model file has a newer format ({version}) than this treers reads ({VERSION}): \
             upgrade treers"
        )));
    }
    require(version == u64::from(VERSION), "its format version does not exist")?;
    require(body.len() as u64 >= length, "it is cut short")?;
    require(body.len() as u64 == length, "it has bytes after its end")?;
    require(checksum == u64::from(crc32fast::hash(body)), "its checksum does not match")?;
    read_body(body, job)
}

fn read_body<'a>(body: &'a [u8], job: &Job) -> Result<(Model, Vec<&'a [u8]>)> {
    let (Contents { schema, impurity, combine, attachments, trees }, mut body) =
        postcard::take_from_bytes(body)?;
    let mut cut = |lengths: Vec<u64>| {
        let pieces = lengths.into_iter().map(|length| body.split_off(..length as usize));
        pieces.collect::<Option<Vec<_>>>().ok_or(Error::Damaged("a length is out of range"))
    };
    let (attachments, trees) = (cut(attachments)?, cut(trees)?);
    require(body.is_empty(), "its trees do not fill it")?;
    schema.check(schema.levels.len())?;
    let trees = job.map(trees, |bytes| read_tree(bytes, &schema).map(Arc::new))?;
    let model = Model { schema: Arc::new(schema), impurity, combine, trees };
    require(model.is_consistent(), "its trees do not fit together")?;
    Ok((model, attachments))
}

fn read_tree(bytes: &[u8], schema: &Schema) -> Result<Tree> {
    let mut from = postcard::Deserializer::from_bytes(bytes);
    let (nodes, gains): (u32, _) = Deserialize::deserialize(&mut from)?;
    require(nodes as usize <= bytes.len(), "a length is out of range")?;
    let mut builder = Builder::new(schema, nodes)?;
    while !builder.is_whole() {
        builder.add(&Deserialize::deserialize(&mut from)?)?;
    }
    builder.summarise(Deserialize::deserialize(&mut from)?)?;
    require(from.finalize()?.is_empty(), "a tree has spare nodes")?;
    builder.finish(gains)
}

/// A float that is usually a small whole number, and then takes two bytes.
pub(super) mod amount {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    enum Amount {
        Whole(u32),
        Real(f64),
    }

    #[inline(always)]
    pub fn serialize<S: Serializer>(&amount: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = amount as u32;
        if f64::from(whole) == amount { Amount::Whole(whole) } else { Amount::Real(amount) }
            .serialize(serializer)
    }

    #[inline(always)]
    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<f64, D::Error> {
        Ok(match Amount::deserialize(deserializer)? {
            Amount::Whole(whole) => whole.into(),
            Amount::Real(real) => real,
        })
    }
}
